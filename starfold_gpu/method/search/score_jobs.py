"""Jobs that score a setting on a plan of the table, or of a copy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from starfold_gpu.fitting.fits import Cut, Fit
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec, PreparedSubsets
from starfold_gpu.method.execution.fit_jobs import FitJob, FitRequest, Fitted, Subset
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.scoring.plans import draws
from starfold_gpu.method.scoring.score import Score
from starfold_gpu.method.scoring.scorer import score_labels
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
    """A setting's score or, if its layouts were given other cuts, that of the best of them."""

    cut: int = 0  # which of them that is
    best_cut: np.ndarray = field(default_factory=partial(np.empty, 0, np.int8))  # (fit, row)


def _distinct_cuts(fits: Sequence[Fit]) -> dict[int, np.ndarray]:
    """Labels (fit, row), by the number of each cut asked for that repeats no earlier one."""
    own, *others = np.stack([fit.cuts for fit in fits], axis=1)
    distinct: dict[bytes, tuple[int, np.ndarray]] = {}
    for number, labels in enumerate(others or [own]):
        distinct.setdefault(labels.tobytes(), (number, labels))
    return dict(distinct.values())


@dataclass(frozen=True)
class ScoreJob(FitJob[Scored]):
    resampling: Resampling
    params: Params
    n_fits: int | None = None  # on the first subsets of the plan; by default on all
    cuts: tuple[Cut, ...] = ()

    outcome, holds_out = Scored, True

    @property
    def subsets(self) -> tuple[Subset, ...]:
        return self.resampling.subsets

    @property
    def fits(self) -> list[FitRequest]:
        pairs = zip(*self.resampling, strict=True)
        return [FitRequest(own, self.params, seed, self.cuts) for own, seed in pairs][: self.n_fits]

    @classmethod
    def summarise(
        cls, worker: Worker, prepared: PreparedSubsets, done: Sequence[tuple[Self, Fitted]]
    ) -> list[Scored]:
        fitted = [own for _, own in done if not own.fits[0].error]
        stacks = [_distinct_cuts(own.fits) for own in fitted]
        labelled = [
            (own.subsets, labels)
            for own, stack in zip(fitted, stacks, strict=True)
            for labels in stack.values()
        ]
        scores, cuts = iter(score_labels(worker.engine, prepared, labelled)), iter(stacks)

        def outcome(job: Self, subsets: list[int], fits: list[Fit]) -> Scored:
            if fits[0].error:
                return Scored(error=fits[0].error)
            stack = next(cuts)
            by_cut = dict(zip(stack, islice(scores, len(stack)), strict=True))
            best = max(by_cut, key=lambda cut: by_cut[cut].value)
            if not job.cuts:
                return Scored(**vars(by_cut[best]))
            labels = label_every_row(worker.engine, prepared, subsets, stack[best])
            return Scored(**vars(by_cut[best]), cut=best, best_cut=labels)

        return [outcome(job, *own) for job, own in done]


def score_settings(
    run: Run, plans: Sequence[Resampling], settings: Sequence[Params], spec: GraphSpec
) -> dict[tuple[Resampling, Params], Score]:
    """Every setting on every plan."""
    jobs = [ScoreJob(spec, plan, params) for plan in plans for params in settings]
    scores = run.executor.map(jobs, run.config.n_resamples * run.rows)
    return {(job.resampling, job.params): score for job, score in zip(jobs, scores, strict=True)}
