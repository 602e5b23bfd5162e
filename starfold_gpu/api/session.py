"""What the calls share: opening an engine, workers and a checkpoint, and timing stages."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import starfold_gpu.checks as checks
from starfold_gpu.engines.choice import ENGINES, open_engine
from starfold_gpu.engines.engine import Engine
from starfold_gpu.method.config import Config
from starfold_gpu.method.execution.cache import Journal, open_checkpoint
from starfold_gpu.method.execution.executor import Crew
from starfold_gpu.method.execution.run import Context
from starfold_gpu.method.execution.worker import Workshop
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.method.nulls.recipes import Resident
from starfold_gpu.method.search.search import Origin
from starfold_gpu.method.units import Units, find_units
from starfold_gpu.progress import Progress, showing_progress
from starfold_gpu.tables.kept import KeptTable
from starfold_gpu.version import __version__

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Means:
    """Where and how a call does its work. None of it changes a result, but for "cuml"."""

    engine: str
    n_jobs: int | None
    checkpoint: Place | None = None
    client: Any = None

    def open_engine(self) -> Engine:
        """With workers to make the fits, what is left for this process needs no GPU."""
        checks.choice("engine", self.engine, ENGINES)
        return open_engine(self.engine if self.client is None else "cpu", self.n_jobs)


@dataclass
class Session:
    context: Context
    origin: Origin
    progress: Progress
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str, title: str, most_fits: int = 0) -> Iterator[None]:
        began, before = time.perf_counter(), self.progress.fits
        self.progress.title(title)
        yield
        self.progress.expect(self.progress.fits - before - most_fits)
        self.seconds[name] = time.perf_counter() - began


def _identity(origin: Origin, means: Means, extra: dict[str, Any]) -> dict[str, Any]:
    space = {f"Space.{name}": value for name, value in origin.config["space"].items()}
    options = space | {f"Config.{k}": value for k, value in origin.config.items() if k != "space"}
    return {
        "version": __version__,
        "table": origin.fingerprint,
        "random_state": origin.random_state,
        "kind of engine": "cuml" if means.engine == "cuml" else "cpu or cupy",
        **{f"configuration, in {name}": value for name, value in options.items()},
        **extra,
    }


@contextmanager
def open_session(
    workshop: Workshop,
    config: Config,
    random_state: int,
    means: Means,
    most_fits: int,
    identity: dict[str, Any] | None = None,
) -> Iterator[Session]:
    origin = Origin(fingerprint(workshop.tables.matrix), random_state, config.to_dict())
    with ExitStack() as stack:
        journal, crew = Journal(), Crew(workshop)
        if means.checkpoint is not None:
            whole_identity = _identity(origin, means, identity or {})
            journal = stack.enter_context(open_checkpoint(means.checkpoint, whole_identity))
        if means.client is not None:
            from starfold_gpu.method.execution.dask_executor import dask_crew

            crew = stack.enter_context(
                dask_crew(workshop, means.client, means.engine, means.n_jobs)
            )
        progress = stack.enter_context(showing_progress(most_fits))
        workshop.on_fits = progress.advance
        yield Session(Context(crew, config, random_state, journal), origin, progress)


def workshop_for_units(
    engine: Engine, table: KeptTable, config: Config, random_state: int
) -> tuple[Workshop, Units]:
    """A workshop on the rows that stand for the table's units."""
    units = find_units(engine, table.matrix, table.unit_ids, config, random_state)
    own: Any = slice(None) if len(units.rows) == len(table.rows) else units.rows
    resident = None if table.resident is None else Resident(table.resident, table.rows[own])
    return Workshop(engine, table.matrix[own], resident), units
