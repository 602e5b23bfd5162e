"""Each row's nearest rows in the whole table, and what they say of the row."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, I32, I64, f32, f64, i64, kernel, sqrt
from starfold_gpu.fitting.neighbours.sample import Wanted
from starfold_gpu.fitting.neighbours.search import find_neighbours
from starfold_gpu.fitting.primitives.arithmetic import key_row, key_value, log
from starfold_gpu.fitting.primitives.scaling import Scaling, fit_scalers, scale, subsets_of

NEIGHBOURS = 15
SMALLEST_GROUP = 10  # rows: fewer that lie far away together are outliers still
FAR_RADII = np.float32(4)
SMALLEST_RATIO = np.float32(1e-12)  # of squared distances, so that a repeated row counts finitely


class Neighbourhoods(NamedTuple):
    scaled: Any  # (1, row, column)
    keys: Any  # (1, row, rank)


def find_neighbourhoods(engine: Engine, table: Any, scaling: Scaling) -> Neighbourhoods:
    rows = table.shape[1]
    whole = subsets_of(engine, table, [np.arange(rows)])
    scaled = scale(engine, whole, fit_scalers(engine, whole, scaling))
    keys = engine.empty((1, rows, NEIGHBOURS), np.int64)
    find_neighbours(engine, [Wanted(scaled, keys)])
    return Neighbourhoods(scaled, keys)


@kernel()
def measure_rows(
    _: int,
    row: int,
    keys: Annotated[I64, "one row rank"],
    inverse_dimensions: Annotated[F32, "row"],
    far: Annotated[I32, "row"],
) -> None:
    """Levina and Bickel's 1 / dimension = mean of ln(r_k / r_j), and a local outlier test.

    A row is far if its 10th neighbour is `FAR_RADII` as far away as the neighbours from there on
    find their own last one.
    """
    last = keys.shape[2] - 1
    radius, logs, radii = key_value(keys[0, row, last]), 0.0, f32(0)
    for rank in range(last):
        if radius > f32(0):
            logs -= 0.5 * log(f64(max(key_value(keys[0, row, rank]) / radius, SMALLEST_RATIO)))
    for rank in range(SMALLEST_GROUP - 1, last + 1):
        radii += sqrt(key_value(keys[0, key_row(keys[0, row, rank]), last]))
    own = sqrt(key_value(keys[0, row, SMALLEST_GROUP - 1])) * f32(last + 2 - SMALLEST_GROUP)
    inverse_dimensions[row] = f32(logs / f64(last))
    far[row] = i64(radii > f32(0) and own > FAR_RADII * radii)


def dimensions_and_outliers(engine: Engine, keys: Any) -> tuple[np.ndarray, np.ndarray]:
    """By row: 1 over the local dimension, and whether it is a far outlier."""
    rows = keys.shape[1]
    inverse_dimensions, far = engine.empty((rows,), np.float32), engine.empty((rows,), np.int32)
    engine.launch(measure_rows, (1, rows), keys, inverse_dimensions, far)
    return engine.download(inverse_dimensions), engine.download(far) > 0


@kernel()
def count_fellows(
    _: int,
    row: int,
    keys: Annotated[I64, "one row rank"],
    labels: Annotated[I32, "row"],
    shares: Annotated[F32, "row"],
) -> None:
    """The share of a row's neighbours that have its label; 0 for noise."""
    fellows = 0
    for rank in range(keys.shape[2]):
        fellows += i64(labels[row] >= 0 and labels[key_row(keys[0, row, rank])] == labels[row])
    shares[row] = f32(fellows) / f32(keys.shape[2])


def neighbour_shares(
    engine: Engine, table: Any, scaling: Scaling, labels: np.ndarray
) -> np.ndarray:
    """How far inside its group each row lies: 1 within, and about a half on a border."""
    keys = find_neighbourhoods(engine, table, scaling).keys
    shares = engine.empty(labels.shape, np.float32)
    engine.launch(count_fellows, (1, len(labels)), keys, engine.upload(labels, np.int32), shares)
    return engine.download(shares)
