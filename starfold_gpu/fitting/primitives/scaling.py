"""Column scaling: computed in float64 from a subset's own rows, applied to give float32."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    F64,
    I32,
    Array,
    device_function,
    f32,
    f64,
    i64,
    kernel,
    sqrt,
)

SCALINGS = ("standard", "robust")
ROUNDING = 2 * float(np.finfo(np.float64).eps)
LARGEST_SCALED = 1e15  # so that squared distances stay finite in float32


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


@device_function
def _half_value(subsets: Subsets, subset: int, row: int, column: int) -> float:
    # Adding 0 turns -0 into 0, the one pair that sorts may order either way.
    return 0.5 * subsets.tables[subsets.source[subset], subsets.rows[subset, row], column] + 0.0


@kernel()
def gather_columns(
    subset: int, row: int, subsets: Subsets, columns: Annotated[F64, "subset column row"]
) -> None:
    for column in range(columns.shape[1]):
        columns[subset, column, row] = _half_value(subsets, subset, row, column)


@device_function
def _quantile(ascending: Array, share: float) -> float:
    position = share * f64(ascending.shape[0] - 1)
    below = i64(position)
    above = min(below + 1, ascending.shape[0] - 1)
    return ascending[below] + (position - f64(below)) * (ascending[above] - ascending[below])


@device_function
def _mean_and_deviation(ascending: Array) -> tuple[float, float]:
    """Taken about the median in units of the range: no offset or magnitude loses digits."""
    count = ascending.shape[0]
    origin = ascending[count >> 1]
    unit = max(ascending[count - 1] - ascending[0], 1e-308)
    total, squares = 0.0, 0.0
    for row in range(count):
        deviation = (ascending[row] - origin) / unit
        total += deviation
        squares += deviation * deviation
    mean = total / f64(count)
    return origin + unit * mean, unit * sqrt(max(squares / f64(count) - mean * mean, 0.0))


@kernel()
def measure_columns(
    subset: int,
    column: int,
    ascending: Annotated[F64, "subset column row"],
    robust: int,
    scalers: Scalers,
) -> None:
    values = ascending[subset, column]
    if robust:
        centre, spread = _quantile(values, 0.5), _quantile(values, 0.75) - _quantile(values, 0.25)
    else:
        centre, spread = _mean_and_deviation(values)
    scalers.centre[subset, column] = centre
    scalers.spread[subset, column] = spread if spread > ROUNDING * max(centre, -centre) else 0.0


@kernel()
def scale_rows(
    subset: int,
    row: int,
    subsets: Subsets,
    scalers: Scalers,
    scaled: Annotated[F32, "subset row column"],
) -> None:
    for column in range(scaled.shape[2]):
        centre, spread = scalers.centre[subset, column], scalers.spread[subset, column]
        deviation = _half_value(subsets, subset, row, column) - centre
        if spread == 0.0:
            spread = 0.5
            if max(deviation, -deviation) <= 8.0 * ROUNDING * max(centre, -centre):
                deviation = 0.0  # on a large offset, rounding alone would outweigh real columns
        value = deviation / spread
        scaled[subset, row, column] = f32(max(-LARGEST_SCALED, min(value, LARGEST_SCALED)))


def fit_scalers(engine: Engine, subsets: Subsets, scaling: str) -> Scalers:
    count, rows = subsets.rows.shape
    width = subsets.tables.shape[2]
    columns = engine.empty((count, width, rows), np.float64)
    engine.launch(gather_columns, (count, rows), subsets, columns)
    engine.sort(columns)
    scalers = Scalers(*(engine.empty((count, width), np.float64) for _ in Scalers._fields))
    engine.launch(measure_columns, (count, width), columns, scaling == "robust", scalers)
    return scalers


def scale(engine: Engine, subsets: Subsets, scalers: Scalers) -> Any:
    scaled = engine.empty((*subsets.rows.shape, subsets.tables.shape[2]), np.float32)
    engine.launch(scale_rows, scaled.shape[:2], subsets, scalers, scaled)
    return scaled
