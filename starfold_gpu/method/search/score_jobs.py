"""Jobs that score a setting on a plan of the table, or of a copy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from starfold_gpu.fitting.fits import Fit
from starfold_gpu.fitting.hdbscan.cuts import CutGrid
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec, PreparedSubsets
from starfold_gpu.method.execution.fit_jobs import FitJob, FitRequest, Fitted, Subset
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.scoring.plans import draws
from starfold_gpu.method.scoring.score import Score
from starfold_gpu.method.scoring.scorer import Labelled, score_cuts
from starfold_gpu.method.scoring.vote import label_every_row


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
class Scored(Score):
    """A setting's score or, if its layouts were given a grid of cuts, that of the best one."""

    cut: int = 0  # which of them that is
    best_cut: np.ndarray = field(default_factory=partial(np.empty, 0, np.int8))  # (fit, row)


@dataclass(frozen=True)
class ScoreJob(FitJob[Scored]):
    resampling: Resampling
    params: Params
    n_fits: int | None = None  # on the first subsets of the plan; by default on all
    grid: CutGrid | None = None

    outcome, holds_out = Scored, True

    @property
    def subsets(self) -> tuple[Subset, ...]:
        return self.resampling.subsets

    @property
    def fits(self) -> list[FitRequest]:
        pairs = zip(*self.resampling, strict=True)
        return [FitRequest(own, self.params, seed, self.grid) for own, seed in pairs][: self.n_fits]

    @classmethod
    def summarise(
        cls, worker: Worker, prepared: PreparedSubsets, done: Sequence[tuple[Self, Fitted]]
    ) -> list[Scored]:
        labelled = [
            Labelled(subsets, [fit.cuts for fit in fits])
            for _, (subsets, fits) in done
            if not fits[0].error
        ]
        scores = iter(score_cuts(worker.engine, prepared, labelled))

        def outcome(job: Self, subsets: list[int], fits: list[Fit]) -> Scored:
            if fits[0].error:
                return Scored(error=fits[0].error)
            by_cut = next(scores)
            best = max(by_cut, key=lambda cut: by_cut[cut].value)
            if not job.grid:
                return Scored(**vars(by_cut[best]))
            fitted = np.array([fit.cuts.by_row(best) for fit in fits])
            labels = label_every_row(worker.engine, prepared, subsets, fitted)
            return Scored(**vars(by_cut[best]), cut=best, best_cut=labels)

        return [outcome(job, *own) for job, own in done]


def score_settings(
    run: Run, plans: Sequence[Resampling], settings: Sequence[Params], spec: GraphSpec
) -> dict[tuple[Resampling, Params], Score]:
    """Every setting on every plan."""
    jobs = [ScoreJob(spec, plan, params) for plan in plans for params in settings]
    scores = run.executor.map(jobs, run.config.n_resamples * run.rows)
    return {(job.resampling, job.params): score for job, score in zip(jobs, scores, strict=True)}
