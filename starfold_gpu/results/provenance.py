"""What a result was computed from, on what, and at what cost."""

import platform
import sys
import time
from typing import Any

import numpy as np

from starfold_gpu.engines.diagnosis import installed_version
from starfold_gpu.method.ensemble.refits import Sampler
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.tables.kept import KeptTable
from starfold_gpu.tables.left_out import LeftOut
from starfold_gpu.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "optuna", "scikit-learn")
_GPU_LIBRARIES = ("cupy", "cuml")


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


def describe_time(run: Run, began: float) -> dict[str, Any]:
    return {
        "stage_seconds": run.stage_seconds | {"total": time.perf_counter() - began},
        "peak_rss_mb": peak_rss_mb(),
    }


def describe_cost(run: Run, began: float) -> dict[str, Any]:
    """`fits_made` leaves out what a checkpoint held, and counts twice what had to be made twice."""
    return describe_time(run, began) | {
        "stage_fits": run.stage_fits,
        "total_fits": run.n_fits,
        "fits_made": run.progress.fits,
    }


def describe_run(run: Run, table: KeptTable, engine: str) -> dict[str, Any]:
    held_out = int((table.left_out == LeftOut.HELD_OUT).sum())
    return run.executor.describe() | {
        "starfold_version": __version__,
        "package": "starfold_gpu",
        "python": platform.python_version(),
        "platform": platform.platform(),
        "libraries": library_versions(),
        "engine_requested": engine,
        "n_jobs": run.engine.n_jobs,
        "n_jobs_forced_to_one_on_cuml": False,
        "random_state": run.random_state,
        "n_input_rows": len(table.left_out) - held_out,
        "n_held_out_rows": held_out,
        "n_kept_rows": len(table.matrix),
        "n_features": table.matrix.shape[1],
        "input_fingerprint": fingerprint(table.matrix),
    }
