"""Products of tall matrices, summed in a fixed order so that every device gives the same bits."""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    F64,
    device_function,
    each_lane,
    f32,
    f64,
    fma,
    kernel,
    load,
    sqrt,
    store,
)

WIDTH = 16  # right-hand matrices have a multiple of this many columns
CHUNK = 256  # rows summed by one thread
DEPENDENT = 1e-10  # share of a column's square norm below which earlier columns explain it


@device_function
def split(item: int, width: int) -> tuple[int, int]:
    row = item // width
    return row, item - row * width


@kernel(lanes=WIDTH)
def multiply_rows(
    entry: int,
    item: int,
    left: Annotated[F32, "entry row inner"],
    right: Annotated[F32, "entry inner column"],
    product: Annotated[F32, "entry row column"],
) -> None:
    """Matrix product: product[row, column] = sum over i of left[row, i] * right[i, column]."""
    row, column = split(item, product.shape[2])
    total = each_lane(f32(0))
    for inner in range(left.shape[2]):
        total = fma(load(right[entry, inner], column), left[entry, row, inner], total)
    store(product[entry, row], column, total)


def multiply(engine: Engine, left: Any, right: Any, out: Any = None) -> Any:
    (count, rows, _), columns = left.shape, right.shape[2]
    product = engine.empty((count, rows, columns), np.float32) if out is None else out
    engine.launch(multiply_rows, (count, rows * columns), left, right, product)
    return product


@kernel(lanes=WIDTH)
def sum_chunks(
    entry: int,
    item: int,
    left: Annotated[F32, "entry row left_column"],
    right: Annotated[F32, "entry row column"],
    sums: Annotated[F64, "entry chunk left_column column"],
) -> None:
    """First pass of a reduction: sums[chunk] = left[rows].T @ right[rows], over `CHUNK` rows."""
    rest, column = split(item, right.shape[2])
    chunk, left_column = split(rest, left.shape[2])
    total = each_lane(0.0)
    for row in range(chunk * CHUNK, min((chunk + 1) * CHUNK, left.shape[1])):
        total = fma(f64(load(right[entry, row], column)), f64(left[entry, row, left_column]), total)
    store(sums[entry, chunk, left_column], column, total)


@kernel(lanes=WIDTH)
def average_chunks(
    entry: int,
    item: int,
    sums: Annotated[F64, "entry chunk left_column column"],
    rows: int,
    means: Annotated[F32, "entry left_column column"],
    precise_means: Annotated[F64, "entry left_column column"],
) -> None:
    """Second pass of that reduction: means = (sum over chunks of sums) / rows."""
    left_column, column = split(item, sums.shape[3])
    total = each_lane(0.0)
    for chunk in range(sums.shape[1]):
        total += load(sums[entry, chunk, left_column], column)
    store(means[entry, left_column], column, f32(total / f64(rows)))
    store(precise_means[entry, left_column], column, total / f64(rows))


def _moments(engine: Engine, left: Any, right: Any) -> tuple[Any, Any]:
    (count, rows, height), width = left.shape, right.shape[2]
    chunks = -(-rows // CHUNK)
    sums = engine.empty((count, chunks, height, width), np.float64)
    engine.launch(sum_chunks, (count, chunks * height * width), left, right, sums)
    means = [engine.empty((count, height, width), dtype) for dtype in (np.float32, np.float64)]
    engine.launch(average_chunks, (count, height * width), sums, rows, *means)
    return means[0], means[1]


def moments(engine: Engine, left: Any, right: Any) -> Any:
    """`left.T @ right / rows`, in float32."""
    return _moments(engine, left, right)[0]


@kernel()
def invert_cholesky(
    entry: int,
    _: int,
    grams: Annotated[F64, "entry column column"],
    bases: Annotated[F64, "entry column column"],
    whiteners: Annotated[F32, "entry column column"],
) -> None:
    """Cholesky QR's whitener: the upper triangular W with W.T @ gram @ W = I.

    It is Gram-Schmidt on the unit vectors, with the Gram matrix as inner product.
    """
    gram, basis, size = grams[entry], bases[entry], grams.shape[1]
    for column in range(size):
        basis[column, column] = 1.0
        residual = gram[column, column]
        for earlier in range(column):
            overlap = 0.0
            for index in range(earlier + 1):
                overlap += basis[earlier, index] * gram[column, index]
            residual -= overlap * overlap
            for index in range(earlier + 1):
                basis[column, index] -= overlap * basis[earlier, index]
        independent = residual > max(DEPENDENT * gram[column, column], 1e-40)
        factor = 1.0 / sqrt(residual) if independent else 0.0
        for index in range(size):
            basis[column, index] *= factor
            whiteners[entry, index, column] = f32(basis[column, index])


def orthonormalise(engine: Engine, matrices: Any, out: Any = None) -> Any:
    """Orthogonal columns with mean square 1, or 0 where dependent. None depends on later ones."""
    grams = _moments(engine, matrices, matrices)[1]
    whiteners = engine.empty(grams.shape, np.float32)
    bases = engine.full(grams.shape, 0, np.float64)
    engine.launch(invert_cholesky, (grams.shape[0], 1), grams, bases, whiteners)
    return multiply(engine, matrices, whiteners, out)
