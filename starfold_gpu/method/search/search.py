"""The search: run the trials, then let a fresh plan and fresh copies choose among the best."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Self

from starfold_gpu.fitting.fits import FitError
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.scoring.plans import ResamplePlan, make_plan, subset_size
from starfold_gpu.method.scoring.score import Score, gap
from starfold_gpu.method.search.score_jobs import resamplings, score_settings
from starfold_gpu.method.search.trials import Design, TrialRecord, Trials, search_plans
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

    In the published method, the best trials and the defaults are scored again on *fresh* subsets
    and copies, which choose the winner. Having chosen, those gaps run high: quote
    `Confirmation.gap`. With ``search(exploration_only=True)`` nothing is scored again, and the
    scores and gaps here are all search gaps.

    A default run stops after the Sobol design, and scores no copy in it. A trial is then a layout
    at its best cut, and the winner is the setting that is closest to the groups. Its fresh values,
    and those of a setting that you give, are the confirmation's.

    Attributes
    ----------
    selected : Params
        The winner.
    trials : tuple of TrialRecord
        Every trial, the defaults first, with its ``params``, ``state``, ``score`` (the search gap),
        ``raw_score``, ``null_score``, ``stability`` (the agreement), ``coverage`` and
        ``modularity``.
    winning_trial : TrialRecord
        The trial of the first candidate. In a default run it has the winner's layout, but may have
        another cut.
    candidates : tuple of Candidate
        The settings that were scored again, the winner first. Empty with `exploration_only`.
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
    given : Params or None
        The setting that you gave in place of a search. `selected` is that, moved to a subset.
    first_look : SearchResult or None
        The earlier search, in a run of version 0.1 that searched twice.
    origin : Origin or None
        The table's fingerprint, the seed and the options, which `null_test` must repeat.

    Examples
    --------
    With the ``result`` of a run:

    >>> result.search.selected == result.params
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
    given: Params | None = None
    first_look: "SearchResult | None" = None
    origin: Origin | None = None

    @property
    def winning_trial(self) -> TrialRecord:
        return self.trials[self.candidates[0].trial_number]

    def __repr__(self) -> str:
        trials = f"{len(self.trials)} trials, fresh gap {self.gap_selected:.2f}"
        return f"<SearchResult: {trials}, {self.selected}>"


# A setting's score on the table and then on copies of it, for each of some fresh plans.
FreshScores = Sequence[Sequence[Score]]


def _candidate(trial: TrialRecord, params: Params, plans: FreshScores) -> Candidate:
    return Candidate(
        params=params,
        trial_number=trial.number,
        score=trial.score,
        fresh_score=fmean(own.value for own, *_ in plans),
        fresh_pair_scores=tuple(value for own, *_ in plans for value in own.pair_values),
        fit_counts=tuple(count for own, *_ in plans for count in own.fit_counts),
        null_scores=tuple(copy.value_on_copy for _, *copies in plans for copy in copies),
        gap=fmean(gap(*plan) for plan in plans),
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
    return [_candidate(trial, trial.params, [own]) for trial, own in fresh]


def _unrescored(trial: TrialRecord, params: Params) -> Candidate:
    return Candidate(params, trial.number, trial.score, trial.score, (), (), (), trial.score)


def _ranking(ranked: Sequence[Candidate]) -> dict[str, Any]:
    """The fields of a search that follow from its candidates, the winner first."""
    winner, default = ranked[0], next(own for own in ranked if own.trial_number == 0)
    pairs = zip(winner.fresh_pair_scores, default.fresh_pair_scores, strict=False)
    return {
        "selected": winner.params,
        "candidates": tuple(ranked),
        "score_selected": winner.fresh_score,
        "score_default": default.fresh_score,
        "gap_selected": winner.gap,
        "gap_default": default.gap,
        "paired_differences": tuple(a - b for a, b in pairs),
        "beats_default_under_objective": winner.gap > default.gap,
        "selected_is_default": winner.trial_number == 0,
    }


def best_trial(trials: Sequence[TrialRecord]) -> TrialRecord:
    if not (complete := [trial for trial in trials if trial.state == "complete"]):
        raise FitError(f"every trial failed, the first with {trials[0].error}")
    return max(complete, key=lambda trial: trial.score)


class Tally:
    """Counts the time and the fits of a search, from now until it is described."""

    def __init__(self, run: Run) -> None:
        self._run, self._began, self._before = run, time.perf_counter(), run.n_fits

    def describe(
        self, trials: Sequence[TrialRecord], winner: TrialRecord, family: str | None
    ) -> SearchResult:
        """A search that has scored nothing again."""
        run, config = self._run, self._run.config
        complete = [trial for trial in trials if trial.state == "complete"]
        explored = (trial.score for trial in complete if trial.number <= config.n_explore)
        plan = make_plan(run.rows, config.n_resamples, config.resample_fraction, run.random_state)
        return SearchResult(
            **_ranking([_unrescored(trial, trial.params) for trial in (winner, trials[0])]),
            trials=tuple(trials),
            exploration_max=max(explored, default=0.0),
            stop_reason="exploration_only",
            n_completed=len(complete),
            n_pruned=sum(trial.state == "pruned" for trial in trials),
            n_completed_after_prune=sum(trial.phase == "completion" for trial in trials),
            n_fits=run.n_fits - self._before,
            seconds=time.perf_counter() - self._began,
            plan=plan,
            family=family,
        )


def run_search(run: Run, *, exploration_only: bool = False) -> SearchResult:
    """The published search."""
    tally, runner, family = Tally(run), Trials(run), run.config.copy_family
    runner.finish(dict(enumerate(runner.design.settings)), "exploration")
    if exploration_only:
        found = tally.describe(runner.records, best_trial(runner.records), family)
        return replace(found, candidates=())
    runner.converge()
    runner.complete_pruned()
    best, ranked = best_trial(runner.records), _rescore(run, family, runner)
    found = tally.describe(runner.records, best, family)
    stop_reason = "patience" if len(found.trials) < run.config.n_trials else "budget"
    return replace(found, **_ranking(ranked), stop_reason=stop_reason)


def try_setting(run: Run, given: Params, given_rows: int) -> SearchResult:
    """In place of a search: the defaults, and this setting for so many rows, which wins."""
    fit_rows = subset_size(run.rows, run.config.resample_fraction, "resample_fraction")
    params = given.moved(given_rows, fit_rows)
    tally, family, settings = Tally(run), run.config.copy_family, (Design(run).settings[0], params)
    plans, began = search_plans(run, family), time.perf_counter()
    scores = score_settings(run, plans, settings, run.spec(settings))
    seconds = (time.perf_counter() - began) / len(settings)
    trials = [
        TrialRecord.of(number, own, "exploration", seconds, *(scores[plan, own] for plan in plans))
        for number, own in enumerate(settings)
    ]
    if error := scores[plans[0], params].error:
        raise FitError(error)
    return replace(tally.describe(trials, trials[1], family), given=given)


def with_winner(search: SearchResult, trial_number: int, params: Params) -> SearchResult:
    """That trial's layout wins, with the cut in `params`."""
    winner = _unrescored(search.trials[trial_number], params)
    return replace(search, **_ranking([winner, search.candidates[-1]]))


def with_fresh_scores(
    search: SearchResult, family: str | None, winner: FreshScores, default: FreshScores
) -> SearchResult:
    """For a search that has scored nothing again itself."""
    ranked = [
        _candidate(search.winning_trial, search.selected, winner),
        _candidate(search.trials[0], search.trials[0].params, default),
    ]
    return replace(search, **_ranking(ranked), family=family)
