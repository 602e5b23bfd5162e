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
    first_lane,
    fma,
    i32,
    i64,
    in_lane,
    kernel,
    lane_numbers,
    load,
    local,
    sqrt,
    store,
    unrolled,
    where,
)
from starfold_gpu.fitting.primitives.algebra import invert_cholesky
from starfold_gpu.fitting.primitives.arithmetic import FAR, NO_KEY, make_key
from starfold_gpu.fitting.primitives.heap import heap_insert
from starfold_gpu.fitting.primitives.kdtree import LEAF, Trees, coordinate_at
from starfold_gpu.fitting.primitives.lone_walk import first_wanted, move_on, node_to_test

LEAST_VARIANCE = 1e-14  # float32 resolves no less, and squared distances stay finite
MARGIN = 0.999  # so that rounding never lifts a box's distance above that of a row in it
SORTED_PER_INSERTION = 2  # keys that a sort takes in the time that a walk lists one
MOST_SORTED = 2**22  # keys at once


class Ellipsoids(NamedTuple):
    tables: Annotated[I32, "ellipsoid"]  # the table of the batch that each lies in
    centres: Annotated[F32, "ellipsoid axis"]
    covariances: Annotated[F64, "ellipsoid axis axis"]


class Metrics(NamedTuple):
    whiteners: Annotated[F32, "ellipsoid axis axis"]  # upper triangular
    precisions: Annotated[F32, "ellipsoid axis"]  # of each axis alone
    slack: Annotated[F32, "ellipsoid"]  # at most 1 over the correlations' largest eigenvalue


@kernel()
def bound_metrics(_: int, own: int, ellipsoids: Ellipsoids, metrics: Metrics) -> None:
    """Each axis's precision and the slack, which bound a Mahalanobis distance from below."""
    covariance, largest = ellipsoids.covariances[own], 1.0
    for axis in range(covariance.shape[0]):
        total = 0.0  # Gershgorin's bound
        for other in range(covariance.shape[0]):
            size = max(covariance[axis, other], -covariance[axis, other])
            total += size / sqrt(covariance[axis, axis] * covariance[other, other])
        largest = max(largest, total)
        metrics.precisions[own, axis] = f32(MARGIN / covariance[axis, axis])
    metrics.slack[own] = f32(1.0 / largest)


@device_function
def _least_distance(
    trees: Trees, table: int, node: int, ellipsoids: Ellipsoids, metrics: Metrics, own: int
) -> float:
    """No more than the squared Mahalanobis distance of any point in a node's box."""
    total, largest = f32(0), f32(0)
    for axis in unrolled(ellipsoids.centres.shape[1]):
        centre = ellipsoids.centres[own, axis]
        inside = max(trees.lower[table, node, axis], min(centre, trees.upper[table, node, axis]))
        term = (centre - inside) * (centre - inside) * metrics.precisions[own, axis]
        total, largest = total + term, max(largest, term)
    return max(largest, total * metrics.slack[own])


@device_function
def _home(trees: Trees, table: int, ellipsoids: Ellipsoids, metrics: Metrics, own: int) -> int:
    node = 1
    while node < trees.leaves:
        left = _least_distance(trees, table, 2 * node, ellipsoids, metrics, own)
        right = _least_distance(trees, table, 2 * node + 1, ellipsoids, metrics, own)
        node = 2 * node + i64(right < left)
    return node - trees.leaves


@device_function
def _distances(
    trees: Trees, table: int, first: int, ellipsoids: Ellipsoids, metrics: Metrics, own: int
) -> Lanes:
    total, points = each_lane(f32(0)), trees.points[table]
    for column in unrolled(ellipsoids.centres.shape[1]):
        whitened = each_lane(f32(0))
        for axis in unrolled(column + 1):
            offset = coordinate_at(points, first, axis) - ellipsoids.centres[own, axis]
            whitened = fma(offset, metrics.whiteners[own, axis, column], whitened)
        total = fma(whitened, whitened, total)
    return total


@kernel(lanes=LEAF, packets=True, fixed_axes="axis")
def collect_in_ellipsoids(
    own: int,
    _: int,
    trees: Trees,
    ellipsoids: Ellipsoids,
    metrics: Metrics,
    chosen: Annotated[I32, "ellipsoid"],
    heaps: Annotated[I64, "ellipsoid rank"],
) -> None:
    """A packet walks the k-d tree for one ellipsoid. At a leaf, the lanes are its points."""
    if chosen[own] == 0:
        return
    table = min(i64(ellipsoids.tables[own]), trees.rows.shape[0] - 1)  # a lone tree serves all
    home, vacant = _home(trees, table, ellipsoids, metrics, own), local(1, heaps.shape[1])
    radius, passed, height = f32(FAR), 0, 0
    while passed < trees.leaves:
        node, is_ahead = node_to_test(trees, home, passed, height)
        least = _least_distance(trees, table, node, ellipsoids, metrics, own)
        wanted = is_ahead and least <= radius
        while height == 0 and any_lane(wanted):
            reached = first_wanted(node, wanted)
            start = (reached - trees.leaves) * LEAF
            for place in range(start, start + LEAF, LANES):
                distances = _distances(trees, table, place, ellipsoids, metrics, own)
                near = (distances <= radius) & (lane_numbers() < i32(trees.size - place))
                while any_lane(near):
                    member = first_lane(near)
                    near = near & (lane_numbers() != i32(member))
                    key = make_key(in_lane(distances, member), trees.rows[table, place + member])
                    radius = heap_insert(heaps[own], key, vacant, 0)
            wanted = wanted and node != reached and least <= radius
        passed, height = move_on(passed, height, wanted)


@kernel(lanes=LEAF)
def key_every_row(
    index: int,
    first: int,
    trees: Trees,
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
    metrics = Metrics(*(engine.empty(own, np.float32) for own in (shape, (count, axes), (count,))))
    bases = engine.full(shape, 0, np.float64)
    engine.launch(invert_cholesky, (count, 1), ellipsoids.covariances, bases, metrics.whiteners)
    engine.launch(bound_metrics, (1, count), ellipsoids, metrics)
    return metrics


def nearest_rows(
    engine: Engine,
    trees: Trees,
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
