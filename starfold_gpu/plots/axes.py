"""A column as an axis: its values, its limits, its direction and its ticks."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from starfold_gpu.plots.conventions import is_longitude, is_magnitude
from starfold_gpu.plots.style import shortened
from starfold_gpu.tables import periodic

COARSE_LEVELS = 40
MOST_INTERVALS, TICK_LETTERS = (
    7,
    26,
)  # between ticks; in all the labels that a page's axis has room for
FIELD_TAIL, FINDING_TAIL = 0.025, 0.05  # on each side, the shares that may fall outside a view
SMALL = 0.1  # of the rows
FAR, CROP_MARGIN, MARGIN = 1, 0.3, 0.04  # in widths of the bulk
LEAST_SAVING = 0.1  # of a turn; the whole sky stays in the turn that the table uses
TURNS = {"rad": 2 * np.pi, "h": 24, "hourangle": 24}  # by unit, if it is not degrees


class Column(NamedTuple):
    name: str
    unit: str
    values: np.ndarray  # by kept row
    period: float | None = None  # 0 if it is known to be no angle
    origin: float = 0.0  # where the table's own turn starts


@dataclass(frozen=True)
class Axis:
    """`values` are NaN where a row has none, and `limits` run from the left or the bottom."""

    column: Column
    title: str
    values: np.ndarray
    limits: tuple[float, float]

    def directed(self, vertical: bool) -> Self:
        """Bright is at the top, and east on the left."""
        runs_backwards = is_magnitude if vertical else is_longitude
        backwards = runs_backwards(self.column.name, self.column.unit)
        return replace(self, limits=self.limits[::-1]) if backwards else self

    def share(self, values: np.ndarray) -> np.ndarray:
        """How far along the axis values lie, from 0 to 1 within the view."""
        start, end = self.limits
        with np.errstate(over="ignore"):
            return (values / 2 - start / 2) / (end / 2 - start / 2)

    def tick_label(self, value: float, _position: int | None = None) -> str:
        if period := self.column.period:
            value = float(periodic.into_turn(np.array(value), period, self.column.origin))
        start, end = self.limits
        value = (
            0.0 if abs(value) < 1e-9 * abs(end - start) else value
        )  # the rounding error of a sum
        return f"{value:.12g}".replace("-", "\N{MINUS SIGN}")

    def ticks(self) -> list[tuple[float, str]]:
        """Each one's share of the axis, and its label."""
        from matplotlib.ticker import MaxNLocator

        for intervals in range(MOST_INTERVALS, 1, -1):
            locator = MaxNLocator(intervals, steps=[1, 2, 5, 10])
            values = np.array(locator.tick_values(*sorted(self.limits)))
            placed = zip(self.share(values).tolist(), map(self.tick_label, values), strict=True)
            ticks = [(share, label) for share, label in placed if 0 <= share <= 1]
            if sum(len(label) for _, label in ticks) <= TICK_LETTERS:
                break
        return ticks


def _in_one_piece(column: Column) -> Column:
    """An angle is cut open where it is emptiest, if it has an empty stretch."""
    name, unit, values, period, _ = column
    known = values[~np.isnan(values)]
    if period is None and len(known) and is_longitude(name, unit):
        period = periodic.plainly_wraps(known) or TURNS.get(unit, 360)
    if period and len(known):
        turned = periodic.into_turn(values, period, periodic.find_cut(known, period))
        if np.ptp(known) - (np.nanmax(turned) - np.nanmin(turned)) > LEAST_SAVING * period:
            return Column(name, unit, turned, period, periodic.find_origin(known, period))
    return Column(name, unit, values)


def _coarse_step(values: np.ndarray) -> float:
    """On a coarse grid, the last row drawn in a cell would hide all the others."""
    levels = np.unique(values[~np.isnan(values)])
    coarse = 1 < len(levels) <= min(COARSE_LEVELS, len(values) / 2)
    return float(np.diff(levels).min()) if coarse else 0.0


def _bulks(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The ends of every finding. A large one's tails are left off, and a small one's strays."""
    own = (labels >= 0) & ~np.isnan(values)
    ordered = values[own][np.lexsort((values[own], labels[own]))]
    sizes = np.unique(labels[own], return_counts=True)[1]
    last, tails = np.cumsum(sizes) - 1, (FINDING_TAIL * sizes).astype(int)
    first = last + 1 - sizes
    low, high = ordered[first + tails], ordered[last - tails]
    reach = FAR * (high - low) * (sizes < SMALL * len(values))
    return np.r_[np.maximum(ordered[first], low - reach), np.minimum(ordered[last], high + reach)]


def _limits(values: np.ndarray, findings: list[np.ndarray]) -> tuple[float, float]:
    """All rows, unless a few far ones would squeeze the rest into a line."""
    if not len(known := values[~np.isnan(values)]):
        return 0.0, 1.0
    least, *field, most = np.quantile(known, (0, FIELD_TAIL, 1 - FIELD_TAIL, 1)).tolist()
    bulk = np.concatenate([field, *findings])
    low, high = float(bulk.min()), float(bulk.max())
    width = high - low or most - least or abs(low) or 1.0
    low = low - CROP_MARGIN * width if low - least > FAR * width else least
    high = high + CROP_MARGIN * width if most - high > FAR * width else most
    margin = MARGIN * max(high - low, width)
    return low - margin, high + margin


def make_axis(
    column: Column, rows: np.ndarray, labellings: Iterable[np.ndarray], seed: int
) -> Axis:
    """Every finding of the `labellings` is in view, as far as the drawn `rows` tell."""
    values = np.where(np.isfinite(column.values), column.values, np.nan).astype(float, copy=False)
    column = _in_one_piece(column._replace(values=values))
    values = column.values
    title = shortened(f"{column.name} [{column.unit}]" if column.unit else column.name)
    if step := _coarse_step(values[rows]):
        values = values + step * np.random.default_rng(seed).uniform(-0.4, 0.4, len(values))
        title += ", jittered"
    bulks = [_bulks(values[rows], labels[rows]) for labels in labellings]
    return Axis(column, title, values, _limits(values, bulks))


def map_axis(name: str, values: np.ndarray) -> Axis:
    """A layout is shown whole."""
    return Axis(Column(name, "", values), name, values, _limits(values, [values]))
