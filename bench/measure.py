"""Time and memory, on Linux."""

import ctypes
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import starfold_gpu as starfold
from bench.synthetic import survey

SMALL = starfold.Config(
    space=starfold.Space(n_components=(2, 3)),
    n_trials=4,
    n_explore=2,
    n_rescore=1,
    n_null_rescore=1,
    n_worlds=2,
    n_confirm=0,
    second_look=False,
)
ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "OPENBLAS", "NUMBA", "RAYON")}


class Measured(NamedTuple):
    value: Any
    seconds: float
    cpu_seconds: float
    peak_mb: float  # of the whole process
    added_mb: float


def _status_mb(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(function: Callable[..., Any], *arguments: Any, **options: Any) -> Measured:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, began, cpu_began = _status_mb("VmRSS"), time.perf_counter(), time.process_time()
    value = function(*arguments, **options)
    times = time.perf_counter() - began, time.process_time() - cpu_began
    return Measured(value, *times, peak := _status_mb("VmHWM"), peak - before)


def warm_up(engine: str = "cpu") -> None:
    """Load, or compile, every kernel of a default run."""
    x = survey(100, 4, 3).x
    starfold.recover(x, config=SMALL, engine=engine)
    for components in range(2, 11):
        starfold.fit(x, starfold.Params(n_components=components), engine=engine)


def fresh_process() -> ProcessPoolExecutor:
    """So that one contender's imports and memory are not counted against another."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
