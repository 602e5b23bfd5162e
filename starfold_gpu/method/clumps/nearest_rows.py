"""The rows nearest to some ellipsoids, each in its own metric."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I64,
    IN_WARP,
    LANES,
    Array,
    any_lane,
    device_function,
    each_lane,
    enqueue,
    f32,
    first_lane,
    i32,
    i64,
    in_lane,
    kernel,
    lane_numbers,
    load,
    local,
    scratch,
    shared,
    store,
    sync_lanes,
    where,
)
from starfold_gpu.fitting.primitives.arithmetic import FAR, NO_KEY, make_key
from starfold_gpu.fitting.primitives.heap import heap_insert
from starfold_gpu.fitting.primitives.kdtree import LEAF
from starfold_gpu.fitting.primitives.wide_tree import (
    BLOCK,
    BLOCK_HEIGHT,
    MOST_PENDING,
    WideTrees,
    next_node,
    put_pending,
)
from starfold_gpu.method.clumps.ellipsoids import (
    METRIC_TERMS,
    Ellipsoids,
    Metrics,
    copy_metric,
    least_distances,
    point_distances,
)

SORTED_PER_INSERTION = 2  # keys that a sort takes in the time that a walk lists one
MOST_SORTED = 2**22  # keys at once
LISTED_AT_ONCE = 32  # leaves, at least, between a walk's updates of its radius
_MOST_LISTED = LISTED_AT_ONCE + BLOCK * LEAF  # a thread that works alone lists every point
NOWHERE = np.float32(-1)  # the radius of a search that is not wanted


class Reach(NamedTuple):
    """How far each search need look. It looks farther only if that leaves it short of rows."""

    radii: Annotated[F32, "ellipsoid"]  # squared, or `NOWHERE`
    fewest: int


@device_function
def _sieve_leaves(
    places: Array, distances: Array, count: int, points: Array, metric: Array, radius: float
) -> int:
    """Keep the listed places with a point in reach, and their distances. Returns how many."""
    kept = 0
    sync_lanes()
    for index in range(count):
        place = places[index]
        found = point_distances(points, i64(place), metric)
        in_reach = any_lane(found <= radius)
        if in_reach or not IN_WARP:  # a store costs a GPU more than a branch
            sync_lanes()
            places[kept], distances[kept] = place, found
        kept += i64(in_reach)
    sync_lanes()
    return kept


@kernel(lanes=LEAF, packets=True, fixed_axes="axis")
def collect_in_ellipsoids(
    own: int,
    _: int,
    trees: WideTrees,
    ellipsoids: Ellipsoids,
    metrics: Metrics,
    reach: Reach,
    heaps: Annotated[I64, "ellipsoid rank"],
) -> None:
    """A packet walks the k-d tree for one ellipsoid, depth first and the nearest child first.

    It lists some leaves, sieves them, and inserts what is left. Each step has a loop of its own,
    so that a warp's two packets take it together. The lanes are a node's children, and then a
    leaf's points.
    """
    table = min(i64(ellipsoids.tables[own]), trees.rows.shape[0] - 1)  # a lone tree serves all
    pending, vacant = shared(MOST_PENDING, i32(0)), local(1, heaps.shape[1])
    places, distances = shared(_MOST_LISTED, i32(0)), scratch(_MOST_LISTED, each_lane(f32(0)))
    searched, radius, node, level = NOWHERE, reach.radii[own], 0, 0
    while level >= 0 and radius != NOWHERE:
        count = 0
        sync_lanes()
        while level >= 0 and count < LISTED_AT_ONCE:
            has_leaves = (node + 1) * BLOCK > trees.leaves
            for first in range(node * BLOCK, (node + 1) * BLOCK, LANES):
                bounds = least_distances(trees, table, first, ellipsoids, metrics, own)
                if has_leaves:
                    starts = (lane_numbers() + i32(first - trees.leaves)) * i32(LEAF)
                    wanted = (bounds <= radius) & (starts >= i32(0))
                    for offset in range(0, LEAF, LANES):
                        count = enqueue(places, count, starts + i32(offset), wanted)
                else:
                    put_pending(pending, trees, level, first, bounds)
            if has_leaves:
                node, level = node >> BLOCK_HEIGHT, level - 1
            node, level = next_node(pending, node, level, radius)
        metric = scratch(METRIC_TERMS, radius)
        copy_metric(metric, ellipsoids, metrics, own)
        count = _sieve_leaves(places, distances, count, trees.points[table], metric, radius)
        for index in range(count):
            place, found = i64(places[index]), distances[index]
            near = (found > searched) & (found <= radius)
            near = near & (lane_numbers() < i32(trees.size - place))
            while any_lane(near):
                member = first_lane(near)
                near = near & (lane_numbers() != i32(member))
                key = make_key(in_lane(found, member), trees.rows[table, place + member])
                radius = min(radius, heap_insert(heaps[own], key, vacant, 0))
        is_short = heaps.shape[1] - vacant[0] < min(reach.fewest, heaps.shape[1])
        if level < 0 and is_short and radius < FAR:  # walk again, for the rows beyond
            searched, radius, level = radius, f32(FAR), 0


@kernel(lanes=LEAF, fixed_axes="axis")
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
    metric = scratch(METRIC_TERMS, f32(0))
    copy_metric(metric, ellipsoids, metrics, start + index)
    distances = point_distances(trees.points[table], first, metric)
    is_real = (distances <= FAR) & (lane_numbers() < i32(trees.size - first))
    found = make_key(distances, load(trees.rows[table], first))
    store(keys[index], first, where(is_real, found, i64(NO_KEY)))


@kernel()
def keep_nearest(
    index: int,
    rank: int,
    ascending: Annotated[I64, "index place"],
    start: int,
    keys: Annotated[I64, "ellipsoid rank"],
) -> None:
    """Copy the least of those keys."""
    keys[start + index, rank] = ascending[index, rank]


def nearest_rows(
    engine: Engine,
    trees: WideTrees,
    ellipsoids: Ellipsoids,
    metrics: Metrics,
    most: int,
    reach: Reach | None = None,
) -> Any:
    """Ascending keys (ellipsoid, rank) of squared Mahalanobis distance and row.

    Those out of `reach` may be left as `NO_KEY`. A walk inserts its keys one by one, so a list
    that is long, or one of too few to fill the device, comes from a sort of all the rows instead.
    """
    count = ellipsoids.tables.shape[0]
    reach = reach or Reach(engine.full((count,), float(FAR), np.float32), most)
    keys = engine.full((count, min(most, trees.size)), NO_KEY, np.int64)
    length, places = keys.shape[1], trees.rows.shape[1]
    if count * places > SORTED_PER_INSERTION * length * max(count, engine.walks_at_once):
        grid = count, engine.packet_size(collect_in_ellipsoids)
        engine.launch(collect_in_ellipsoids, grid, trees, ellipsoids, metrics, reach, keys)
        engine.sort(keys)
        return keys
    at_once = max(1, MOST_SORTED // places)
    for start in range(0, count, at_once):
        every = engine.empty((min(at_once, count - start), places), np.int64)
        engine.launch(key_every_row, every.shape, trees, ellipsoids, metrics, start, every)
        engine.sort(every)
        engine.launch(keep_nearest, (every.shape[0], length), every, start, keys)
    return keys


def rows_of(keys: np.ndarray) -> np.ndarray:
    return keys & 0xFFFFFFFF


def distances_of(keys: np.ndarray) -> np.ndarray:
    """Squared."""
    return (keys >> 32).astype(np.int32).view(np.float32).astype(np.float64)
