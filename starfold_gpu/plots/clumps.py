"""Clumps against their field."""

from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.method.nulls.copies import normal_scores
from starfold_gpu.plots import points as dots
from starfold_gpu.plots.style import LIGHT_GREY, labelled
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.clumps.summary import outcome
from starfold_gpu.results.result import Result

FIELD_TAIL = 3  # percent of the field on each side that may fall outside; a clump is small
NUMBER_OFFSET = 8  # points, so that a number does not hide its clump
MOST_ENLARGED = 4  # a member's dot over a field star's, in area
LEAST_LOOSENESS = 1e-12


def _shown_rows(found: ClumpResult) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the field and one of the members, so that a small clump keeps its rows."""
    field, members = np.flatnonzero(found.labels < 0), np.flatnonzero(found.labels >= 0)
    return field[dots.sample_rows(len(field))], members[dots.sample_rows(len(members))]


def _looseness(found: ClumpResult) -> np.ndarray:
    """By column, the log of the variance within clumps over that of all rows, in normal scores."""
    assert found.table is not None
    field, members = _shown_rows(found)
    scores, labels = normal_scores(found.table[np.r_[members, field]]), found.labels[members]
    counts = np.maximum(np.bincount(labels), 1)
    within = [
        np.square(own - (np.bincount(labels, own) / counts)[labels]).sum() / max(len(own), 1)
        for own in scores[: len(members)].T
    ]
    varies = np.ptp(scores, axis=0) > 0
    return np.log(np.where(varies, np.maximum(within, LEAST_LOOSENESS), 1 / LEAST_LOOSENESS))


def telling_pairs(found: ClumpResult) -> list[tuple[int, int]]:
    """Pairs of columns, from the one in which the clumps are tightest.

    Columns that are about as tight go together, as the two proper motions do. One that is left
    over goes with the tightest.
    """
    looseness = _looseness(found)
    order = np.argsort(looseness, kind="stable")
    if len(order) % 2:
        unlike = [np.diff(looseness[np.delete(order, i)])[::2].sum() for i in range(len(order))]
        rest = np.delete(order, odd := int(np.argmin(unlike)))
        order = np.r_[rest, order[odd], rest[0]]
    return [(min(pair), max(pair)) for pair in order.reshape(-1, 2).tolist()]


def clumps_in_columns(
    result: ClumpResult | Result,
    ax: Any = None,
    x: str | int | None = None,
    y: str | int | None = None,
) -> Any:
    """Plot the clumps against a grey field, in two of the table's columns.

    Parameters
    ----------
    result : ClumpResult or Result
        What `find_clumps` gave, or a run that has `clumps`.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.
    x, y : str or int, optional
        Each axis's column, by its name or its place among the searched ones. By default, a pair in
        which the clumps are tightest.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    With what `find_clumps` has ``found``:

    >>> from starfold_gpu import plots
    >>> plots.clumps_in_columns(found, x=0, y="x2").get_ylabel()
    'x2'
    """
    if (found := result.clumps if isinstance(result, Result) else result) is None:
        raise InputError("this run made no search for clumps: use find_clumps")
    best = (index for pair in telling_pairs(found) for index in pair)
    field, members = _shown_rows(found)
    rows = np.r_[field, members]
    points, titles = dots.in_columns(found, rows, dots.choose_pair(found, (x, y), best))
    ax, labels = labelled(ax, outcome(found).capitalize(), *titles), found.labels[rows]
    # Members are drawn on top, and larger where they are few.
    in_field, in_clumps = np.split(points, [len(field)])
    dots.scatter(ax, in_field, len(rows), color=LIGHT_GREY)
    crowd = max(len(members), len(rows) // MOST_ENLARGED)
    dots.scatter(ax, in_clumps, crowd, c=dots.colours_of(found.labels[members]))
    names = {clump: str(clump) for clump in range(min(found.n_clumps, dots.NUMBERED))}
    dots.number(ax, points, labels, names, NUMBER_OFFSET)
    tails = (points, FIELD_TAIL), (in_clumps, dots.TAIL)
    ends = np.array([np.percentile(own, (t, 100 - t), axis=0) for own, t in tails if len(own)])
    dots.frame(ax, points, np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)]))
    return ax
