"""The search: run the trials, then let a fresh plan and fresh copies choose among the best."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from starfold_gpu.fitting.fits import FitError
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import Config
from starfold_gpu.method.context import Context
from starfold_gpu.method.plans import ResamplePlan
from starfold_gpu.method.score import Arena, Score, Scorer, value_on_copy, value_on_table
from starfold_gpu.method.seeds import Stream
from starfold_gpu.method.trials import TrialRecord, Trials, best_first


@dataclass(frozen=True)
class Candidate:
    """A trial scored again. `score` is its search gap, and `gap` the fresh one."""

    params: Params
    trial_number: int
    score: float
    fresh_score: float
    fresh_pair_scores: tuple[float, ...]
    fit_counts: tuple[int, ...]
    null_scores: tuple[float, ...]
    gap: float


@dataclass(frozen=True)
class SearchResult:
    """`score_*` and `gap_*` are fresh values, or search gaps after exploration only."""

    selected: Params
    trials: tuple[TrialRecord, ...]
    candidates: tuple[Candidate, ...]
    score_selected: float
    score_default: float
    gap_selected: float
    gap_default: float
    paired_differences: tuple[float, ...]
    beats_default_under_objective: bool
    selected_is_default: bool
    exploration_max: float
    stop_reason: str
    n_completed: int
    n_pruned: int
    n_completed_after_prune: int
    n_fits: int
    seconds: float
    plan: ResamplePlan


def most_search_fits(config: Config, exploration_only: bool = False) -> int:
    copies = config.n_null_rescore if config.copy_family else 0
    trials = config.n_explore + 1 if exploration_only else config.n_trials
    fresh = 0 if exploration_only else (config.n_rescore + 1) * (1 + copies)
    return config.n_resamples * (trials * (1 + bool(copies)) + fresh)


def _candidate(
    trial: TrialRecord, own: Score | FitError, *on_copies: Score | FitError
) -> Candidate:
    null_scores, fresh = tuple(map(value_on_copy, on_copies)), value_on_table(own)
    return Candidate(
        params=trial.params,
        trial_number=trial.number,
        score=trial.score,
        fresh_score=fresh,
        fresh_pair_scores=own.pair_values if isinstance(own, Score) else (),
        fit_counts=own.fit_counts if isinstance(own, Score) else (),
        null_scores=null_scores,
        gap=fresh - fmean(null_scores or (0.0,)),
    )


def _rescore(context: Context, trials: Sequence[TrialRecord]) -> tuple[list[Candidate], int]:
    """The candidates, best fresh gap first, and the fits that they took."""
    best = best_first(trials)[: context.config.n_rescore]
    chosen = [trials[number] for number in sorted({0, *(trial.number for trial in best)})]
    plan = context.plan(context.seed(Stream.FRESH_PLAN))
    copies = range(context.config.n_null_rescore)
    tables = context.with_copies([context.seed(Stream.FRESH_COPY, copy) for copy in copies])
    arenas = [Arena(table, plan) for table in range(tables.shape[0])]
    needs = context.needs(trial.params for trial in chosen)
    scorer = Scorer(context.engine, tables, arenas, needs, context.on_fits)
    outcomes = scorer.score_everywhere([trial.params for trial in chosen])
    candidates = [_candidate(trial, *own) for trial, own in zip(chosen, outcomes, strict=True)]
    return sorted(candidates, key=lambda candidate: -candidate.gap), scorer.n_fits


def _run_trials(
    context: Context, exploration_only: bool
) -> tuple[tuple[TrialRecord, ...], ResamplePlan, int]:
    """A function of its own, so that the search's graphs are freed before the fresh ones exist."""
    trials = Trials(context)
    trials.explore()
    if not exploration_only:
        trials.converge()
        trials.complete_pruned()
    return trials.records, trials.plan, trials.scorer.n_fits


def _unrescored(trial: TrialRecord) -> Candidate:
    return Candidate(trial.params, trial.number, trial.score, trial.score, (), (), (), trial.score)


def run_search(context: Context, exploration_only: bool = False) -> SearchResult:
    began, config = time.perf_counter(), context.config
    trials, plan, n_fits = _run_trials(context, exploration_only)
    complete = best_first(trials)
    if not complete:
        raise FitError(f"every trial failed, the first with {trials[0].error}")
    if exploration_only:
        ranked, fresh_fits = [_unrescored(complete[0]), _unrescored(trials[0])], 0
        stop_reason = "exploration_only"
    else:
        ranked, fresh_fits = _rescore(context, trials)
        stop_reason = "patience" if len(trials) < config.n_trials else "budget"
    winner, default = ranked[0], next(c for c in ranked if c.trial_number == 0)
    pairs = zip(winner.fresh_pair_scores, default.fresh_pair_scores, strict=False)
    explored = (trial.score for trial in complete if trial.number <= config.n_explore)
    return SearchResult(
        selected=winner.params,
        trials=trials,
        candidates=() if exploration_only else tuple(ranked),
        score_selected=winner.fresh_score,
        score_default=default.fresh_score,
        gap_selected=winner.gap,
        gap_default=default.gap,
        paired_differences=tuple(a - b for a, b in pairs),
        beats_default_under_objective=winner.gap > default.gap,
        selected_is_default=winner.trial_number == 0,
        exploration_max=max(explored, default=0.0),
        stop_reason=stop_reason,
        n_completed=len(complete),
        n_pruned=len(best_first(trials, "pruned")),
        n_completed_after_prune=sum(trial.phase == "completion" for trial in trials),
        n_fits=n_fits + fresh_fits,
        seconds=time.perf_counter() - began,
        plan=plan,
    )
