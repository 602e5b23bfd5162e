"""The effect of every column in every finding."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starfold_gpu.results.explaining.comparison import Comparison, compare
from starfold_gpu.results.explaining.dependence import find_dependence
from starfold_gpu.results.source import Source
from starfold_gpu.tables.periodic import find_cut, into_turn

ALPHA = 0.05
IN_THE_MIDST = 0.25  # of an effect, on its lesser side
FOLLOWS = 0.25  # of a column's variance: a correlation of 0.5
ALL_FITTED = "the fitted columns"


class Described(NamedTuple):
    name: str
    unit: str
    period: float
    carried: bool


@dataclass(frozen=True, repr=False)
class Effects:
    """Arrays of findings by `columns`, the fitted ones first. `Result.explain` describes each."""

    columns: tuple[Described, ...]
    rows: np.ndarray
    effect_size: np.ndarray
    direction: np.ndarray
    shift: np.ndarray
    median: np.ndarray
    spread: np.ndarray
    median_outside: np.ndarray
    spread_outside: np.ndarray
    beyond_chance: np.ndarray  # whether a random set of as many rows would seldom show it
    p_value: np.ndarray
    follows: np.ndarray

    def ranking(self, finding: int) -> np.ndarray:
        """The shift decides among columns that each set it wholly apart."""
        return np.lexsort((-np.abs(self.shift[finding]), -self.effect_size[finding].round(12)))


def _directions(found: Comparison, periods: np.ndarray) -> np.ndarray:
    midst = np.minimum(found.above, found.below) > IN_THE_MIDST * found.effect_size
    rules = {
        "": ~(found.effect_size > 0),
        "wide": (midst | (periods > 0)) & (found.spread > found.spread_outside),
        "near": np.broadcast_to(periods > 0, midst.shape),
        "tight": midst,
        "high": found.above > found.below,
    }
    return np.select(list(rules.values()), list(rules), "low")


def _shifts(found: Comparison, periods: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        offsets = found.median - found.median_outside
        offsets = np.where(periods > 0, (offsets + periods / 2) % periods - periods / 2, offsets)
        scaled = offsets / np.hypot(found.spread, found.spread_outside) * np.sqrt(2)
    return np.where(offsets == 0, 0, scaled)


def _follows(
    source: Source, table: np.ndarray, values: np.ndarray, labels: np.ndarray, found: Comparison
) -> np.ndarray:
    """By finding, the fitted column that may account for the effect of a carried one, or ""."""
    column, share, residuals = find_dependence(table, values, labels)
    explained = np.full(count := len(found.rows), share > FOLLOWS)
    if residuals is not None and share <= FOLLOWS:
        left = compare(residuals, labels, count)
        explained = (left.effect_size < found.effect_size / 2) | (left.p_value * count > ALPHA)
    name = ALL_FITTED if column is None else source.column_names[column]
    return np.where(explained, np.array(name, object), "")


def _cut_open(values: np.ndarray, period: float) -> np.ndarray:
    present = values[np.isfinite(values)]
    return (
        into_turn(values, period, find_cut(present, period)) if period and len(present) else values
    )


def measure_effects(source: Source, labels: np.ndarray, count: int) -> Effects:
    """From one row of each unit, as only those are independent."""
    rows, reading = source.units.rows, source.reading
    labels, names = labels[rows], source.column_names
    columns, found, follows = list[Described](), list[Comparison](), list[np.ndarray]()
    table = np.empty((len(rows), 0)) if source.table is None else source.table[rows]
    for index, values in enumerate((reading.in_own_turn(table) if reading else table).T):
        period = (reading.periods[index] if reading else None) or 0.0
        columns.append(Described(names[index], source.unit_names[index], period, False))
        found.append(compare(values, labels, count, period))
        follows.append(np.full(count, "", object))
    for own in source.carried_columns:
        if own.is_text or own.name in names:
            continue
        values = own.masked[source.kept_rows[rows]].astype(np.float64).filled(np.nan)
        columns.append(Described(own.name, own.unit, own.period, True))
        found.append(compare(values, labels, count, own.period))
        follows.append(
            np.full(count, own.shares_with, object)
            if own.shares_with or not count
            else _follows(source, table, _cut_open(values, own.period), labels, found[-1])
        )
    shape = len(columns), count
    fields = range(len(Comparison._fields))
    both = Comparison(*(np.reshape([own[i] for own in found], shape).T for i in fields))
    periods = np.array([own.period for own in columns], float)
    carried, chance = np.array([own.carried for own in columns], bool), both.p_value
    return Effects(
        tuple(columns),
        both.rows,
        both.effect_size,
        _directions(both, periods),
        _shifts(both, periods),
        both.median,
        both.spread,
        both.median_outside,
        both.spread_outside,
        beyond_chance=chance * len(columns) <= ALPHA,
        # Bonferroni's bound. A fitted column has no test, as the findings were chosen by it.
        p_value=np.where(carried, np.minimum(chance * count * carried.sum(), 1), np.nan),
        follows=np.reshape(follows, shape).T,
    )
