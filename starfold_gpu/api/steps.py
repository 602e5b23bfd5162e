"""Single steps of the method."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.api.arguments import checked_config, checked_seed, checked_type
from starfold_gpu.api.runs import ExecutionOptions, Place, worker_for_units
from starfold_gpu.engines.choice import open_engine
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import Config
from starfold_gpu.method.ensemble.final_fits import WholeFit, fit_whole_table
from starfold_gpu.method.execution import budget
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.copies import FAMILIES
from starfold_gpu.method.nulls.recipes import Copy, Tables
from starfold_gpu.method.search.search import Origin, SearchResult, run_search
from starfold_gpu.method.seeds import Stream
from starfold_gpu.tables.frames import as_frame
from starfold_gpu.tables.kept import TableOptions, choose_columns, keep_rows
from starfold_gpu.tables.numeric import as_matrix


@dataclass(frozen=True)
class FitResult(WholeFit):
    """One fit of a table. Its arrays follow `kept_rows`, the rows with no missing value."""

    kept_rows: np.ndarray


def fit(
    x: Any,
    params: Params,
    *,
    scaling: str = Config.scaling,
    random_state: int = 0,
    engine: str = "auto",
    n_jobs: int | None = None,
    **table_options: Unpack[TableOptions],
) -> FitResult:
    """One fit, of every row unless `units` are given."""
    config, random_state = Config(scaling=scaling, merge_repeats=False), checked_seed(random_state)
    checked_type("params", params, Params)
    table = keep_rows(x, **table_options)
    with open_engine(engine, n_jobs) as device:
        worker, units = worker_for_units(device, table, config, random_state)
        run = Run(Executor(worker), config, random_state)
        budget.check_fit_memory(device, run.matrix.shape, run.spec([params]))
        (found,) = fit_whole_table(run, [(params, run.seed(Stream.FINAL_FIT))])
    by_row = [part[units.owners] for part in (found.labels, found.strengths, found.embedding)]
    return FitResult(by_row[0], by_row[1], by_row[2], found.neighbour_recall, table.rows)


def search(
    x: Any,
    *,
    config: Config | None = None,
    random_state: int = 0,
    engine: str = "auto",
    n_jobs: int | None = None,
    exploration_only: bool = False,
    checkpoint: Place | None = None,
    client: Any = None,
    **table_options: Unpack[TableOptions],
) -> SearchResult:
    """Choose a setting as `recover` does, or from the fixed design alone if `exploration_only`."""
    config, random_state = checked_config(config), checked_seed(random_state)
    table = keep_rows(x, **table_options)
    execution = ExecutionOptions(engine, n_jobs, checkpoint, client)
    with execution.open_engine() as device:
        budget.check_run_memory(device if client is None else None, table.matrix.shape, config)
        worker, units = worker_for_units(device, table, config, random_state)
        config.check_for(len(units.rows))
        most = budget.most_search_fits(config, exploration_only)
        with execution.open_run(worker, config, random_state, most) as run:
            run.progress.title("Searching")
            found = run_search(run.for_search(), exploration_only=exploration_only)
            return replace(found, origin=Origin.of(run))


def generate_null(
    x: Any,
    family: str,
    seed: int,
    *,
    engine: str = "auto",
    n_jobs: int | None = None,
    columns: list[str] | None = None,
) -> np.ndarray:
    """A structureless copy of a complete table."""
    family, seed = checks.choice("family", family, FAMILIES), checked_seed(seed, "seed")
    frame = as_frame(x)
    matrix = as_matrix(frame, choose_columns(frame, columns))
    if len(matrix) < 2 or matrix.shape[1] < 1:
        raise InputError(f"a copy needs at least 2 rows and 1 column, not shape {matrix.shape}")
    if not (complete := np.isfinite(matrix).all(axis=1)).all():
        raise InputError(
            f"row {complete.argmin()} has a missing or non-finite value: drop such rows"
        )
    with open_engine(engine, n_jobs) as device:
        return device.download(Tables(device, matrix).on_device((Copy(family, seed),)))[0]


def estimate(rows: int, columns: int, config: Config | None = None) -> budget.Estimate:
    """The fits, memory and CPU time that `recover` would take on a table of this size."""
    size = checks.integer("rows", rows, 1), checks.integer("columns", columns, 1)
    return budget.estimate_run(size, checked_config(config))
