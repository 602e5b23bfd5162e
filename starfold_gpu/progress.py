"""What a run shows while it works."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

silence = threading.Event()  # set by `--quiet`

_LAYOUT = "{desc} {percentage:3.0f}%|{bar}| {n_fmt} {unit}, {elapsed}, about {remaining} left"


@functools.cache
def announce_compiling() -> None:
    if not silence.is_set():
        text = (
            "starfold_gpu: compiling kernels for this machine; later runs load them from a cache."
        )
        tqdm.write(text, file=sys.stderr)


def _someone_is_watching() -> bool:
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return watched and not silence.is_set()


class Progress:
    """One bar for a whole call. It starts at the most fits that may be needed."""

    def __init__(self, bar: Any = None) -> None:
        self._bar, self._lock = bar, threading.Lock()
        self.fits = 0

    def advance(self, fits: int) -> None:
        with self._lock:
            self.fits += fits
            if self._bar is not None:
                self._bar.update(fits)

    def expect(self, more_fits: int) -> None:
        if self._bar is not None:
            self._bar.total = max(self._bar.total + more_fits, self.fits)

    def skip_time(self) -> None:
        """Leave the time since the last fit out of the pace."""
        if self._bar is not None:
            self._bar.unpause()

    def title(self, text: str) -> None:
        if self._bar is not None and text:
            self._bar.set_description_str(text)

    def say(self, text: str) -> None:
        if self._bar is not None:
            self._bar.write(text, file=sys.stderr)


@contextmanager
def showing_progress(most_fits: int, unit: str = "fits") -> Iterator[Progress]:
    """With a bar in a terminal or notebook, and none elsewhere."""
    if not _someone_is_watching():  # even a disabled bar would start tqdm's monitor thread
        yield Progress()
        return
    with tqdm(total=most_fits, unit=unit, leave=False, smoothing=0, bar_format=_LAYOUT) as bar:
        yield Progress(bar)
