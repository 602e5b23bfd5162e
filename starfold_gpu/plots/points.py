"""Rows as points, coloured by their group or clump."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from starfold_gpu.plots.style import LIGHT_GREY, PALETTE
from starfold_gpu.results.source import Source
from starfold_gpu.tables.names import find_column

MOST_POINTS = 60_000
NUMBERED = 20
NUMBER_ROOM = 0.045  # of a figure's width, kept clear around each number
COARSE_LEVELS = 40
TAIL = 0.2  # percent of the rows on each side that may fall outside a figure


def sample_rows(count: int) -> np.ndarray:
    """In random order, so that no group is painted over another."""
    return np.random.default_rng(0).permutation(count)[:MOST_POINTS]


def scatter(ax: Any, points: np.ndarray, shown: int, **colours: Any) -> Any:
    size = float(np.clip(15_000 / shown, 0.8, 14))
    return ax.scatter(*points.T, s=size, linewidths=0, rasterized=True, **colours)


def colours_of(labels: np.ndarray) -> np.ndarray:
    from matplotlib.colors import to_rgba_array

    return to_rgba_array([*PALETTE, LIGHT_GREY])[np.where(labels < 0, -1, labels % len(PALETTE))]


def number(
    ax: Any, points: np.ndarray, labels: np.ndarray, names: dict[int, str], offset: float = 0
) -> None:
    """Colours repeat, so these labels carry their names, `offset` points from their middle."""
    from matplotlib.patheffects import withStroke

    halo, taken = [withStroke(linewidth=2.5, foreground="white")], list[np.ndarray]()
    style = {"ha": "center", "va": "center", "size": 8, "path_effects": halo}
    room = NUMBER_ROOM * np.ptp(np.percentile(points, (TAIL, 100 - TAIL), axis=0), axis=0)
    for label, name in names.items():
        if (own := labels == label).any():
            place = np.median(points[own], axis=0)
            if all((abs(place - other) > room).any() for other in taken):
                ax.annotate(name, place, (offset, offset), textcoords="offset points", **style)
                taken.append(place)


def _spread_if_coarse(values: np.ndarray, seed: int) -> tuple[np.ndarray, str]:
    """On a coarse grid, the last row drawn in a cell would hide all the others."""
    levels = np.unique(values)
    if not 1 < len(levels) <= min(COARSE_LEVELS, len(values) / 2):
        return values, ""
    jitter = np.random.default_rng(seed).uniform(-0.4, 0.4, len(values))
    return values + jitter * np.diff(levels).min(), ", jittered"


def choose_pair(result: Source, keys: Sequence[str | int | None], best: Iterable[int]) -> list[int]:
    """Each axis's column: the one that is asked for, or else the next of the `best`."""
    names = result.column_names
    given = [find_column(key, names) if isinstance(key, str) else key for key in keys]
    others = (index for index in best if index not in given)
    return [next(others) if index is None else index for index in given]


def in_columns(result: Source, rows: np.ndarray, pair: list[int]) -> tuple[np.ndarray, list[str]]:
    """Those rows' points, and the titles of the axes."""
    assert result.table is not None
    names, units = result.column_names, result.unit_names
    shown, notes = zip(*(_spread_if_coarse(result.table[rows, i], i) for i in pair), strict=True)
    titles = (f"{names[i]} [{units[i]}]" if units[i] else names[i] for i in pair)
    return np.column_stack(shown), list(map(str.__add__, titles, notes))


def frame(ax: Any, points: np.ndarray, bounds: np.ndarray) -> None:
    """Show a little beyond the `bounds`, as a few wild rows would squeeze the rest into a line."""
    for limit, values, (low, high) in zip(
        (ax.set_xlim, ax.set_ylim), points.T, bounds.T, strict=True
    ):
        if margin := high / 8 - low / 8:
            limit(
                max(low - margin, values.min() - margin / 4),
                min(high + margin, values.max() + margin / 4),
            )
