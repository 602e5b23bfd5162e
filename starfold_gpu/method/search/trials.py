"""The trials of a search: a fixed design, then TPE in waves, with pruning and patience."""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import batched
from statistics import median
from typing import Any, Self

from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.scoring.plans import subset_size
from starfold_gpu.method.scoring.score import LEADING_FITS, Score, gap
from starfold_gpu.method.search.score_jobs import Resampling, ScoreJob, resamplings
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

    @classmethod
    def of(
        cls, number: int, params: Params, phase: str, seconds: float, own: Score, *on_copy: Score
    ) -> Self:
        return cls(
            number=number,
            params=params,
            state="failed" if own.error else "complete",
            score=gap(own, *on_copy),
            raw_score=own.value,
            null_score=on_copy[0].value if on_copy else math.nan,
            partial_score=None,
            stability=math.nan if own.error else own.agreement,
            coverage=math.nan if own.error else own.coverage,
            modularity=math.nan if own.error else own.modularity,
            fit_counts=own.fit_counts,
            fit_noise=own.fit_noise,
            seconds=seconds,
            error=f"FitError: {own.error}" if own.error else None,
            phase=phase if number else "default",
        )

    def pruned(self) -> Self:
        unknown: Any = dict.fromkeys(("stability", "coverage", "modularity"), math.nan)
        return replace(self, state="pruned", partial_score=self.raw_score, **unknown)


def search_plans(run: Run, family: str | None) -> list[Resampling]:
    """The search's plan on the table, then on its one fixed copy."""
    copies = [Copy(family, run.seed(Stream.SEARCH_COPY))] if family else []
    return resamplings(run, run.random_state, copies)


class Design:
    """The space as it is for one table, and the trials that every search starts with."""

    def __init__(self, run: Run) -> None:
        config = run.config
        fit_rows = subset_size(run.rows, config.resample_fraction, "resample_fraction")
        self.axes = config.space.axes(run.rows, fit_rows)
        self.methods = config.space.selection_method
        trials = design(self.axes, self.methods, config.n_explore, run.random_state)
        self.points, self.settings = zip(*trials, strict=True)
        most = self.axes["n_neighbors"].high, self.axes["n_components"].high
        self.spec = GraphSpec(config.column_scaling, *most)


class Trials:
    """Scores trials on the search's plan, on the table and on its one fixed copy."""

    def __init__(self, run: Run) -> None:
        self._run, self._config = run, run.config
        self._plans, self.design = search_plans(run, run.config.copy_family), Design(run)
        self._records: dict[int, TrialRecord] = {}
        self._leading: dict[int, float] = {}  # of complete trials
        self._seconds: dict[int, float] = {}

    @property
    def records(self) -> tuple[TrialRecord, ...]:
        return tuple(self._records[number] for number in range(len(self._records)))

    def best_first(self, state: str = "complete") -> list[TrialRecord]:
        found = (trial for trial in self.records if trial.state == state)
        return sorted(found, key=lambda trial: -trial.score)

    def converge(self) -> None:
        # Here, so that Optuna loads after the first fits.
        from starfold_gpu.method.search.proposals import Proposer

        proposer = Proposer(self.design.axes, self.design.methods, self._run.random_state)
        for point, record in zip(self.design.points, self.records, strict=True):
            proposer.add(point, record.state, record.score)
        for first in range(len(self.design.points), self._config.n_trials, WAVE):
            numbers = range(first, min(first + WAVE, self._config.n_trials))
            wave = {number: params_at(proposer.ask()) for number in numbers}
            self.finish(self._survivors(wave), "convergence")
            for number in numbers:
                proposer.tell(number, self._records[number].state, self._records[number].score)
            if any(map(self._out_of_patience, numbers)):
                return

    def complete_pruned(self) -> None:
        """A gap is at most the score, so only a partial score above the best gap can yet win."""
        bar = self._best_until(len(self._records))
        hopeful = [trial for trial in self.best_first("pruned") if trial.score > bar]
        chosen = hopeful[: self._config.n_complete_pruned]
        self.finish({trial.number: trial.params for trial in chosen}, "completion")

    def _out_of_patience(self, number: int) -> bool:
        earlier = number - self._config.patience
        if earlier <= self._config.n_explore or self._records[number].state == "pruned":
            return False
        return self._best_until(number) - self._best_until(earlier) < self._config.min_improvement

    def _best_until(self, last: int) -> float:
        values = (trial.score for trial in self.best_first() if trial.number <= last)
        return next(values, -math.inf)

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
        spec, table = self.design.spec, self._plans[0]
        jobs = [ScoreJob(spec, table, params, LEADING_FITS) for params in wave.values()]
        with self._timing(wave):
            partials = self._run.executor.map(jobs, LEADING_FITS * self._run.rows)
        for number, partial in zip(wave, partials, strict=True):
            if not partial.error and partial.value < bar:
                facts = number, wave[number], "convergence", self._seconds[number]
                self._records[number] = TrialRecord.of(*facts, partial).pruned()
        return {number: params for number, params in wave.items() if number not in self._records}

    def finish(self, trials: dict[int, Params], phase: str) -> None:
        """Score trials in full."""
        spec, plans = self.design.spec, self._plans
        jobs = [ScoreJob(spec, plan, params) for params in trials.values() for plan in plans]
        with self._timing(trials):
            scores = self._run.executor.map(jobs, self._config.n_resamples * self._run.rows)
        for number, (own, *on_copy) in zip(trials, batched(scores, len(plans)), strict=True):
            facts = number, trials[number], phase, self._seconds[number]
            self._records[number] = TrialRecord.of(*facts, own, *on_copy)
            if not own.error:
                self._leading[number] = own.leading.value
