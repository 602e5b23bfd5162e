"""Figures of how far to trust the groups."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.method.search.search import SearchResult
from starfold_gpu.method.search.trials import TrialRecord
from starfold_gpu.method.validation.confirmation import Confirmation
from starfold_gpu.plots.style import BLUE, GREY, LIGHT_GREY, ORANGE, VERMILION, labelled
from starfold_gpu.results.result import Result
from starfold_gpu.results.summary import marked
from starfold_gpu.results.verdict import FAMILY_WORDS

UNIT_RANGE = (-0.03, 1.03)
MOST_BARS = 40


def _legend(ax: Any) -> None:
    ax.legend(frameon=False, fontsize="small")


def scored_copies(search: SearchResult) -> bool:
    """Whether the trials were scored on a copy as well as on the table."""
    return any(np.isfinite(trial.null_score) for trial in search.trials)


def chose_by_gaps(search: SearchResult) -> bool:
    """Whether candidates have both a search gap and a fresh one."""
    return bool(search.candidates) and scored_copies(search) and not search.given


def _winners_name(result: Result) -> str:
    if result.search.given:
        return "your setting"
    if result.hierarchy and not scored_copies(result.search):
        return "closest layout" if result.hierarchy.n_groups > 1 else "best score"
    return "winner"


def _trials(ax: Any, result: Result, place: Callable[[TrialRecord], tuple[float, float]]) -> Any:
    search = result.search
    complete = [trial for trial in search.trials if trial.state == "complete"]
    winner = search.winning_trial if search.candidates else max(complete, key=lambda t: t.score)
    places = np.transpose(list(map(place, complete)))
    ax.scatter(*places, s=22, color=BLUE, alpha=0.6, linewidths=0, label="trials")
    if len(search.trials) > 1:
        defaults, name, edge = search.trials[0], _winners_name(result), {"edgecolors": "k"}
        ax.scatter(*place(defaults), s=70, marker="s", color=ORANGE, label="defaults", **edge)
        ax.scatter(*place(winner), s=190, marker="*", color=VERMILION, label=name, **edge)
    ax.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    _legend(ax)
    return ax


def trials_against_copies(result: Result, ax: Any = None) -> Any:
    """Plot each complete trial's score against its copy's. Its gap is its height over the diagonal.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.trials_against_copies(result).figure.savefig("trials.png")
    """
    on_copy = "score on the copy" if scored_copies(result.search) else "no copy was scored"
    ax = labelled(ax, "Trials on the table and on its copy", on_copy, "score on the table")
    ax.plot((0, 1), (0, 1), color=GREY, linewidth=1, linestyle="--", label="no gap")
    return _trials(ax, result, lambda trial: (np.nan_to_num(trial.null_score), trial.raw_score))


def agreement_against_coverage(result: Result, ax: Any = None) -> Any:
    """Plot each complete trial's agreement on held-out rows against its coverage.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.agreement_against_coverage(result).figure.savefig("agreement.png")
    """
    ax = labelled(ax, "Trials on held-out rows", "coverage", "agreement")
    return _trials(ax, result, lambda trial: (trial.coverage, trial.stability))


def _with_interval(ax: Any, x: Any, value: Any, interval: Any, **style: Any) -> None:
    ax.vlines(x, *np.transpose(interval), color=style["color"], linewidth=1.5)
    ax.scatter(x, value, zorder=3, **style)


def _confirmed_gaps(confirmed: Confirmation | None, ax: Any) -> Any:
    ax = labelled(ax, "The confirmed gap" if confirmed else "The gap was not confirmed", "", "gap")
    ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    if confirmed:
        spread = np.linspace(-0.2, 0.2, len(confirmed.gaps))
        ax.scatter(spread, confirmed.gaps, s=22, color=BLUE, alpha=0.6, linewidths=0)
        _with_interval(ax, 1, confirmed.gap, confirmed.gap_interval, color=BLUE)
    ax.set_xticks((0, 1), ("each set\nof subsets", "confirmed"))
    ax.set_xlim(-0.5, 1.5)
    return ax


def gaps(result: Result, ax: Any = None) -> Any:
    """Plot each candidate's gap in the search and on fresh subsets, then the confirmed gap.

    If the search measured no such gaps, plot the gap of each of the confirmation's plans.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.gaps(result).get_xticklabels()[-1].get_text()
    'confirmed'
    """
    if not chose_by_gaps(result.search):
        return _confirmed_gaps(result.confirmation, ax)
    ax, confirmed = labelled(ax, "Gaps, from chosen to confirmed", "", "gap"), result.confirmation
    for rank, candidate in reversed(list(enumerate(result.search.candidates))):
        values, colour, name = [candidate.score, candidate.gap], LIGHT_GREY, None
        if candidate.trial_number == 0:
            colour, name = ORANGE, "defaults"
        if rank == 0:
            colour, name = VERMILION, "winner"
        if confirmed and confirmed.default_gaps and name and not result.hierarchy:
            values.append(confirmed.gap if rank == 0 else float(np.mean(confirmed.default_gaps)))
        ax.plot(values, marker="s" if name == "defaults" else "o", color=colour, label=name)
    if confirmed:
        style = {"color": BLUE, "label": "the groups"} if result.hierarchy else {"color": VERMILION}
        _with_interval(ax, 2, confirmed.gap, confirmed.gap_interval, **style)
    stages = ("search", "fresh", "confirmed")[: 3 if confirmed else 2]
    ax.set_xticks(range(len(stages)), stages)
    ax.axhline(0, color=GREY, linewidth=1, linestyle="--")
    ax.margins(y=0.2)
    ax.legend(frameon=False, fontsize="small", loc="upper left", ncols=3)
    return ax


def recurrence(result: Result, ax: Any = None) -> Any:
    """Plot each group's recurrence with its band or, for over 40 groups, against its size.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.recurrence(result).figure.savefig("recurrence.png")
    """
    worlds, few = result.worlds, result.n_groups <= MOST_BARS
    ax = labelled(
        ax, f"Recurrence of the {marked(result)}", "group" if few else "rows", "recurrence"
    )
    if few:
        groups = np.arange(result.n_groups)
        _with_interval(
            ax, groups, worlds.group_recurrence, worlds.group_recurrence_band, color=BLUE
        )
        ax.set_xlim(-0.5, max(result.n_groups, 1) - 0.5)
        ax.set_xticks(groups[:: 1 + result.n_groups // 16])
    else:
        ax.scatter(
            result.group_sizes, worlds.group_recurrence, s=10, color=BLUE, alpha=0.5, linewidths=0
        )
        ax.set_xscale("log")
    ax.set_ylim(UNIT_RANGE)
    return ax


def significance(result: Result, ax: Any = None) -> Any:
    """Plot each group's evidence against its size, with a line for the best group of each copy.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the groups are one fit's, which have no test.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.significance(result).figure.savefig("significance.png")
    """
    if (hierarchy := result.hierarchy) is None:
        raise InputError("this run's groups are one fit's, and have no test")
    ax = labelled(ax, "Evidence for each group", "rows", "evidence")
    for number, evidence in enumerate(hierarchy.copy_evidence):
        name = None if number else "best of each copy"
        ax.axhline(evidence, color=LIGHT_GREY, linewidth=0.8, zorder=1, label=name)
    evidence = hierarchy.group_evidence[hierarchy.level(result.n_groups)[1]]
    kinds = (result.significant, BLUE, "significant"), (~result.significant, "white", "not")
    for own, colour, name in kinds:
        if own.any():
            sizes = result.group_sizes[own]
            ax.scatter(sizes, evidence[own], s=26, c=colour, edgecolors=BLUE, label=name, zorder=2)
    ax.set(xscale="log", xlim=(result.group_sizes.min() / 4, result.group_sizes.max() * 4))
    ax.set_ylim(0, 1.25 * max(1, *evidence, *hierarchy.copy_evidence))
    ax.legend(frameon=False, fontsize="small", loc="upper left", ncols=3)
    return ax


def calibration(result: Result, ax: Any = None) -> Any:
    """Plot the calibration test's statistic on each copy, and on the table.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the run has no calibration test.

    Examples
    --------
    With an array ``X``, and a short run that is calibrated on four copies:

    >>> import starfold_gpu as starfold
    >>> test = dict(null_families=["unimodal_copula"], n_null_max=4, alpha=0.2)
    >>> config = starfold.Config(n_trials=3, n_explore=2, n_worlds=2, **test)
    >>> starfold.plots.calibration(starfold.recover(X, config=config)).get_title("left")
    'Calibration: p = 0.2'
    """
    null = result.null
    if null.skipped_reason:
        raise InputError("this run has no calibration test to show")
    best = "group" if result.hierarchy else "setting"
    ax = labelled(ax, f"Calibration: p = {null.p_value:.2g}", "", f"best {best} that was found")
    for place, values in enumerate(null.values):
        ax.scatter(place + np.linspace(-0.25, 0.25, len(values)), values, s=22, color=BLUE)
    ax.axhline(null.observed, color=VERMILION, label="the table")
    names: Sequence[str] = [FAMILY_WORDS[family].replace(" ", "\n") for family in null.families]
    ax.set_xticks(range(len(names)), names)
    ax.set_xlim(-0.5, len(names) - 0.5)
    _legend(ax)
    return ax


def holdout(result: Result, ax: Any = None) -> Any:
    """Plot the agreement, coverage and gap on held-out rows, with their 95% intervals.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the run has no hold-out.

    Examples
    --------
    With an array ``X`` of 150 rows, and a short run that holds out 40% of them:

    >>> import starfold_gpu as starfold
    >>> space = starfold.Space(n_neighbors=(5, 30))
    >>> config = starfold.Config(space, n_trials=3, n_explore=2, n_worlds=2)
    >>> starfold.plots.holdout(starfold.recover(X, config=config, holdout=0.4)).get_title("left")
    'Test on 60 held-out rows'
    """
    if (test := result.holdout) is None:
        raise InputError("this run has no hold-out to show")
    ax = labelled(ax, f"Test on {test.n_rows:,} held-out rows", "", "")
    intervals = test.agreement_interval, test.coverage_interval, test.gap_interval
    _with_interval(ax, range(3), (test.agreement, test.coverage, test.gap), intervals, color=BLUE)
    ax.set_xticks(range(3), ("agreement", "coverage", "gap"))
    ax.set(
        xlim=(-0.5, 2.5),
        ylim=(min(0, test.gap_interval[0]) - 0.03, max(1, test.gap_interval[1]) + 0.03),
    )
    return ax
