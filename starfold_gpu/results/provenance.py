"""What a result was computed from, on what, and at what cost."""

import dataclasses
import json
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from starfold_gpu.engines.diagnosis import installed_version
from starfold_gpu.method.context import Context
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.method.refits import Sampler
from starfold_gpu.progress import counting_fits
from starfold_gpu.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "optuna", "scikit-learn")
_GPU_LIBRARIES = ("cupy", "cuml")


class Stages:
    """Times the stages of a run, counts their fits and shows their progress."""

    def __init__(self, context: Context) -> None:
        self._context, self._began = context, time.perf_counter()
        self._seconds: dict[str, float] = {}
        self.fits: dict[str, int] = {}

    @contextmanager
    def running(self, name: str, title: str, most_fits: int) -> Iterator[None]:
        began = time.perf_counter()
        with counting_fits(f"{title} on {self._context.engine.name}", most_fits) as advance:
            self._context.on_fits = advance
            yield
        self._seconds[name] = time.perf_counter() - began

    def seconds(self) -> dict[str, float]:
        return self._seconds | {"total": time.perf_counter() - self._began}


def peak_rss_mb() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def library_versions() -> dict[str, str]:
    return {name: installed_version(name) or "absent" for name in _LIBRARIES} | {
        name: getattr(sys.modules.get(name), "__version__", "absent") for name in _GPU_LIBRARIES
    }


def describe_measurement(errors: np.ndarray | None, sampler: Sampler | None) -> dict[str, str]:
    if errors is not None:
        return {"kind": "x_err", "x_err_fingerprint": fingerprint(errors)}
    if sampler is not None:
        name = getattr(sampler, "__qualname__", type(sampler).__qualname__)
        return {"kind": "sampler", "sampler": name, "repr": repr(sampler)}
    return {"kind": "none"}


def describe_run(
    context: Context, stages: Stages, *, engine: str, input_rows: int, measurement: dict[str, str]
) -> dict[str, Any]:
    return {
        "starfold_version": __version__,
        "package": "starfold_gpu",
        "python": platform.python_version(),
        "platform": platform.platform(),
        "libraries": library_versions(),
        "engine_requested": engine,
        "engine_resolved": context.engine.name,
        "n_jobs": context.engine.n_jobs,
        "n_jobs_forced_to_one_on_cuml": False,
        "random_state": context.random_state,
        # Through JSON, so that it is the same before and after saving.
        "config": json.loads(json.dumps(dataclasses.asdict(context.config))),
        "n_input_rows": input_rows,
        "n_kept_rows": len(context.matrix),
        "n_features": context.matrix.shape[1],
        "input_fingerprint": fingerprint(context.matrix),
        "measurement": measurement,
        "stage_seconds": stages.seconds(),
        "stage_fits": stages.fits,
        "total_fits": sum(stages.fits.values()),
        "peak_rss_mb": peak_rss_mb(),
    }
