"""The effect of every column in every finding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starfold_gpu.results.explaining.comparison import Comparison, compare
from starfold_gpu.results.explaining.dependence import Dependence, find_dependence
from starfold_gpu.results.source import Source
from starfold_gpu.tables.periodic import find_cut, find_origin, into_turn, plainly_wraps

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


def _offsets(found: Comparison, periods: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        offsets = found.median - found.median_outside
        return np.where(periods > 0, (offsets + periods / 2) % periods - periods / 2, offsets)


def _shifts(found: Comparison, offsets: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        scaled = offsets / np.hypot(found.spread, found.spread_outside) * np.sqrt(2)
    return np.where(offsets == 0, 0, scaled)


def _follows(
    dependence: Dependence,
    labels: np.ndarray,
    effect_size: np.ndarray,
    offsets: np.ndarray,
    names: Sequence[str],
) -> np.ndarray:
    """By finding, the fitted column that may account for the effect of a carried one, or "".

    `offsets` are the findings' from the other rows, in the fitted columns.
    """
    count, column = len(effect_size), dependence.column
    named = np.array(ALL_FITTED if column is None else names[column], object)
    if dependence.share > FOLLOWS:
        return np.full(count, named)
    left = compare(dependence.residuals, labels, count)
    gone = (left.effect_size < effect_size / 2) | (left.p_value * count > ALPHA)
    # Over the distance between findings, a slope too slight to see within them gives a shift too.
    reach = np.nan_to_num(np.abs(offsets) * dependence.unseen_slopes)
    slight = np.abs(left.median - left.median_outside) < reach.max(axis=1)
    slight &= left.spread > left.spread_outside / 2
    doubted = np.where(slight, np.array(names, object)[reach.argmax(axis=1)], "")
    return np.where(gone & (column is not None), named, doubted)


def _cut_open(values: np.ndarray, period: float) -> np.ndarray:
    present = values[np.isfinite(values)]
    return (
        into_turn(values, period, find_cut(present, period)) if period and len(present) else values
    )


def _compare_column(
    column: Described, values: np.ndarray, labels: np.ndarray, count: int
) -> tuple[Comparison, float]:
    """With the period, also of a carried angle that was not declared, if it is a patch across zero.

    Such a patch is compared in one piece, in which it has a high side and a low one.
    """
    present = values[np.isfinite(values)]
    undeclared = column.carried and not column.period and len(present)
    period = plainly_wraps(present) if undeclared else None
    if not period or np.ptp(_cut_open(present, period)) > period / 2:
        return compare(values, labels, count, column.period), column.period
    found, origin = compare(_cut_open(values, period), labels, count), find_origin(present, period)
    inside, outside = (into_turn(m, period, origin) for m in (found.median, found.median_outside))
    return found._replace(median=inside, median_outside=outside), period


def _numeric_columns(source: Source, table: np.ndarray) -> Iterator[tuple[Described, np.ndarray]]:
    """With their values for one row of each unit, and angles in the table's own turn."""
    names, reading = source.column_names, source.reading
    for index, values in enumerate((reading.in_own_turn(table) if reading else table).T):
        period = (reading.periods[index] if reading else None) or 0.0
        yield Described(names[index], source.unit_names[index], period, False), values
    for own in source.carried_columns:
        if not own.is_text and own.name not in names:
            values = own.masked[source.kept_rows[source.units.rows]].astype(float).filled(np.nan)
            yield Described(own.name, own.unit, own.period, True), values


def measure_effects(source: Source, labels: np.ndarray, count: int) -> Effects:
    """From one row of each unit, as only those are independent."""
    rows, names = source.units.rows, source.column_names
    table = np.empty((len(rows), 0)) if source.table is None else source.table[rows]
    labels, listed = labels[rows], list(_numeric_columns(source, table))
    columns = [column for column, _ in listed]
    found = [_compare_column(column, values, labels, count) for column, values in listed]
    fields, shape = range(len(Comparison._fields)), (len(columns), count)
    both = Comparison(*(np.reshape([own[i] for own, _ in found], shape).T for i in fields))
    periods = np.array([period for _, period in found], float)
    carried, chance = np.array([own.carried for own in columns], bool), both.p_value

    offsets, follows = _offsets(both, periods), np.full(shape, "", object)
    shared = {own.name: own.shares_with for own in source.carried_columns}
    for index in np.flatnonzero(carried) if count else ():
        name, values = columns[index].name, listed[index][1]
        if shared[name]:
            follows[index] = shared[name]
            continue
        dependence = find_dependence(table, _cut_open(values, periods[index]), labels)
        sizes = both.effect_size[:, index]
        follows[index] = _follows(dependence, labels, sizes, offsets[:, ~carried], names)
    # Bonferroni's bound. A fitted column has no test, as the findings were chosen by it.
    p_values = np.where(carried, np.minimum(chance * count * carried.sum(), 1), np.nan)
    return Effects(
        tuple(columns),
        both.rows,
        both.effect_size,
        _directions(both, np.array([own.period for own in columns], float)),
        _shifts(both, offsets),
        both.median,
        both.spread,
        both.median_outside,
        both.spread_outside,
        beyond_chance=chance * len(columns) <= ALPHA,
        p_value=p_values,
        follows=np.where(p_values <= ALPHA, follows.T, ""),
    )
