"""Scoring settings in batches, on subsets that are prepared once."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.fits import FitError, FitJob, run_fits
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.scaling import Subsets
from starfold_gpu.method.scoring.agreement import compare_on_device
from starfold_gpu.method.scoring.modularity import modularities
from starfold_gpu.method.scoring.plans import ResamplePlan
from starfold_gpu.method.scoring.score import Score, ordered_pairs
from starfold_gpu.method.scoring.vote import label_held_out


class Request(NamedTuple):
    """A setting, on the first `fits` subsets of one of a scorer's plans."""

    plan: int
    params: Params
    fits: int


def _held_out(rows: int, indices: np.ndarray) -> np.ndarray:
    return np.delete(np.arange(rows), indices)


class Scorer:
    """`plans` all have one shape, and `sources` says which of `tables` each is laid over."""

    def __init__(
        self,
        engine: Engine,
        tables: Any,
        sources: Sequence[int],
        plans: Sequence[ResamplePlan],
        needs: GraphSpec,
    ) -> None:
        self._engine, self._plans, self._resamples = engine, plans, plans[0].n_resamples
        members = [rows for plan in plans for rows in plan.indices]
        self._rows = engine.upload(members, np.int32)
        self._held_out = engine.upload([_held_out(plans[0].n, rows) for rows in members], np.int32)
        owners = engine.upload(np.repeat(sources, self._resamples), np.int32)
        self._prepared = prepare(engine, Subsets(tables, owners, self._rows), needs, self._held_out)
        self._leading: dict[FitJob, np.ndarray | FitError] = {}  # of trials not yet finished

    def score(self, requests: Sequence[Request], on_fits: Callable[[int], object]) -> list[Score]:
        """Requests of one length. The fits of a short one are kept for when it is finished."""
        jobs = [self._jobs(request) for request in requests]
        known = {job: self._leading.pop(job) for own in jobs for job in own if job in self._leading}
        missing = [job for own in jobs for job in own if job not in known]
        outcomes = run_fits(self._engine, self._prepared, missing, on_done=on_fits)
        for job, outcome in zip(missing, outcomes, strict=True):
            known[job] = outcome if isinstance(outcome, FitError) else outcome.labels
        if requests[0].fits < self._resamples:
            self._leading |= known
        errors = [next((str(known[j]) for j in own if _failed(known[j])), "") for own in jobs]
        labelled = [
            (request.plan, np.array([known[job] for job in own]))
            for request, own, error in zip(requests, jobs, errors, strict=True)
            if not error
        ]
        scores = iter(self.score_labels(labelled))
        return [Score(error=error) if error else next(scores) for error in errors]

    def score_labels(self, labelled: Sequence[tuple[int, np.ndarray]]) -> list[Score]:
        """Scores from pairs of a plan and its labels (fit, row)."""
        bytes_each = 32 * self._resamples**2 * self._plans[0].n
        return self._engine.in_batches(self._reduce, labelled, bytes_each)

    def _jobs(self, request: Request) -> list[FitJob]:
        first, seeds = request.plan * self._resamples, self._plans[request.plan].seeds
        return [FitJob(first + r, request.params, seeds[r]) for r in range(request.fits)]

    def _reduce(self, batch: Sequence[tuple[int, np.ndarray]]) -> list[Score]:
        engine, fits = self._engine, len(batch[0][1])
        within = np.array(ordered_pairs(fits))
        pairs = engine.upload(np.vstack([within + fits * i for i in range(len(batch))]), np.int32)
        subsets = [plan * self._resamples + r for plan, _ in batch for r in range(fits)]
        sources = engine.upload(subsets, np.int32)
        labels = engine.upload(np.vstack([labels for _, labels in batch]), np.int32)
        grid = pairs.shape[0], self._held_out.shape[1]
        own, predicted = engine.empty(grid, np.int32), engine.empty(grid, np.int32)
        plan = self._rows, self._held_out, self._prepared.voters
        engine.launch(label_held_out, grid, pairs, sources, labels, *plan, own, predicted)
        agreements, coverages = map(
            iter, zip(*compare_on_device(engine, own, predicted), strict=True)
        )
        modularity = iter(modularities(engine, self._prepared.graphs, sources, labels))
        return [
            Score(
                agreements=tuple(itertools.islice(agreements, len(within))),
                coverages=tuple(itertools.islice(coverages, len(within))),
                modularities=tuple(itertools.islice(modularity, fits)),
                fit_counts=tuple((labels.max(axis=1) + 1).tolist()),
                fit_noise=tuple((labels < 0).mean(axis=1).tolist()),
            )
            for _, labels in batch
        ]


def _failed(outcome: np.ndarray | FitError) -> bool:
    return isinstance(outcome, FitError)
