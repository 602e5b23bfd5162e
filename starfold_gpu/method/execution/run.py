"""A table under study: its options, its seed, and the executor that does jobs on it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec
from starfold_gpu.method.config import Config
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.nulls.recipes import Copy, Given, Sample, TableRecipe
from starfold_gpu.method.seeds import Stream, derive_seed
from starfold_gpu.progress import Progress


@dataclass(frozen=True)
class Run:
    executor: Executor
    config: Config
    random_state: int
    progress: Progress = field(default_factory=Progress)
    table: TableRecipe = ()
    most_epochs: int | None = None  # of the layouts that `spec` asks for
    stage_seconds: dict[str, float] = field(default_factory=dict)
    stage_fits: dict[str, int] = field(default_factory=dict)

    @property
    def engine(self) -> Engine:
        return self.executor.worker.engine

    @property
    def matrix(self) -> np.ndarray:
        """The table, on the host."""
        return self.executor.worker.tables.on_host(self.table)

    @property
    def rows(self) -> int:
        return self.executor.worker.tables.rows(self.table)

    @property
    def n_fits(self) -> int:
        return self.executor.cache.n_fits

    def seed(self, *path: int) -> int:
        return derive_seed(self.random_state, *path)

    def derived(self, step: Copy | Sample | Given) -> "Run":
        """The same study, of a table made from this one."""
        return replace(self, table=(*self.table, step))

    def with_epochs(self, most: int) -> "Run":
        return replace(self, most_epochs=most)

    def for_search(self) -> "Run":
        size = self.config.search_rows
        if size is None or size >= self.rows:
            return self
        return self.derived(Sample(size, self.seed(Stream.SEARCH_ROWS)))

    def spec(self, settings: Sequence[Params]) -> GraphSpec:
        neighbours = max(params.n_neighbors for params in settings)
        components = max(params.n_components for params in settings)
        return GraphSpec(self.config.column_scaling, neighbours, components, self.most_epochs)

    @contextmanager
    def stage(self, name: str, title: str, most_fits: int = 0) -> Iterator[None]:
        """Show, time and count a stage, of which the progress bar has expected `most_fits`."""
        began, asked, made = time.perf_counter(), self.n_fits, self.progress.fits
        self.progress.title(title)
        yield
        if self.progress.fits == made:
            self.progress.skip_time()
        self.progress.expect(self.progress.fits - made - most_fits)
        self.stage_seconds[name] = time.perf_counter() - began
        self.stage_fits[name] = self.n_fits - asked
