"""Jobs that score a setting on a plan of the table, or of a copy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec, PreparedSubsets
from starfold_gpu.method.execution.fit_jobs import FitJob, FitRequest, Fitted, Subset
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.scoring.plans import draws
from starfold_gpu.method.scoring.score import Score
from starfold_gpu.method.scoring.scorer import score_labels


class Resampling(NamedTuple):
    """A plan laid over one table."""

    subsets: tuple[Subset, ...]
    seeds: tuple[int, ...]


def resamplings(run: Run, plan_seed: int, copies: Iterable[Copy]) -> list[Resampling]:
    """One plan on the run's table, then on each of these copies of it."""
    plan = draws(run.rows, run.config.n_resamples, run.config.resample_fraction, plan_seed)
    samples, seeds = zip(*plan, strict=True)
    tables = [run.table, *(run.derived(copy).table for copy in copies)]
    return [Resampling(tuple(Subset(table, s) for s in samples), seeds) for table in tables]


@dataclass(frozen=True)
class ScoreJob(FitJob[Score]):
    resampling: Resampling
    params: Params
    n_fits: int | None = None  # on the first subsets of the plan; by default on all

    outcome, holds_out = Score, True

    @property
    def subsets(self) -> tuple[Subset, ...]:
        return self.resampling.subsets

    @property
    def fits(self) -> list[FitRequest]:
        pairs = zip(*self.resampling, strict=True)
        return [FitRequest(subset, self.params, seed) for subset, seed in pairs][: self.n_fits]

    @classmethod
    def summarise(
        cls, worker: Worker, prepared: PreparedSubsets, done: Sequence[tuple[Self, Fitted]]
    ) -> list[Score]:
        labelled = [
            (subsets, np.array([fit.labels for fit in fits]))
            for _, (subsets, fits) in done
            if not fits[0].error
        ]
        scores = iter(score_labels(worker.engine, prepared, labelled))
        return [Score(error=f[0].error) if f[0].error else next(scores) for _, (_, f) in done]


def score_settings(
    run: Run, plans: Sequence[Resampling], settings: Sequence[Params], spec: GraphSpec
) -> dict[tuple[Resampling, Params], Score]:
    """Every setting on every plan."""
    jobs = [ScoreJob(spec, plan, params) for plan in plans for params in settings]
    scores = run.executor.map(jobs, run.config.n_resamples * run.rows)
    return {(job.resampling, job.params): score for job, score in zip(jobs, scores, strict=True)}
