"""A rotation that turns a table's principal axes into its first columns.

It keeps every distance, but for rounding. A k-d tree's boxes then fit correlated columns closely,
and the first few terms of a distance are enough to rule most points out.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I64,
    Array,
    atomic_add,
    device_function,
    f32,
    f64,
    fma,
    i64,
    kernel,
    sqrt,
)
from starfold_gpu.fitting.primitives.algebra import WIDTH
from starfold_gpu.fitting.primitives.principal_axes import (
    evenly_spaced,
    principal_directions,
    without_outliers,
)

FROM_ROWS, FROM_COLUMNS = 20_000, 9  # a smaller search is over too soon to gain from it
SAMPLE = 2048  # rows that give the axes
# A rotation spreads one value's rounding over its whole row, which at this size is about 1e-4.
LARGEST_VALUE = np.float32(1000)


class Rotations(NamedTuple):
    """Products of Householder reflections, x -> x - (v.x) v, where |v|^2 is 2 or 0."""

    normals: Annotated[F32, "entry reflection axis"]
    far_rows: Annotated[I64, "entry"]  # with a value beyond the largest: then nothing is rotated


def is_worth_rotating(rows: int, columns: int) -> bool:
    return rows >= FROM_ROWS and columns >= FROM_COLUMNS


@device_function
def _reflect(point: Array, normals: Array, count: int) -> None:
    """In place, in the first `count` normals. Normal j is 0 before axis j."""
    for reflection in range(count):
        normal, along = normals[reflection], f32(0)
        for axis in range(reflection, point.shape[0]):
            along = fma(normal[axis], point[axis], along)
        for axis in range(reflection, point.shape[0]):
            point[axis] = fma(f32(-1) * along, normal[axis], point[axis])


@kernel()
def find_normals(
    entry: int, _: int, directions: Annotated[F32, "entry axis direction"], rotations: Rotations
) -> None:
    """Householder's QR: reflection j takes what is left of principal direction j onto axis j."""
    normals = rotations.normals[entry]
    for own in range(normals.shape[0]):
        normal, squares = normals[own], 0.0
        for axis in range(normal.shape[0]):
            normal[axis] = directions[entry, axis, own + 1]
        _reflect(normal, normals, own)
        for axis in range(own, normal.shape[0]):
            squares += f64(normal[axis]) * f64(normal[axis])
        length = sqrt(squares) if normal[own] >= f32(0) else -sqrt(squares)
        head = f64(normal[own]) + length
        factor = 1.0 / sqrt(length * head) if squares > 0.0 else 0.0
        for axis in range(own + 1, normal.shape[0]):
            normal[axis] = f32(f64(normal[axis]) * factor)
        normal[own] = f32(head * factor)


@kernel()
def count_far_rows(
    entry: int, row: int, points: Annotated[F32, "entry row axis"], rotations: Rotations
) -> None:
    """far_rows = #{rows with a value beyond `LARGEST_VALUE`}."""
    largest = f32(0)
    for axis in range(points.shape[2]):
        largest = max(largest, max(points[entry, row, axis], f32(-1) * points[entry, row, axis]))
    if largest > LARGEST_VALUE:
        atomic_add(rotations.far_rows, entry, i64(1))


@kernel()
def rotate_rows(
    entry: int,
    row: int,
    points: Annotated[F32, "entry row axis"],
    rotations: Rotations,
    rotated: Annotated[F32, "entry row axis"],
) -> None:
    """rotated[row] = points[row] after each reflection in turn."""
    for axis in range(points.shape[2]):
        rotated[entry, row, axis] = points[entry, row, axis]
    if rotations.far_rows[entry] == 0:
        _reflect(rotated[entry, row], rotations.normals[entry], rotations.normals.shape[1])


def rotate(engine: Engine, tables: Sequence[Any]) -> list[Any]:
    """Each of `tables` (entry, row, axis), turned to the principal axes of the first."""
    count, _, columns = tables[0].shape
    sample = without_outliers(engine, evenly_spaced(engine, tables[0], SAMPLE))
    directions = principal_directions(engine, sample, WIDTH)
    normals = engine.empty((count, min(WIDTH - 1, columns), columns), np.float32)
    rotations = Rotations(normals, engine.full((count,), 0, np.int64))
    engine.launch(find_normals, (count, 1), directions, rotations)
    engine.launch(count_far_rows, tables[0].shape[:2], tables[0], rotations)
    rotated = [engine.empty(points.shape, np.float32) for points in tables]
    for points, target in zip(tables, rotated, strict=True):
        engine.launch(rotate_rows, points.shape[:2], points, rotations, target)
    return rotated
