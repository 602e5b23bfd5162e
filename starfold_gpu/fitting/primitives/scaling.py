"""Column scaling: computed in float64 from a subset's own rows, applied to give float32."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    F64,
    I32,
    LANES,
    Array,
    device_function,
    f32,
    f64,
    i32,
    i64,
    in_lane,
    kernel,
    lane_numbers,
    sqrt,
    unrolled,
    where,
)
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import gather

SCALINGS = ("auto", "standard", "robust", "peaks", "none")
_STANDARD, _ROBUST, _PEAKS, _NONE = map(SCALINGS.index, ("standard", "robust", "peaks", "none"))
TAIL_ROWS = 4  # at each end of a column, or 1% of its rows if that is more
FAR_WIDTHS = 5.0  # beyond the rows between the tails, in widths of their range
INFLATION = 2.0  # of the standard deviation, from which far rows count as setting the scale
PEAK_BINS, BIN_ROWS = 64, 16  # at most so many bins of equal counts, of at least so many rows
GAP_WIDTHS = 12.0  # chance makes the widest such bin of one peak about 4 times the narrowest
ROUNDING = 2 * float(np.finfo(np.float64).eps)
LARGEST_SCALED = 1e15  # so that squared distances stay finite in float32


class Weighted(NamedTuple):
    """One of `SCALINGS`, after which each column is multiplied by its weight."""

    name: str
    weights: tuple[float, ...]


Scaling = str | Weighted


class Subsets(NamedTuple):
    """Equally many rows from each of some tables."""

    tables: Annotated[F64, "table table_row column"]
    source: Annotated[I32, "subset"]
    rows: Annotated[I32, "subset row"]

    def part(self, span: slice) -> "Subsets":
        return Subsets(self.tables, self.source[span], self.rows[span])


def subsets_of(engine: Engine, tables: Any, rows: Any) -> Subsets:
    """Each list of `rows` from the one table, or from a table of its own if there are as many."""
    sources = np.arange(len(rows)) % tables.shape[0]
    return Subsets(tables, engine.upload(sources, np.int32), engine.upload(rows, np.int32))


class Scalers(NamedTuple):
    """In units of half a value, so that no difference overflows. A spread of 0 marks none."""

    centre: Annotated[F64, "subset column"]
    spread: Annotated[F64, "subset column"]
    ignored: Annotated[I32, "subset column"]  # far rows that had no part in those two


@device_function
def _half_value(subsets: Subsets, subset: int, row: int, column: int) -> float:
    # Adding 0 turns -0 into 0, the one pair that sorts may order either way.
    return 0.5 * subsets.tables[subsets.source[subset], subsets.rows[subset, row], column] + 0.0


@kernel()
def gather_columns(
    subset: int, row: int, subsets: Subsets, columns: Annotated[F64, "subset column row"]
) -> None:
    """Transpose, for the sort: columns[column, row] = x[row, column] / 2."""
    for column in range(columns.shape[1]):
        columns[subset, column, row] = _half_value(subsets, subset, row, column)


@device_function
def _quantile(ascending: Array, share: float) -> float:
    position = share * f64(ascending.shape[0] - 1)
    below = i64(position)
    above = min(below + 1, ascending.shape[0] - 1)
    return ascending[below] + (position - f64(below)) * (ascending[above] - ascending[below])


@device_function
def _mean_and_deviation(ascending: Array, first: int, end: int) -> tuple[float, float]:
    """Of `ascending[first:end]`, about its median in units of its range, which loses no digits."""
    count = end - first
    origin = ascending[first + (count >> 1)]
    unit = max(ascending[end - 1] - ascending[first], 1e-308)
    total, squares = 0.0, 0.0
    # The sums must be in order, but the lanes can read ahead, and divide, together.
    coming = gather(ascending, min(lane_numbers() + first, end - 1))
    for row in range(first, end, LANES):
        deviations = (coming - origin) / unit
        coming = gather(ascending, min(lane_numbers() + row + LANES, end - 1))
        deviations = where(lane_numbers() < i32(end - row), deviations, 0.0)
        for lane in unrolled(LANES):
            deviation = in_lane(deviations, lane)
            total += deviation
            squares += deviation * deviation
    mean = total / f64(count)
    return origin + unit * mean, unit * sqrt(max(squares / f64(count) - mean * mean, 0.0))


@device_function
def _within_fences(ascending: Array) -> tuple[int, int]:
    """The span of the values that are not far: Tukey's fences, about all but the two tails."""
    first, end = 0, ascending.shape[0]
    tail = min(max(TAIL_ROWS, end // 100), end // 10)
    low, high = ascending[tail], ascending[end - 1 - tail]
    if high > low:  # a column that is constant but for its tails has no other scale
        while (low - ascending[first]) / FAR_WIDTHS > high - low:
            first += 1
        while (ascending[end - 1] - high) / FAR_WIDTHS > high - low:
            end -= 1
    return first, end


@device_function
def _narrowest_bin(ascending: Array, first: int, end: int, step: int) -> float:
    """The least width of `step` rows in `ascending[first:end]`, or 0 if it has too few."""
    narrowest, start = 0.0, first
    while start + step < end:
        width = ascending[start + step] - ascending[start]
        narrowest = width if start == first else min(narrowest, width)
        start += step
    return narrowest


@device_function
def _deviation_within_peaks(ascending: Array, first: int, end: int, unit: float) -> float:
    """The pooled standard deviation of the column's separate peaks, in that unit.

    Two peaks are separate if a bin between them is `GAP_WIDTHS` as wide as the narrowest of each.
    """
    step = max(BIN_ROWS, (end - first) // PEAK_BINS)
    squares, peak, start = 0.0, first, first + step
    while start + 2 * step < end:
        left = _narrowest_bin(ascending, peak, start + 1, step)
        right = _narrowest_bin(ascending, start + step, end, step)
        width = ascending[start + step] - ascending[start]
        if min(left, right) > 0.0 and width / GAP_WIDTHS > max(left, right):
            split = start + 1
            for row in range(start + 2, start + step + 1):
                if ascending[row] - ascending[row - 1] > ascending[split] - ascending[split - 1]:
                    split = row
            _, deviation = _mean_and_deviation(ascending, peak, split)
            squares += f64(split - peak) * (deviation / unit) * (deviation / unit)
            peak = split
        start += step
    _, deviation = _mean_and_deviation(ascending, peak, end)
    squares += f64(end - peak) * (deviation / unit) * (deviation / unit)
    return sqrt(squares / f64(end - first))


@kernel(lanes=32, packets=True)
def measure_columns(
    entry: int,
    _: int,
    ascending: Annotated[F64, "subset column row"],
    scaling: int,
    scalers: Scalers,
) -> None:
    """A column's centre and spread, by `SCALINGS[scaling]`.

    "standard" takes the mean and the standard deviation, and "robust" the median and the
    interquartile range. "auto" is "standard" without the far rows, if they inflate the deviation.
    "peaks" is "auto" within the column's separate peaks, if the gaps inflate the deviation.
    """
    subset, column = split(entry, ascending.shape[1])
    values, rows, ignored = ascending[subset, column], ascending.shape[2], 0
    if scaling == _ROBUST:
        centre, spread = _quantile(values, 0.5), _quantile(values, 0.75) - _quantile(values, 0.25)
    else:
        centre, spread = _mean_and_deviation(values, 0, rows)
    first, end = _within_fences(values)
    if scaling != _STANDARD and scaling != _ROBUST and end - first < rows:
        inner_centre, inner_spread = _mean_and_deviation(values, first, end)
        if spread / INFLATION > inner_spread:
            centre, spread, ignored = inner_centre, inner_spread, rows - (end - first)
    if scaling == _PEAKS and spread > 0.0:
        share = _deviation_within_peaks(values, first, end, spread)
        if share < 1.0 / INFLATION:
            spread *= share
    scalers.ignored[subset, column] = ignored
    scalers.centre[subset, column] = centre
    scalers.spread[subset, column] = spread if spread > ROUNDING * max(centre, -centre) else 0.0


@kernel()
def weigh_columns(
    subset: int, _: int, weights: Annotated[F64, "column"], scaling: int, scalers: Scalers
) -> None:
    """Divide each spread by its column's weight. With "none", all columns share one spread.

    Only the columns' ratios count. The widest is left with a spread of 1, as the start of a layout
    and float32 both need.
    """
    spreads, widest = scalers.spread[subset], 0.0
    for column in range(weights.shape[0]):
        if spreads[column] > 0.0:
            widest = max(widest, weights[column] * (spreads[column] if scaling == _NONE else 1.0))
    for column in range(weights.shape[0]):
        if spreads[column] > 0.0:
            spreads[column] = (
                widest / weights[column] * (1.0 if scaling == _NONE else spreads[column])
            )
        if scaling == _NONE:
            scalers.ignored[subset, column] = 0


@kernel()
def scale_rows(
    subset: int,
    row: int,
    subsets: Subsets,
    scalers: Scalers,
    scaled: Annotated[F32, "subset row column"],
) -> None:
    """scaled = (x - centre) / spread. A column with no spread is only centred."""
    for column in range(scaled.shape[2]):
        centre, spread = scalers.centre[subset, column], scalers.spread[subset, column]
        deviation = _half_value(subsets, subset, row, column) - centre
        if spread == 0.0:
            spread = 0.5
            if max(deviation, -deviation) <= 8.0 * ROUNDING * max(centre, -centre):
                deviation = 0.0  # on a large offset, rounding alone would outweigh real columns
        value = deviation / spread
        scaled[subset, row, column] = f32(max(-LARGEST_SCALED, min(value, LARGEST_SCALED)))


def fit_scalers(engine: Engine, subsets: Subsets, scaling: Scaling) -> Scalers:
    count, rows = subsets.rows.shape
    width = subsets.tables.shape[2]
    columns = engine.empty((count, width, rows), np.float64)
    engine.launch(gather_columns, (count, rows), subsets, columns)
    engine.sort(columns)
    scalers = Scalers(*(engine.empty((count, width), kind) for kind in ("f8", "f8", "i4")))
    name, weights = Weighted(scaling, (1.0,) * width) if isinstance(scaling, str) else scaling
    kind = SCALINGS.index(name)
    grid = count * width, engine.packet_size(measure_columns)
    engine.launch(measure_columns, grid, columns, kind, scalers)
    if isinstance(scaling, Weighted) or kind == _NONE:
        relative = np.divide(weights, max(weights))
        engine.launch(weigh_columns, (count, 1), engine.upload(relative, np.float64), kind, scalers)
    return scalers


def scale(engine: Engine, subsets: Subsets, scalers: Scalers) -> Any:
    scaled = engine.empty((*subsets.rows.shape, subsets.tables.shape[2]), np.float32)
    engine.launch(scale_rows, scaled.shape[:2], subsets, scalers, scaled)
    return scaled


def whole_scalers(engine: Engine, table: Any, scaling: Scaling) -> Any:
    """`Scalers` on the host, for all the rows of a table (1, row, column)."""
    whole = subsets_of(engine, table, [np.arange(table.shape[1])])
    return Scalers(*(engine.download(part)[0] for part in fit_scalers(engine, whole, scaling)))


def count_far_rows(engine: Engine, table: Any, scaling: Scaling) -> dict[int, int]:
    """For each column whose scale ignores far rows in a fit of the whole table, how many."""
    ignored = whole_scalers(engine, table, scaling).ignored
    return {column: count for column, count in enumerate(ignored.tolist()) if count}
