"""The answer's setting: its gap, measured on plans and copies that had no part in choosing it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

from starfold_gpu.method.execution.budget import default_plans
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.recipes import Copy
from starfold_gpu.method.scoring.score import gap
from starfold_gpu.method.search.score_jobs import ScoreJob, resamplings
from starfold_gpu.method.search.search import FreshScores, SearchResult, with_fresh_scores
from starfold_gpu.method.seeds import Stream


@dataclass(frozen=True)
class Confirmation:
    """The gap of the run's setting, on subsets and copies that had no part in choosing it.

    A *plan* is a few subsets of the rows, with a copy of the table. Values are means over plans,
    ``_se`` is a standard error across them, and an interval is Student's t at 95%. It covers new
    subsets and copies of this table, not a new survey.

    Attributes
    ----------
    family : str or None
        The family of the copies. With None, a gap is just the score.
    gap, gap_se : float
        The score on the table, less that on a copy. A score is the geometric mean of agreement,
        coverage and modularity.
    gap_interval : tuple of float
        Its interval.
    agreement, agreement_se : float
        The adjusted Rand index between one fit's vote on its held-out rows, and another fit's
        labels.
    coverage, coverage_se : float
        The share of those rows that both group.
    modularity, modularity_se : float
        How well the clusters follow the table's neighbour graph; near 0 for one giant cluster.
    reproduction, reproduction_on_copies : float
        Agreement times coverage, on the table and on the copies.
    gap_over_default, gap_over_default_se : float
        The gap, less that of the default setting. Beside a consensus, where nothing rests on it,
        it is taken from the first two plans alone.
    gap_over_default_interval : tuple of float
        Its interval.
    scores, gaps, default_gaps : tuple of float
        For each plan: the score on the table, the gap, and the default setting's gap.
    n_fits : int
        The fits that all this took.

    Examples
    --------
    With the ``result`` of a run on three blobs:

    >>> result.confirmation.reproduction > result.confirmation.reproduction_on_copies
    True
    """

    family: str | None
    gap: float
    gap_se: float
    gap_interval: tuple[float, float]
    agreement: float
    agreement_se: float
    coverage: float
    coverage_se: float
    modularity: float
    modularity_se: float
    reproduction: float
    reproduction_on_copies: float
    gap_over_default: float
    gap_over_default_se: float
    gap_over_default_interval: tuple[float, float]
    scores: tuple[float, ...]
    gaps: tuple[float, ...]
    default_gaps: tuple[float, ...]
    n_fits: int


def standard_error(values: Sequence[float]) -> float:
    return stdev(values) / math.sqrt(len(values))


def t_interval(mean: float, error: float, count: int) -> tuple[float, float]:
    """95%, by Student's t."""
    from scipy.special import stdtrit

    reach = round(float(stdtrit(count - 1, 0.975)), 9) * error
    return mean - reach, mean + reach


def _fresh_scores(
    run: Run, search: SearchResult, family: str | None
) -> tuple[FreshScores, FreshScores]:
    """The winner's, and the defaults'."""
    plans = []
    for number in range(run.config.n_confirm):
        seed = run.seed(Stream.CONFIRMATION_COPY, number)
        copies = [Copy(family, seed)] if family else []
        plans.append(resamplings(run, run.seed(Stream.CONFIRMATION_PLAN, number), copies))
    settings = search.selected, search.trials[0].params
    spec, counts = run.spec(settings), (len(plans), default_plans(run.config, bool(search.given)))
    wanted = [
        [[ScoreJob(spec, table, params) for table in plan] for plan in plans[:count]]
        for params, count in zip(settings, counts, strict=True)
    ]
    jobs = [job for own in wanted for plan in own for job in plan]
    scores = dict(zip(jobs, run.executor.map(jobs, run.config.n_resamples * run.rows), strict=True))
    winner, default = ([[scores[job] for job in plan] for plan in own] for own in wanted)
    return winner, default


def confirm(
    run: Run, search: SearchResult, family: str | None
) -> tuple[Confirmation, SearchResult]:
    """A search that has no fresh scores of its own comes back with these."""
    before, (winner, default) = run.n_fits, _fresh_scores(run, search, family)
    if search.stop_reason == "exploration_only":
        search = with_fresh_scores(search, family, winner, default)
    return _confirmation(family, winner, default, run.n_fits - before), search


def _confirmation(
    family: str | None, winner: FreshScores, default: FreshScores, n_fits: int
) -> Confirmation:
    own = [on_table for on_table, *_ in winner]
    gaps, default_gaps = (tuple(gap(*plan) for plan in plans) for plans in (winner, default))
    gains = [a - b for a, b in zip(gaps, default_gaps, strict=False)]
    agreements, coverages = [score.agreement for score in own], [score.coverage for score in own]
    modularities = [score.modularity for score in own]
    return Confirmation(
        family=family,
        gap=fmean(gaps),
        gap_se=standard_error(gaps),
        gap_interval=t_interval(fmean(gaps), standard_error(gaps), len(gaps)),
        agreement=fmean(agreements),
        agreement_se=standard_error(agreements),
        coverage=fmean(coverages),
        coverage_se=standard_error(coverages),
        modularity=fmean(modularities),
        modularity_se=standard_error(modularities),
        reproduction=fmean(score.reproduction for score in own),
        reproduction_on_copies=fmean(
            [copy.reproduction for _, *copies in winner for copy in copies] or [0.0]
        ),
        gap_over_default=fmean(gains),
        gap_over_default_se=standard_error(gains),
        gap_over_default_interval=t_interval(fmean(gains), standard_error(gains), len(gains)),
        scores=tuple(score.value for score in own),
        gaps=gaps,
        default_gaps=default_gaps,
        n_fits=n_fits,
    )
