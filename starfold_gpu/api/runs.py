"""Opening a run: its engine, its workers, its checkpoint and its progress bar."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import starfold_gpu.checks as checks
from starfold_gpu.api.arguments import check_weights
from starfold_gpu.devices.choice import ENGINES, open_engine
from starfold_gpu.engines.engine import Engine
from starfold_gpu.method.config import Config
from starfold_gpu.method.execution.cache import JobCache, open_checkpoint
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.method.nulls.recipes import Resident
from starfold_gpu.method.units import Units, find_units
from starfold_gpu.progress import showing_progress
from starfold_gpu.tables.kept import KeptTable
from starfold_gpu.version import __version__

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class ExecutionOptions:
    """Where and how a call does its work. None of it changes a result, but for "cuml"."""

    engine: str
    n_jobs: int | None
    checkpoint: Place | None = None
    client: Any = None

    def open_engine(self) -> Engine:
        """With workers to make the fits, what is left for this process needs no GPU."""
        checks.choice("engine", self.engine, ENGINES)
        return open_engine(self.engine if self.client is None else "cpu", self.n_jobs)

    @contextmanager
    def open_run(
        self,
        worker: Worker,
        config: Config,
        random_state: int,
        most_fits: int,
        identity: dict[str, Any] | None = None,
        unit: str = "fits",
    ) -> Iterator[Run]:
        """`identity` is what else a checkpoint must share with this call."""
        with ExitStack() as stack:
            cache = JobCache()
            if self.checkpoint is not None:
                own = self._identity(worker, config, random_state) | (identity or {})
                cache = stack.enter_context(open_checkpoint(self.checkpoint, own))
            executor = Executor(worker, cache)
            if self.client is not None:
                from starfold_gpu.method.execution.dask_executor import DaskExecutor

                on_worker = partial(open_engine, self.engine)
                executor = DaskExecutor(worker, cache, self.client, on_worker, self.n_jobs)
                stack.enter_context(closing(executor))
            progress = stack.enter_context(showing_progress(most_fits, unit))
            worker.on_fits = progress.advance
            yield Run(executor, config, random_state, progress)

    def _identity(self, worker: Worker, config: Config, random_state: int) -> dict[str, Any]:
        options = config.to_dict()
        space = options.pop("space")
        return {
            "version": __version__,
            "table": fingerprint(worker.tables.matrix),
            "random_state": random_state,
            "kind of engine": "cuml" if self.engine == "cuml" else "cpu or cupy",
            **{f"configuration, in Space.{name}": value for name, value in space.items()},
            **{f"configuration, in Config.{name}": value for name, value in options.items()},
        }


def worker_for_units(
    engine: Engine, table: KeptTable, config: Config, random_state: int
) -> tuple[Worker, Units]:
    """A worker on the rows that stand for the table's units."""
    check_weights(config, table)
    units = find_units(engine, table.matrix, table.unit_ids, config, random_state)
    own: Any = slice(None) if len(units.rows) == len(table.rows) else units.rows
    resident = None if table.resident is None else Resident(table.resident, table.rows[own])
    return Worker(engine, table.matrix[own], resident), units
