"""The rows nearest to some centres, each in the metric of a covariance of its own."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    F64,
    I32,
    I64,
    LANES,
    Lanes,
    any_lane,
    device_function,
    each_lane,
    f32,
    f64,
    first_lane,
    fma,
    i32,
    i64,
    in_lane,
    kernel,
    lane_numbers,
    load,
    local,
    scratch,
    shared,
    sqrt,
    store,
    unrolled,
    where,
)
from starfold_gpu.fitting.primitives.algebra import invert_cholesky
from starfold_gpu.fitting.primitives.arithmetic import FAR, INFINITY, NO_KEY, make_key
from starfold_gpu.fitting.primitives.heap import heap_insert
from starfold_gpu.fitting.primitives.kdtree import LEAF, coordinate_at
from starfold_gpu.fitting.primitives.wide_tree import (
    BLOCK,
    BLOCK_HEIGHT,
    MOST_PENDING,
    WideTrees,
    next_node,
    put_pending,
)
from starfold_gpu.method.execution.budget import CLUMP_COLUMNS

LEAST_VARIANCE = 1e-14  # float32 resolves no less, and squared distances stay finite
MARGIN = 0.001  # so that rounding never lifts a box's distance above that of a row in it
SORTED_PER_INSERTION = 2  # keys that a sort takes in the time that a walk lists one
MOST_SORTED = 2**22  # keys at once
_TINY = np.float32(1e-30)


class Ellipsoids(NamedTuple):
    tables: Annotated[I32, "ellipsoid"]  # the table of the batch that each lies in
    centres: Annotated[F32, "ellipsoid axis"]
    covariances: Annotated[F64, "ellipsoid axis axis"]


class Metrics(NamedTuple):
    whiteners: Annotated[F32, "ellipsoid axis axis"]  # upper triangular
    scales: Annotated[F32, "ellipsoid axis"]  # 1 over each axis's standard deviation
    couplings: Annotated[F32, "ellipsoid axis axis"]  # correlations, folded into the lower triangle


@kernel()
def bound_metrics(_: int, own: int, ellipsoids: Ellipsoids, metrics: Metrics) -> None:
    """Each axis's scale and the correlations, which bound a Mahalanobis distance from below."""
    covariance, couplings = ellipsoids.covariances[own], metrics.couplings[own]
    for axis in range(covariance.shape[0]):
        metrics.scales[own, axis] = f32((1.0 - MARGIN) / sqrt(covariance[axis, axis]))
        for other in range(covariance.shape[0]):
            product = sqrt(covariance[axis, axis] * covariance[other, other])
            couplings[axis, other] = f32(
                f64(2 * (other < axis)) * covariance[axis, other] / product
            )
        couplings[axis, axis] = f32(1.0 + MARGIN)


@device_function
def _least_distances(
    trees: WideTrees, table: int, first: int, ellipsoids: Ellipsoids, metrics: Metrics, own: int
) -> Lanes:
    """No more than the squared Mahalanobis distance of any point in each lane's box.

    With s the scaled gap from the centre to the box, every point x in it has s.x >= s.s. So by the
    Cauchy-Schwarz inequality that distance is at least (s.s)^2 / s.Rs, for correlations R.
    """
    square, coupled = each_lane(f32(0)), each_lane(_TINY)
    gaps = scratch(CLUMP_COLUMNS, square)
    for axis in unrolled(ellipsoids.centres.shape[1]):
        centre = ellipsoids.centres[own, axis]
        lower = coordinate_at(trees.lower[table], first, axis)
        upper = coordinate_at(trees.upper[table], first, axis)
        gaps[axis] = (max(lower, min(centre, upper)) - centre) * metrics.scales[own, axis]
        row = each_lane(f32(0))
        for other in unrolled(axis + 1):
            row = fma(gaps[other], metrics.couplings[own, axis, other], row)
        square, coupled = fma(gaps[axis], gaps[axis], square), fma(gaps[axis], row, coupled)
    return where(square <= FAR, square / coupled * square, INFINITY)  # a box may be empty


@device_function
def _distances(
    trees: WideTrees, table: int, first: int, ellipsoids: Ellipsoids, metrics: Metrics, own: int
) -> Lanes:
    total, points = each_lane(f32(0)), trees.points[table]
    offsets = scratch(CLUMP_COLUMNS, total)
    for column in unrolled(ellipsoids.centres.shape[1]):
        offsets[column] = coordinate_at(points, first, column) - ellipsoids.centres[own, column]
        whitened = each_lane(f32(0))
        for axis in unrolled(column + 1):
            whitened = fma(offsets[axis], metrics.whiteners[own, axis, column], whitened)
        total = fma(whitened, whitened, total)
    return total


