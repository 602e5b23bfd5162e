"""The trials of a search: a fixed design, then TPE in waves, with pruning and patience."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median

from starfold_gpu.fitting.fits import FitError
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import Needs
from starfold_gpu.method.context import Context
from starfold_gpu.method.score import (
    LEADING_FITS,
    Arena,
    Request,
    Score,
    Scorer,
    value_on_copy,
    value_on_table,
)
from starfold_gpu.method.seeds import Stream
from starfold_gpu.method.space import design, params_at

WAVE = 4  # trials proposed at once; part of the method, so never tied to the hardware


@dataclass(frozen=True)
class TrialRecord:
    """`score` is the search gap: `raw_score` on the table minus `null_score` on the copy."""

    number: int
    params: Params
    state: str
    score: float
    raw_score: float
    null_score: float
    partial_score: float | None
    stability: float
    coverage: float
    modularity: float
    fit_counts: tuple[int, ...]
    fit_noise: tuple[float, ...]
    seconds: float
    error: str | None
    phase: str


def best_first(trials: Sequence[TrialRecord], state: str = "complete") -> list[TrialRecord]:
    return sorted((trial for trial in trials if trial.state == state), key=lambda t: -t.score)


def best_gap(trials: Sequence[TrialRecord]) -> float:
    return max((trial.score for trial in trials if trial.state == "complete"), default=-math.inf)


class Trials:
    """Scores trials on the search's plan, on the table and on its one fixed copy."""

    def __init__(self, context: Context) -> None:
        self._context, self._config = context, context.config
        self.plan = context.plan(context.random_state)
        self._axes = self._config.space.axes(self.plan.n, self.plan.m)
        tables = context.with_copies([context.seed(Stream.SEARCH_COPY)])
        arenas = [Arena(table, self.plan) for table in range(tables.shape[0])]
        most = (self._axes[name].high for name in ("n_neighbors", "n_components"))
        needs = Needs(self._config.scaling, *most)
        self.scorer = Scorer(context.engine, tables, arenas, needs, context.on_fits)
        self._methods = self._config.space.selection_method
        self._design = design(
            self._axes, self._methods, self._config.n_explore, context.random_state
        )
        self._records: dict[int, TrialRecord] = {}
        self._leading: dict[int, float] = {}  # of complete trials
        self._seconds: dict[int, float] = {}

    @property
    def records(self) -> tuple[TrialRecord, ...]:
        return tuple(self._records[number] for number in range(len(self._records)))

    def explore(self) -> None:
        self._finish({n: params for n, (_, params) in enumerate(self._design)}, "exploration")

    def converge(self) -> None:
        from starfold_gpu.method.proposals import Proposer  # Optuna loads after the first fits

        proposer = Proposer(self._axes, self._methods, self._context.random_state)
        for (point, _), record in zip(self._design, self.records, strict=True):
            proposer.add(point, record.state, record.score)
        for first in range(len(self._design), self._config.n_trials, WAVE):
            numbers = range(first, min(first + WAVE, self._config.n_trials))
            wave = {number: params_at(proposer.ask()) for number in numbers}
            self._finish(self._survivors(wave), "convergence")
            for number in numbers:
                proposer.tell(number, self._records[number].state, self._records[number].score)
            if any(map(self._out_of_patience, numbers)):
                return

    def complete_pruned(self) -> None:
        """A gap is at most the score, so only a partial score above the best gap can yet win."""
        bar = best_gap(self.records)
        hopeful = [trial for trial in best_first(self.records, "pruned") if trial.score > bar]
        chosen = hopeful[: self._config.n_complete_pruned]
        self._finish({trial.number: trial.params for trial in chosen}, "completion")

    def _out_of_patience(self, number: int) -> bool:
        earlier = number - self._config.patience
        if earlier <= self._config.n_explore or self._records[number].state == "pruned":
            return False
        gain = best_gap(self.records[: number + 1]) - best_gap(self.records[: earlier + 1])
        return gain < self._config.min_improvement

    @contextmanager
    def _timing(self, numbers: Collection[int]) -> Iterator[None]:
        """Trials that run together share the time equally."""
        began = time.perf_counter()
        yield
        share = (time.perf_counter() - began) / max(len(numbers), 1)
        for number in numbers:
            self._seconds[number] = self._seconds.get(number, 0.0) + share

    def _survivors(self, wave: dict[int, Params]) -> dict[int, Params]:
        """Record as pruned, and leave out, trials whose leading fits score under the median."""
        if not (self._config.prune and self._leading):
            return wave
        bar = median(self._leading.values())
        with self._timing(wave):
            partials = self.scorer.score([Request(p, arena=0) for p in wave.values()], LEADING_FITS)
        for number, partial in zip(wave, partials, strict=True):
            if isinstance(partial, Score) and partial.value < bar:
                self._record(number, wave[number], "convergence", partial, pruned=True)
        return {number: params for number, params in wave.items() if number not in self._records}

    def _finish(self, trials: dict[int, Params], phase: str) -> None:
        with self._timing(trials):
            outcomes = self.scorer.score_everywhere(list(trials.values()))
        for number, (own, *on_copy) in zip(trials, outcomes, strict=True):
            self._record(number, trials[number], phase, own, *map(value_on_copy, on_copy))
            if isinstance(own, Score):
                self._leading[number] = own.leading.value

    def _record(
        self,
        number: int,
        params: Params,
        phase: str,
        own: Score | FitError,
        on_copy: float | None = None,
        *,
        pruned: bool = False,
    ) -> None:
        raw, scored = value_on_table(own), own if isinstance(own, Score) else None
        whole = None if pruned else scored
        self._records[number] = TrialRecord(
            number=number,
            params=params,
            state="pruned" if pruned else "complete" if scored else "failed",
            score=raw - (on_copy or 0.0),
            raw_score=raw,
            null_score=math.nan if on_copy is None else on_copy,
            partial_score=raw if pruned else None,
            stability=whole.agreement if whole else math.nan,
            coverage=whole.coverage if whole else math.nan,
            modularity=whole.modularity if whole else math.nan,
            fit_counts=scored.fit_counts if scored else (),
            fit_noise=scored.fit_noise if scored else (),
            seconds=self._seconds[number],
            error=None if scored else f"{type(own).__name__}: {own}",
            phase=phase if number else "default",
        )
