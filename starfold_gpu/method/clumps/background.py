"""The table as the search sees it, and the smooth field that its copies describe."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, F64, I64, f32, f64, kernel
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.primitives.arithmetic import key_value, log
from starfold_gpu.fitting.primitives.kdtree import LEAF, LEAF_BITS, Trees, build_trees
from starfold_gpu.fitting.primitives.wide_tree import WideTrees, widen
from starfold_gpu.method.nulls.copies import SINGLE_PEAKED, Copier

NEIGHBOURS = 10  # from which a row's spacing is read
COPIES = 3  # that make up the background
FARTHEST = 1e6  # in interquartile ranges; a wilder value is moved in
TINY = 1e-30


class Scaled(NamedTuple):
    """`points` is about `(matrix[:, columns] - origins) / units`."""

    points: np.ndarray
    columns: np.ndarray
    origins: np.ndarray
    units: np.ndarray


def varying_columns(matrix: np.ndarray) -> np.ndarray:
    return np.flatnonzero(matrix.max(axis=0) > matrix.min(axis=0))


def _cells(values: np.ndarray) -> np.ndarray:
    """For a value that ties with another, the gap to the nearest that does not; or else 0."""
    levels, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    gaps = np.pad(np.diff(levels), 1, "edge")
    return (np.minimum(gaps[:-1], gaps[1:]) * (counts > 1))[places]


def _scale_column(values: np.ndarray, dither: np.ndarray) -> tuple[np.ndarray, float, float]:
    halves = values / 2  # so that no difference overflows
    origin = np.quantile(halves, 0.5, method="lower")
    offsets = halves - origin + _cells(halves) * dither
    least, low, high, most = np.quantile(offsets, [0.01, 0.25, 0.75, 0.99])
    unit = max(high - low, most / 50 - least / 50)  # most of a column may be one value
    with np.errstate(over="ignore"):
        return np.clip(offsets / unit, -FARTHEST, FARTHEST), 2 * origin, 2 * unit


def scale_table(engine: Engine, matrix: np.ndarray, seed: int) -> Scaled:
    """Scale by the quartiles, and spread rounded values over their cells, so that none tie."""
    columns, random = varying_columns(matrix), np.random.default_rng(seed)
    dithers = (random.uniform(-0.5, 0.5, len(matrix)) for _ in columns)
    scaled = engine.map_on_host(_scale_column, (matrix[:, own] for own in columns), dithers)
    points, origins, units = zip(*scaled, strict=True)
    return Scaled(np.column_stack(points), columns, np.array(origins), np.array(units))


class Spacings(NamedTuple):
    """How each row's neighbours lie."""

    widths: Annotated[F32, "table row"]  # the logarithm of their distances' root sum square
    flatness: Annotated[F32, "table row"]  # one over their dimension (Levina and Bickel 2004)


class Indexed(NamedTuple):
    """Tables of one size, with their trees and each row's neighbours."""

    points: Any
    trees: Trees
    wide_trees: WideTrees
    neighbours: Any
    spacings: Spacings


@kernel()
def measure_spacings(
    table: int, row: int, neighbours: Annotated[I64, "table row rank"], spacings: Spacings
) -> None:
    """A row's `Spacings`, from the squared distances to its nearest neighbours."""
    keys, total, product = neighbours[table, row], TINY, 1.0
    farthest = f64(key_value(keys[NEIGHBOURS - 1])) + TINY
    for rank in range(NEIGHBOURS):
        total += f64(key_value(keys[rank]))
        product *= f64(key_value(keys[rank])) / farthest
    spacings.widths[table, row] = f32(0.5 * log(total))
    spacings.flatness[table, row] = f32(-0.5 * log(product + TINY) / f64(NEIGHBOURS - 1))


@kernel()
def renumber_rows(
    table: int, place: int, trees: Trees, points: Annotated[F32, "table row axis"]
) -> None:
    """Put a table's rows in its tree's order, so that row i is at place i."""
    row = min(place, trees.size - 1)
    trees.rows[table, place] = row
    if place == row:
        for axis in range(points.shape[2]):
            points[table, row, axis] = trees.points[table, row >> LEAF_BITS, axis, row & (LEAF - 1)]


def index_tables(engine: Engine, points: Any, *, reorder: bool = False) -> Indexed:
    """`reorder` moves near rows together in `points`, for the cache. A copy's can go anywhere."""
    grid, trees = points.shape[:2], build_trees(engine, points)
    if reorder:
        engine.launch(renumber_rows, (grid[0], trees.rows.shape[1]), trees, points)
    neighbours = engine.empty((*grid, NEIGHBOURS), np.int64)
    find_nearest(engine, trees, points, neighbours, own=True)
    spacings = Spacings(engine.empty(grid, np.float32), engine.empty(grid, np.float32))
    engine.launch(measure_spacings, grid, neighbours, spacings)
    return Indexed(points, trees, widen(engine, trees), neighbours, spacings)


@kernel()
def stack_copy(
    _: int,
    row: int,
    copy: Annotated[F64, "one row axis"],
    table: int,
    stack: Annotated[F32, "table row axis"],
) -> None:
    """Round a copy to float32, as one table of a batch."""
    for axis in range(stack.shape[2]):
        stack[table, row, axis] = f32(copy[0, row, axis])


class Background:
    """`COPIES` single-peaked copies in one tree, against which every table is searched."""

    def __init__(self, engine: Engine, points: np.ndarray, seeds: list[int]) -> None:
        self._engine, self._shape, self.seeds = engine, points.shape, seeds
        self._copier = Copier(engine, points, None, SINGLE_PEAKED)
        copies = self.draw(seeds).reshape(1, -1, points.shape[1])
        pooled = index_tables(engine, copies, reorder=True)
        by_place = engine.download(pooled.spacings.widths)[0, engine.download(pooled.trees.rows)[0]]
        by_leaf = by_place.reshape(-1, LEAF).mean(axis=1, dtype=np.float64)
        self.trees, self.wide_trees = pooled.trees, pooled.wide_trees
        # The width of a row's neighbours in each leaf's box, were there only one copy.
        self.widths = engine.upload(by_leaf + np.log(len(seeds)) / points.shape[1], np.float32)

    def draw(self, seeds: list[int]) -> Any:
        """Further copies, as float32 (table, row, axis)."""
        stack = self._engine.empty((len(seeds), *self._shape), np.float32)
        for table, seed in enumerate(seeds):
            grid = 1, self._shape[0]
            self._engine.launch(stack_copy, grid, self._copier.draw(seed), table, stack)
        return stack