@kernel(lanes=LEAF, packets=True, fixed_axes="axis")
def collect_in_ellipsoids(
    own: int,
    _: int,
    trees: WideTrees,
    ellipsoids: Ellipsoids,
    metrics: Metrics,
    chosen: Annotated[I32, "ellipsoid"],
    heaps: Annotated[I64, "ellipsoid rank"],
) -> None:
    """A packet walks the k-d tree for one ellipsoid, depth first and the nearest child first.

    The lanes are a node's children, or a leaf's points.
    """
    if chosen[own] == 0:
        return
    table = min(i64(ellipsoids.tables[own]), trees.rows.shape[0] - 1)  # a lone tree serves all
    pending, vacant = shared(MOST_PENDING, i32(0)), local(1, heaps.shape[1])
    radius, node, level = f32(FAR), 0, 0
    while level >= 0:
        if node < trees.leaves:
            for first in range(node * BLOCK, (node + 1) * BLOCK, LANES):
                bounds = _least_distances(trees, table, first, ellipsoids, metrics, own)
                put_pending(pending, trees, level, first, bounds)
            node, level = next_node(pending, node, level, radius)
        if node >= trees.leaves:  # no `else`, so that a warp's two packets meet at their leaves
            start = (node - trees.leaves) * LEAF
            for place in range(start, start + LEAF, LANES):
                distances = _distances(trees, table, place, ellipsoids, metrics, own)
                near = (distances <= radius) & (lane_numbers() < i32(trees.size - place))
                while any_lane(near):
                    member = first_lane(near)
                    near = near & (lane_numbers() != i32(member))
                    key = make_key(in_lane(distances, member), trees.rows[table, place + member])
                    radius = heap_insert(heaps[own], key, vacant, 0)
            node, level = next_node(pending, node >> BLOCK_HEIGHT, level - 1, radius)


@kernel(lanes=LEAF)
def key_every_row(
    index: int,
    first: int,
    trees: WideTrees,
    ellipsoids: Ellipsoids,
    metrics: Metrics,
    start: int,
    keys: Annotated[I64, "index place"],
) -> None:
    """Brute force: the key of every row in its table, for the ellipsoid `start + index`."""
    table = min(i64(ellipsoids.tables[start + index]), trees.rows.shape[0] - 1)
    distances = _distances(trees, table, first, ellipsoids, metrics, start + index)
    is_real = (distances <= FAR) & (lane_numbers() < i32(trees.size - first))
    found = make_key(distances, load(trees.rows[table], first))
    store(keys[index], first, where(is_real, found, i64(NO_KEY)))


@kernel()
def keep_nearest(
    index: int,
    rank: int,
    ascending: Annotated[I64, "index place"],
    start: int,
    chosen: Annotated[I32, "ellipsoid"],
    keys: Annotated[I64, "ellipsoid rank"],
) -> None:
    """Copy the least of those keys, for each chosen ellipsoid."""
    if chosen[start + index] != 0:
        keys[start + index, rank] = ascending[index, rank]


def find_metrics(engine: Engine, ellipsoids: Ellipsoids) -> Metrics:
    shape = count, axes, _ = ellipsoids.covariances.shape
    metrics = Metrics(*(engine.empty(own, np.float32) for own in (shape, (count, axes), shape)))
    bases = engine.full(shape, 0, np.float64)
    engine.launch(invert_cholesky, (count, 1), ellipsoids.covariances, bases, metrics.whiteners)
    engine.launch(bound_metrics, (1, count), ellipsoids, metrics)
    return metrics


def nearest_rows(
    engine: Engine,
    trees: WideTrees,
    ellipsoids: Ellipsoids,
    metrics: Metrics,
    most: int,
    chosen: Any = None,
) -> Any:
    """Ascending keys (ellipsoid, rank) of squared Mahalanobis distance and row.

    An ellipsoid with a 0 in `chosen` is passed over. A walk inserts its keys one by one, so a list
    that is long, or one of too few to fill the device, comes from a sort of all the rows instead.
    """
    count = ellipsoids.tables.shape[0]
    chosen = engine.full((count,), 1, np.int32) if chosen is None else chosen
    keys = engine.full((count, min(most, trees.size)), NO_KEY, np.int64)
    length, places = keys.shape[1], trees.rows.shape[1]
    if count * places > SORTED_PER_INSERTION * length * max(count, engine.walks_at_once):
        grid = count, engine.packet_size(collect_in_ellipsoids)
        engine.launch(collect_in_ellipsoids, grid, trees, ellipsoids, metrics, chosen, keys)
        engine.sort(keys)
        return keys
    at_once = max(1, MOST_SORTED // places)
    for start in range(0, count, at_once):
        every = engine.empty((min(at_once, count - start), places), np.int64)
        engine.launch(key_every_row, every.shape, trees, ellipsoids, metrics, start, every)
        engine.sort(every)
        engine.launch(keep_nearest, (every.shape[0], length), every, start, chosen, keys)
    return keys


def rows_of(keys: np.ndarray) -> np.ndarray:
    return keys & 0xFFFFFFFF


def distances_of(keys: np.ndarray) -> np.ndarray:
    """Squared."""
    return (keys >> 32).astype(np.int32).view(np.float32).astype(np.float64)
