"""From an engine's name to an engine."""

import logging
import warnings

import starfold_gpu.checks as checks
from starfold_gpu.engines import diagnosis
from starfold_gpu.engines.cpu import CpuEngine
from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.host import usable_cores
from starfold_gpu.errors import InputError

ENGINES = ("auto", "cpu", "cupy", "cuml")

_log = logging.getLogger("starfold_gpu")


def _thread_count(n_jobs: int | None) -> int:
    """As in joblib, -1 is every core and -2 all but one."""
    count = -1 if n_jobs is None else checks.integer("n_jobs", n_jobs, -1024, 1024)
    if count == 0:
        raise InputError("n_jobs must not be 0: give a number of threads, or None for every core")
    return count if count > 0 else max(1, usable_cores() + 1 + count)


def find_problem(name: str, *, test_again: bool = False) -> diagnosis.Problem | None:
    """Why that GPU engine cannot run, or cannot be trusted."""
    if problem := diagnosis.cuml_problem() if name == "cuml" else diagnosis.cupy_problem():
        return problem
    from starfold_gpu.devices import self_test

    return self_test.find_problem(again=test_again)


def open_engine(name: str, n_jobs: int | None) -> Engine:
    """The GPU for "auto", if one passes its self-test. If not, a named one raises `ImportError`."""
    checks.choice("engine", name, ENGINES)
    threads = _thread_count(n_jobs)
    if name == "cpu":
        return CpuEngine(threads)
    problem = find_problem(name)
    if name == "auto":
        _log.info("engine: %s", f"cpu, as {problem.cause}" if problem else "cupy")
    if problem is None and name == "cuml":
        from starfold_gpu.engines.cuml import CumlEngine

        return CumlEngine(threads)
    if problem is None:
        from starfold_gpu.engines.cuda import CupyEngine

        return CupyEngine(threads)
    if name != "auto":
        raise ImportError(f'The "{name}" engine cannot run: {problem}')
    if problem.gpu_present:
        message = f"Running on the CPU, though this machine has a GPU: {problem}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return CpuEngine(threads)
