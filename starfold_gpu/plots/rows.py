"""Figures with a point for each row."""

from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.method.nulls.copies import normal_scores
from starfold_gpu.plots import points as dots
from starfold_gpu.plots.style import LIGHT_GREY, labelled
from starfold_gpu.results.result import Result
from starfold_gpu.results.summary import largest_groups, marked

PALE = 0.6  # of the way to white


def _shown_rows(result: Result) -> np.ndarray:
    """A sample, in which noise goes below."""
    rows = dots.sample_rows(len(result.labels))
    return rows[np.argsort(result.labels[rows] >= 0, kind="stable")]


def _by_group(ax: Any, result: Result, rows: np.ndarray, points: np.ndarray) -> None:
    """A group that is not significant is pale, and its number is in brackets."""
    painted = dots.colours_of(labels := result.labels[rows])
    doubtful = ~result.significant if result.hierarchy else np.zeros(result.n_groups, bool)
    pale = np.append(doubtful, False)[labels]
    painted[pale] += PALE * (1 - painted[pale])
    dots.scatter(ax, points, len(rows), c=painted)
    largest = largest_groups(result, dots.NUMBERED)
    dots.number(ax, points, labels, {g: f"({g})" if doubtful[g] else str(g) for g in largest})


def _map(result: Result, ax: Any, title: str) -> tuple[Any, np.ndarray, np.ndarray]:
    if result.map is None:
        raise InputError("this run has no map: the CPU Starfold saves no layout")
    ax, rows = labelled(ax, title, "map_x", "map_y"), _shown_rows(result)
    ax.set(xticks=[], yticks=[])
    return ax, rows, result.map[rows]


def map_by_group(result: Result, ax: Any = None) -> Any:
    """Plot the 2-D layout by group. Noise is grey, and a group that is not significant is pale.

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
    >>> plots.map_by_group(result).figure.savefig("map.png")
    """
    ax, rows, points = _map(result, ax, f"Map of the {marked(result)}")
    _by_group(ax, result, rows, points)
    return ax


def map_by_support(result: Result, ax: Any = None) -> Any:
    """Plot the 2-D layout, coloured by each row's support for its own group.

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
    >>> plots.map_by_support(result).figure.savefig("support.png")
    """
    ax, rows, points = _map(result, ax, f"Rows' support for their {marked(result)}")
    support = result.worlds.own_support[rows]
    known = ~np.isnan(support)
    dots.scatter(ax, points[~known], len(rows), color=LIGHT_GREY)
    shades = dots.scatter(
        ax, points[known], len(rows), c=support[known], cmap="viridis_r", vmin=0, vmax=1
    )
    ax.figure.colorbar(shades, ax=ax, label="support")
    return ax


def telling_columns(result: Result) -> list[int]:
    """The columns, from the one whose order the groups explain best."""
    rows = _shown_rows(result)
    if result.table is None or not result.n_groups:
        return list(range(len(result.column_names)))
    values, labels = result.table[rows], result.labels[rows]
    ranks = normal_scores(values)
    counts = np.maximum(np.bincount(labels + 1), 1)
    between = [(np.bincount(labels + 1, own) ** 2 / counts)[1:].sum() for own in ranks.T]
    return np.argsort(between, kind="stable")[::-1].tolist()


def groups_in_columns(
    result: Result, ax: Any = None, x: str | int | None = None, y: str | int | None = None
) -> Any:
    """Plot the groups in two of the table's columns.

    Parameters
    ----------
    result : Result
        A finished run.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default the current axes.
    x, y : str or int, optional
        Each axis's column, by its name or its place among the fitted ones. By default, the two that
        separate the groups best.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from starfold_gpu import plots
    >>> plots.groups_in_columns(result, x=0, y="x2").get_ylabel()
    'x2'
    """
    if result.table is None:
        raise InputError("this run does not store its table")
    rows, pair = _shown_rows(result), dots.choose_pair(result, (x, y), telling_columns(result))
    points, titles = dots.in_columns(result, rows, pair)
    ax = labelled(ax, marked(result).capitalize(), *titles)
    _by_group(ax, result, rows, points)
    dots.frame(ax, points, np.percentile(points, (dots.TAIL, 100 - dots.TAIL), axis=0))
    return ax
