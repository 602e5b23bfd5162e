"""A table under study: its options, its seed, and the way to get jobs done on it."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec
from starfold_gpu.method.config import Config
from starfold_gpu.method.execution.cache import Journal, job_key
from starfold_gpu.method.execution.executor import Crew, Task
from starfold_gpu.method.execution.worker import Resampling, ScoreJob, Workshop
from starfold_gpu.method.nulls.recipes import Copy, Sample, TableRecipe
from starfold_gpu.method.scoring.score import Score
from starfold_gpu.method.seeds import Stream, derive_seed

Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Context:
    crew: Crew
    config: Config
    random_state: int
    journal: Journal = field(default_factory=Journal)
    lineage: TableRecipe = ()
    # The fits that the method has asked for, whoever made them and whenever.
    _asked: dict[tuple[Resampling, Params, GraphSpec], int] = field(default_factory=dict)

    @property
    def engine(self) -> Engine:
        return self.crew.workshop.engine

    @property
    def matrix(self) -> np.ndarray:
        """The user's table, on the host."""
        return self.crew.workshop.tables.matrix

    @property
    def rows(self) -> int:
        return self.crew.workshop.tables.rows(self.lineage)

    @property
    def scored_fits(self) -> int:
        return sum(self._asked.values())

    def seed(self, *path: int) -> int:
        return derive_seed(self.random_state, *path)

    def derived(self, step: Copy | Sample) -> "Context":
        """The same study, of a table made from this one."""
        return dataclasses.replace(self, lineage=(*self.lineage, step))

    def for_search(self) -> "Context":
        size = self.config.search_rows
        if size is None or size >= self.rows:
            return self
        return self.derived(Sample(size, self.seed(Stream.SEARCH_ROWS)))

    def arenas(self, plan_seed: int, copies: Iterable[Copy]) -> list[Resampling]:
        """One plan on this table, then on each of these copies of it."""
        lineages = [self.lineage, *((*self.lineage, copy) for copy in copies)]
        plan = self.config.n_resamples, self.config.resample_fraction, plan_seed
        return [Resampling(lineage, *plan) for lineage in lineages]

    def needs(self, settings: Sequence[Params]) -> GraphSpec:
        neighbours = max(params.n_neighbors for params in settings)
        return GraphSpec(self.config.scaling, neighbours, max(p.n_components for p in settings))

    def do(self, task: Task, kind: type[Outcome], jobs: Sequence[Any], rows: int) -> list[Outcome]:
        """The outcome of each job, from the journal if it is there. A job fits about `rows`."""
        keys = list(map(job_key, jobs))
        by_key = dict(zip(keys, jobs, strict=True))
        key_of = {id(job): key for key, job in by_key.items()}  # a refit's values are hashed once
        if new := [job for key, job in by_key.items() if self.journal.find(key, kind) is None]:
            for batch, outcomes in self.crew.run(task, new, rows, self.journal.durable):
                done = (key_of[id(job)] for job in batch)
                self.journal.add(dict(zip(done, outcomes, strict=True)))
        return [self.journal.find(key, kind) for key in keys]  # type: ignore[misc]

    def score(
        self, pairs: Iterable[tuple[Resampling, Params]], needs: GraphSpec, fits: int | None = None
    ) -> dict[tuple[Resampling, Params], Score]:
        """Each setting in its arena, from the first `fits` subsets of the plan; by default all."""
        fits = fits or self.config.n_resamples
        jobs = [ScoreJob(arena, params, fits, needs) for arena, params in pairs]
        for arena, params, *_ in jobs:
            self._asked[arena, params, needs] = max(
                fits, self._asked.get((arena, params, needs), 0)
            )
        scores = self.do(Workshop.score, Score, jobs, fits * self.rows)
        return {(job.arena, job.params): score for job, score in zip(jobs, scores, strict=True)}
