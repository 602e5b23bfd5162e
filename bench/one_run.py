"""Time one default run on the table in an .npy file, and print JSON.

`bench.whole_runs` runs this file on other versions of the package, so it uses only public names.
"""

import json
import sys
import time

import numpy as np
from numba.core import event

import starfold_gpu as starfold


class CompilerClock(event.Listener):
    """The CPU seconds that Numba spends compiling kernels or loading them. Its lock nests."""

    def __init__(self) -> None:
        self.seconds, self._depth = 0.0, 0

    def on_start(self, _: event.Event) -> None:
        self._depth += 1
        if self._depth == 1:
            self._began = time.process_time()

    def on_end(self, _: event.Event) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.process_time() - self._began


def time_run(x: np.ndarray, **budget: int) -> dict:
    """Which kernels a run needs depends on its table, so no warm-up could load them all."""
    options = {"engine": "cpu", "n_jobs": 1, "keep_placeholders": True}
    warm_up = starfold.Config(n_trials=3, n_explore=2, n_worlds=2, n_confirm=0)
    starfold.recover(np.random.default_rng(0).normal(size=(100, 3)), config=warm_up, **options)
    began = time.process_time()
    with event.install_listener("numba:compiler_lock", compiling := CompilerClock()):
        result = starfold.recover(x, config=starfold.Config(**budget), **options)
    return {
        "cpu_seconds": time.process_time() - began - compiling.seconds,
        "compiling_seconds": compiling.seconds,
        "package": starfold.__file__,
        "groups": result.n_groups,
        "verdict": result.verdict,
    } | {key: result.provenance[key] for key in ("stage_seconds", "stage_fits", "total_fits")}


if __name__ == "__main__":
    print(json.dumps(time_run(np.load(sys.argv[1]), **json.loads(sys.argv[2]))))
