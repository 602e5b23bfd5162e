"""The CPU against a GPU engine, on one setting."""

from dataclasses import replace
from typing import Any, Unpack

import starfold_gpu.checks as checks
from starfold_gpu.api.arguments import checked_seed, checked_type
from starfold_gpu.api.runs import worker_for_units
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import Config
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.validation.backends import BackendAgreement, compare_engines
from starfold_gpu.tables.kept import TableOptions, keep_rows

GPU_ENGINES = ("cupy", "cuml")
SEEDS = 3


def _gpu_for(run_engine: str) -> str:
    return run_engine if run_engine in GPU_ENGINES else "cupy"


def require_gpu(run_engine: str) -> None:
    """Raise before a run what its comparison would raise at the end."""
    open_engine(_gpu_for(run_engine), 1).close(wait=True)


def compare_with_gpu(
    run: Run, params: Params, run_engine: str, n_seeds: int = SEEDS
) -> BackendAgreement:
    threads = run.engine.n_jobs
    with open_engine(_gpu_for(run_engine), threads) as gpu, open_engine("cpu", threads) as cpu:
        runs = (replace(run, executor=Executor(Worker(own, run.matrix))) for own in (cpu, gpu))
        return compare_engines(params, n_seeds, *runs)


def compare_backends(
    x: Any,
    params: Params,
    *,
    scaling: str = Config.scaling,
    n_seeds: int = SEEDS,
    random_state: int = 0,
    gpu_engine: str = "cupy",
    n_jobs: int | None = None,
    **table_options: Unpack[TableOptions],
) -> BackendAgreement:
    """Fit one setting on the CPU and on a GPU, and measure how far the groups agree.

    Parameters
    ----------
    x : array or table
        The table, as in `recover`.
    params : Params
        The setting.
    scaling : {"auto", "standard", "robust", "peaks", "none"}, default "auto"
        How each column is scaled, as in `Config`.
    n_seeds : int, default 3
        The fits on each engine.
    random_state : int, default 0
        The seed from which those fits take theirs.
    gpu_engine : {"cupy", "cuml"}, default "cupy"
        The engine to set against "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    **table_options
        `columns`, `errors`, `units`, `missing`, `periodic` and `keep_placeholders`, as in
        `recover`.

    Returns
    -------
    BackendAgreement
        The agreement for each seed, and the time on each engine.

    Raises
    ------
    ImportError
        If that engine has no GPU to run on.

    Examples
    --------
    With a GPU, and an array ``X``:

    >>> import starfold_gpu as starfold
    >>> starfold.compare_backends(X, starfold.Params(min_cluster_size=20), n_seeds=1).ari
    (1.0,)
    """
    config, random_state = Config(scaling=scaling, merge_repeats=False), checked_seed(random_state)
    checked_type("params", params, Params)
    n_seeds = checks.integer("n_seeds", n_seeds, 1)
    require_gpu(checks.choice("gpu_engine", gpu_engine, GPU_ENGINES))
    table = keep_rows(x, **table_options)
    with open_engine("cpu", n_jobs) as cpu:
        worker, _ = worker_for_units(cpu, table, config, random_state)
        run = Run(Executor(worker), config, random_state)
        return compare_with_gpu(run, params, gpu_engine, n_seeds)
