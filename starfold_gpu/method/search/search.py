"""The search: run the trials, then let a fresh plan and fresh copies choose among the best."""

import time
from dataclasses import dataclass
from typing import Any, Self

from starfold_gpu.fitting.fits import Cut, FitError
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.scoring.plans import ResamplePlan, make_plan
from starfold_gpu.method.scoring.score import Score, gap
from starfold_gpu.method.search.score_jobs import resamplings, score_settings
from starfold_gpu.method.search.trials import TrialRecord, Trials
from starfold_gpu.method.seeds import Stream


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
class Origin:
    """What a search was run on, so that a calibration can make sure to repeat it."""

    fingerprint: str  # of the rows that stand for the units
    random_state: int
    config: dict[str, Any]

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(fingerprint(run.matrix), run.random_state, run.config.to_dict())


@dataclass(frozen=True, repr=False)
class SearchResult:
    """The search for the setting with the largest gap: its score on the table, less that on copies.

    The best trials and the defaults are scored again on *fresh* subsets and copies, which choose
    the winner. Having chosen, these gaps run high: quote `Confirmation.gap`. After exploration
    only, nothing is scored again, and the scores and gaps here are all search gaps.

    Attributes
    ----------
    selected : Params
        The winner.
    trials : tuple of TrialRecord
        Every trial, the defaults first, with its ``params``, ``state``, ``score`` (the search gap),
        ``raw_score``, ``null_score``, ``stability`` (the agreement), ``coverage`` and
        ``modularity``.
    winning_trial : TrialRecord
        The trial of the first candidate.
    candidates : tuple of Candidate
        The trials that were scored again, the winner first. Empty after exploration only.
    score_selected, score_default : float
        The fresh scores of the winner and of the defaults.
    gap_selected, gap_default : float
        Their fresh gaps.
    paired_differences : tuple of float
        The winner's fresh score less the defaults', for each pair of fits.
    beats_default_under_objective : bool
        Whether the winner's gap is the larger.
    selected_is_default : bool
        Whether the defaults won.
    exploration_max : float
        The largest search gap among the defaults and the Sobol design.
    stop_reason : {"patience", "budget", "exploration_only"}
        Why the search ended.
    n_completed, n_pruned, n_completed_after_prune : int
        The trials that were finished, that were dropped, and that were dropped but finished later.
    n_fits : int
        The fits that the search asked for.
    seconds : float
        The time that it took.
    plan : ResamplePlan
        The subsets on which the trials were scored.
    family : str or None
        The family of the copies.
    first_look : SearchResult or None
        The earlier search, in a run of version 0.1 that searched twice.
    origin : Origin or None
        The table's fingerprint, the seed and the options, which `null_test` must repeat.

    Examples
    --------
    With the ``result`` of a run:

    >>> result.search.winning_trial.params == result.search.selected
    True
    """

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
    family: str | None = None
    first_look: "SearchResult | None" = None
    origin: Origin | None = None

    @property
    def winning_trial(self) -> TrialRecord:
        return self.trials[self.candidates[0].trial_number]

    def __repr__(self) -> str:
        trials = f"{len(self.trials)} trials, fresh gap {self.gap_selected:.2f}"
        return f"<SearchResult: {trials}, {self.selected}>"


def _candidate(trial: TrialRecord, own: Score, *on_copies: Score) -> Candidate:
    return Candidate(
        params=trial.params,
        trial_number=trial.number,
        score=trial.score,
        fresh_score=own.value,
        fresh_pair_scores=own.pair_values,
        fit_counts=own.fit_counts,
        null_scores=tuple(score.value_on_copy for score in on_copies),
        gap=gap(own, *on_copies),
    )


def _rescore(run: Run, family: str | None, trials: Trials) -> list[Candidate]:
    """The candidates, best first on a fresh plan."""
    best = trials.best_first()[: run.config.n_rescore]
    chosen = [trials.records[number] for number in sorted({0, *(trial.number for trial in best)})]
    seeds = [run.seed(Stream.FRESH_COPY, copy) for copy in range(run.config.n_null_rescore)]
    copies = [Copy(family, seed) for seed in seeds] if family else []
    plans = resamplings(run, run.seed(Stream.FRESH_PLAN), copies)
    settings = [trial.params for trial in chosen]
    scores = score_settings(run, plans, settings, run.spec(settings))
    fresh = [(trial, [scores[plan, trial.params] for plan in plans]) for trial in chosen]
    fresh.sort(key=lambda pair: -gap(*pair[1]))
    return [_candidate(trial, *own) for trial, own in fresh]


def _unrescored(trial: TrialRecord) -> Candidate:
    return Candidate(trial.params, trial.number, trial.score, trial.score, (), (), (), trial.score)


def run_search(
    run: Run, *, exploration_only: bool = False, cuts: tuple[Cut, ...] = ()
) -> SearchResult:
    """`cuts` are made of the design's layouts while they are at hand, for the consensus."""
    began, before, config = time.perf_counter(), run.n_fits, run.config
    runner, family = Trials(run), config.copy_family
    runner.finish(dict(enumerate(runner.design.settings)), "exploration", cuts)
    if not exploration_only:
        runner.converge()
        runner.complete_pruned()
    trials = runner.records
    complete = runner.best_first()
    if not complete:
        raise FitError(f"every trial failed, the first with {trials[0].error}")
    if exploration_only:
        ranked = [_unrescored(complete[0]), _unrescored(trials[0])]
        stop_reason = "exploration_only"
    else:
        ranked = _rescore(run, family, runner)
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
        n_pruned=len(runner.best_first("pruned")),
        n_completed_after_prune=sum(trial.phase == "completion" for trial in trials),
        n_fits=run.n_fits - before,
        seconds=time.perf_counter() - began,
        plan=make_plan(run.rows, config.n_resamples, config.resample_fraction, run.random_state),
        family=family,
    )
