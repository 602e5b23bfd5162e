"""What a run shows while it works."""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@functools.cache
def announce_compiling() -> None:
    tqdm.write(
        "starfold_gpu: compiling kernels for this machine; later runs load them from a cache.",
        file=sys.stderr,
    )


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def counting_fits(title: str, at_most: int) -> Iterator[Callable[[int], object]]:
    """Show a bar in a terminal or notebook, and yield the function that advances it."""
    if not _someone_is_watching():  # even a disabled bar would start tqdm's monitor thread
        yield int
        return
    with tqdm(desc=title, total=at_most, unit=" fits", leave=False, smoothing=0) as bar:
        yield bar.update
