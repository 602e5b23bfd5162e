"""The score of a setting on a table: held-out agreement, coverage and modularity."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.fits import FitError, FitJob, run_fits
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import Needs, prepare
from starfold_gpu.fitting.scaling import Subsets
from starfold_gpu.method.agreement import Agreement, compare_on_device
from starfold_gpu.method.modularity import modularities
from starfold_gpu.method.plans import ResamplePlan
from starfold_gpu.method.vote import label_held_out

LEADING_FITS = 2  # those by which a trial may be pruned


def combine(agreement: float, coverage: float, modularity: float) -> float:
    return math.cbrt(math.prod(max(part, 0.0) for part in (agreement, coverage, modularity)))


def _ordered_pairs(fits: int) -> list[tuple[int, ...]]:
    return list(itertools.permutations(range(fits), 2))


@dataclass(frozen=True)
class Score:
    pairs: tuple[Agreement, ...]  # in the order of `_ordered_pairs`
    modularities: tuple[float, ...]
    fit_counts: tuple[int, ...]
    fit_noise: tuple[float, ...]

    @property
    def agreement(self) -> float:
        return fmean(pair.agreement for pair in self.pairs)

    @property
    def coverage(self) -> float:
        return fmean(pair.coverage for pair in self.pairs)

    @property
    def modularity(self) -> float:
        return fmean(max(value, 0.0) for value in self.modularities)

    @property
    def value(self) -> float:
        return combine(self.agreement, self.coverage, self.modularity)

    @property
    def pair_values(self) -> tuple[float, ...]:
        return tuple(combine(*pair, self.modularity) for pair in self.pairs)

    @property
    def leading(self) -> "Score":
        by_pair = dict(zip(_ordered_pairs(len(self.modularities)), self.pairs, strict=True))
        return Score(
            tuple(by_pair[pair] for pair in _ordered_pairs(LEADING_FITS)),
            self.modularities[:LEADING_FITS],
            self.fit_counts[:LEADING_FITS],
            self.fit_noise[:LEADING_FITS],
        )


class Arena(NamedTuple):
    """Where a setting is scored: one of a scorer's tables, under one plan."""

    table: int
    plan: ResamplePlan


class Request(NamedTuple):
    params: Params
    arena: int


def _held_out(rows: int, indices: np.ndarray) -> np.ndarray:
    return np.delete(np.arange(rows), indices)


class Scorer:
    """Scores settings in some arenas, whose plans all have one shape. It makes no fit twice."""

    def __init__(
        self,
        engine: Engine,
        tables: Any,
        arenas: Sequence[Arena],
        needs: Needs,
        on_fits: Callable[[int], object] = int,
    ) -> None:
        self._engine, self._arenas, self._on_fits = engine, arenas, on_fits
        self._resamples = arenas[0].plan.n_resamples
        members = [(table, plan.n, rows) for table, plan in arenas for rows in plan.indices]
        self._rows = engine.upload([rows for _, _, rows in members], np.int32)
        self._held_out = engine.upload([_held_out(n, rows) for _, n, rows in members], np.int32)
        sources = engine.upload([table for table, _, _ in members], np.int32)
        subsets = Subsets(tables, sources, self._rows)
        self.prepared = prepare(engine, subsets, needs, self._held_out)
        self._labels: dict[FitJob, np.ndarray | FitError] = {}
        self._scores: dict[tuple[Request, int], Score | FitError] = {}
        self.n_fits = 0

    def score(self, requests: Sequence[Request], fits: int | None = None) -> list[Score | FitError]:
        """Each request's score from the first `fits` subsets of its plan; by default all."""
        count = fits or self._resamples
        jobs = {r: self._jobs(r)[:count] for r in requests if (r, count) not in self._scores}
        self._fit([job for own in jobs.values() for job in own if job not in self._labels])
        take = self._labels.pop if count == self._resamples else self._labels.__getitem__
        labelled = {}
        for request, own in jobs.items():
            outcomes = [take(job) for job in own]
            if errors := [outcome for outcome in outcomes if isinstance(outcome, FitError)]:
                self._scores[request, count] = errors[0]
            else:
                labelled[request] = (request.arena, np.array(outcomes))
        scores = self.score_labels(list(labelled.values()))
        self._scores.update(zip(((r, count) for r in labelled), scores, strict=True))
        return [self._scores[request, count] for request in requests]

    def score_everywhere(self, settings: Sequence[Params]) -> list[list[Score | FitError]]:
        """For each setting, its score in each arena."""
        arenas = range(len(self._arenas))
        outcomes = iter(self.score([Request(p, arena) for p in settings for arena in arenas]))
        return [[next(outcomes) for _ in arenas] for _ in settings]

    def score_labels(self, labelled: Sequence[tuple[int, np.ndarray]]) -> list[Score]:
        """Scores from pairs of an arena and its labels (fit, row)."""
        bytes_each = 32 * self._resamples**2 * self._arenas[0].plan.n
        return self._engine.in_batches(self._reduce, labelled, bytes_each)

    def _jobs(self, request: Request) -> list[FitJob]:
        first, seeds = request.arena * self._resamples, self._arenas[request.arena].plan.seeds
        return [FitJob(first + r, request.params, seed) for r, seed in enumerate(seeds)]

    def _fit(self, jobs: list[FitJob]) -> None:
        outcomes = run_fits(self._engine, self.prepared, jobs, on_done=self._on_fits)
        for job, outcome in zip(jobs, outcomes, strict=True):
            self._labels[job] = outcome if isinstance(outcome, FitError) else outcome.labels
        self.n_fits += len(jobs)

    def _reduce(self, batch: Sequence[tuple[int, np.ndarray]]) -> list[Score]:
        engine, fits = self._engine, len(batch[0][1])
        within = np.array(_ordered_pairs(fits))
        pairs = engine.upload(np.vstack([within + fits * i for i in range(len(batch))]), np.int32)
        subsets = [arena * self._resamples + r for arena, _ in batch for r in range(fits)]
        sources = engine.upload(subsets, np.int32)
        labels = engine.upload(np.vstack([labels for _, labels in batch]), np.int32)
        grid = pairs.shape[0], self._held_out.shape[1]
        own, predicted = engine.empty(grid, np.int32), engine.empty(grid, np.int32)
        plan = self._rows, self._held_out, self.prepared.voters
        engine.launch(label_held_out, grid, pairs, sources, labels, *plan, own, predicted)
        agreements = iter(compare_on_device(engine, own, predicted))
        modularity = iter(modularities(engine, self.prepared.graphs, sources, labels))
        return [
            Score(
                pairs=tuple(itertools.islice(agreements, len(within))),
                modularities=tuple(itertools.islice(modularity, fits)),
                fit_counts=tuple((labels.max(axis=1) + 1).tolist()),
                fit_noise=tuple((labels < 0).mean(axis=1).tolist()),
            )
            for _, labels in batch
        ]


def value_on_copy(outcome: Score | FitError) -> float:
    """A failed fit on a copy is an error: counting it as 0 would inflate the gap."""
    if isinstance(outcome, FitError):
        raise outcome
    return outcome.value


def value_on_table(outcome: Score | FitError) -> float:
    return 0.0 if isinstance(outcome, FitError) else outcome.value
