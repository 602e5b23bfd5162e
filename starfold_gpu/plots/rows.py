"""Figures with a point for each row."""

from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.method.nulls.copies import normal_scores
from starfold_gpu.plots.style import LIGHT_GREY, PALETTE, labelled
from starfold_gpu.results.result import Result
from starfold_gpu.results.summary import largest_groups, marked
from starfold_gpu.tables.names import find_column

MOST_POINTS = 60_000
NUMBERED_GROUPS = 20
NUMBER_ROOM = 0.045  # of a figure's width, kept clear around each number
PALE = 0.6  # of the way to white
COARSE_LEVELS = 40
TAIL = 0.2  # percent of the rows on each side that may fall outside a figure


def _shown_rows(result: Result) -> np.ndarray:
    """A sample in random order, so that no group is painted over another; noise goes below."""
    rows = np.random.default_rng(0).permutation(len(result.labels))[:MOST_POINTS]
    return rows[np.argsort(result.labels[rows] >= 0, kind="stable")]


def _scatter(ax: Any, points: np.ndarray, shown: int, **colours: Any) -> Any:
    size = float(np.clip(15_000 / shown, 0.8, 14))
    return ax.scatter(*points.T, s=size, linewidths=0, rasterized=True, **colours)


def _by_group(ax: Any, result: Result, rows: np.ndarray, points: np.ndarray) -> None:
    """Colours repeat, so the largest groups also carry their numbers.

    A group that is not significant is pale, and its number is in brackets.
    """
    from matplotlib.colors import to_rgba_array
    from matplotlib.patheffects import withStroke

    labels, colours = result.labels[rows], to_rgba_array([*PALETTE, LIGHT_GREY])
    painted = colours[np.where(labels < 0, -1, labels % len(PALETTE))]
    doubtful = ~result.significant if result.hierarchy else np.zeros(result.n_groups, bool)
    pale = np.append(doubtful, False)[labels]
    painted[pale] += PALE * (1 - painted[pale])
    _scatter(ax, points, len(rows), c=painted)
    halo, taken = [withStroke(linewidth=2.5, foreground="white")], list[np.ndarray]()
    room = NUMBER_ROOM * np.ptp(np.percentile(points, (TAIL, 100 - TAIL), axis=0), axis=0)
    for group in largest_groups(result, NUMBERED_GROUPS):
        if (own := labels == group).any():
            place = np.median(points[own], axis=0)
            if all((abs(place - other) > room).any() for other in taken):
                name = f"({group})" if doubtful[group] else str(group)
                ax.annotate(name, place, ha="center", va="center", size=8, path_effects=halo)
                taken.append(place)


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
    _scatter(ax, points[~known], len(rows), color=LIGHT_GREY)
    dots = _scatter(
        ax, points[known], len(rows), c=support[known], cmap="viridis_r", vmin=0, vmax=1
    )
    ax.figure.colorbar(dots, ax=ax, label="support")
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


def _spread_if_coarse(values: np.ndarray, seed: int) -> tuple[np.ndarray, str]:
    """On a coarse grid, the last row drawn in a cell would hide all the others."""
    levels = np.unique(values)
    if not 1 < len(levels) <= min(COARSE_LEVELS, len(values) / 2):
        return values, ""
    jitter = np.random.default_rng(seed).uniform(-0.4, 0.4, len(values))
    return values + jitter * np.diff(levels).min(), ", jittered"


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
    names, units = result.column_names, result.unit_names
    given = [find_column(key, names) if isinstance(key, str) else key for key in (x, y)]
    others = (index for index in telling_columns(result) if index not in given)
    pair = [next(others) if index is None else index for index in given]
    rows = _shown_rows(result)
    shown, notes = zip(*(_spread_if_coarse(result.table[rows, i], i) for i in pair), strict=True)
    titles = (f"{names[i]} [{units[i]}]" if units[i] else names[i] for i in pair)
    ax = labelled(ax, marked(result).capitalize(), *map(str.__add__, titles, notes))
    points = np.column_stack(shown)
    _by_group(ax, result, rows, points)
    for limit, values in zip((ax.set_xlim, ax.set_ylim), points.T, strict=True):
        low, high = np.percentile(values, (TAIL, 100 - TAIL))
        margin = high / 8 - low / 8
        if margin:  # a few wild rows would squeeze all the others into a line
            limit(
                max(low - margin, values.min() - margin / 4),
                min(high + margin, values.max() + margin / 4),
            )
    return ax
