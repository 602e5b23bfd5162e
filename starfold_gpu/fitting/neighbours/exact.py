"""Exact Euclidean neighbours, as keys that sort by (squared distance, row)."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    LANES,
    Array,
    any_lane,
    device_function,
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
    round_up,
    where,
)
from starfold_gpu.fitting.primitives.arithmetic import FAR, NO_KEY, key_row, key_value, make_key
from starfold_gpu.fitting.primitives.kdtree import (
    LEAF,
    LEAF_BITS,
    Trees,
    advance,
    box_distance,
    distances_from,
    node_at,
)

WHOLE_TREE = 30


class Queries(NamedTuple):
    """Query points sorted by their home leaf, so that those in a packet visit the same nodes."""

    rows: Annotated[I32, "entry query_place"]
    homes: Annotated[I32, "entry query_place"]
    points: Annotated[F32, "entry packet axis member"]
    size: int


@device_function
def _distance_to_node(trees: Trees, entry: int, node: int, point: Array) -> float:
    total = f32(0)
    for axis in range(point.shape[0]):
        inside = max(
            trees.lower[entry, node, axis], min(point[axis], trees.upper[entry, node, axis])
        )
        total = fma(point[axis] - inside, point[axis] - inside, total)
    return total


@kernel()
def find_home_leaves(
    entry: int,
    query: int,
    trees: Trees,
    points: Annotated[F32, "entry query axis"],
    keys: Annotated[I64, "entry query"],
) -> None:
    """Descend the k-d tree to the child whose box is nearer. The key is (leaf, query)."""
    node = 1
    while node < trees.leaves:
        left = _distance_to_node(trees, entry, 2 * node, points[entry, query])
        right = _distance_to_node(trees, entry, 2 * node + 1, points[entry, query])
        node = 2 * node + i64(right < left)
    keys[entry, query] = ((node - trees.leaves) << 32) | query


@kernel()
def gather_queries(
    entry: int,
    place: int,
    points: Annotated[F32, "entry query axis"],
    keys: Annotated[I64, "entry query"],
    queries: Queries,
) -> None:
    """Copy the queries into packets of `LEAF`, in the order of their sorted keys."""
    key = keys[entry, min(place, queries.size - 1)]
    queries.rows[entry, place] = key_row(key)
    queries.homes[entry, place] = key >> 32
    own = queries.points[entry, place >> LEAF_BITS]
    for axis in range(points.shape[2]):
        own[axis, place & (LEAF - 1)] = points[entry, key_row(key), axis]


@device_function
def _sift_down(heap: Array, key: int, place: int) -> None:
    parent, child, last = place, 2 * place + 1, heap.shape[0] - 1
    while child <= last:
        child += i64(heap[min(child + 1, last)] > heap[child])
        if heap[child] <= key:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = key


@device_function
def heap_insert(heap: Array, key: int, vacant: Array, lane: int) -> float:
    """Keep `key` if it is among the smallest. Returns the squared radius that is left to search.

    The max-heap fills from its end, where keys have least far to sift. Then they replace its root.
    """
    if key < heap[0]:
        vacant[lane] = max(vacant[lane] - 1, 0)
        _sift_down(heap, key, vacant[lane])
    return key_value(heap[0])


@kernel(lanes=LEAF)
def collect_nearest(
    entry: int,
    first: int,
    trees: Trees,
    queries: Queries,
    skip_own_row: int,
    max_height: int,
    heaps: Annotated[I64, "entry query rank"],
) -> None:
    """k-nearest-neighbour search by packet traversal of the k-d tree, with a max-heap per query.

    A heap ends with the k least keys (|query - x|^2, row). A node is skipped if its box is beyond
    every query's k-th distance so far. During the traversal the lanes hold queries. Few of them
    need any one leaf, so there the lanes hold the leaf's points, for one query at a time.
    """
    points, home = queries.points[entry], i64(queries.homes[entry, first])
    radius = where(lane_numbers() + first < queries.size, FAR, f32(-1))
    last_full_leaf = max((trees.size >> (LEAF_BITS + max_height) << max_height) - 1, 0)
    roots = min(load(queries.homes[entry], first), i32(last_full_leaf))
    vacant, passed, height = local(LANES, heaps.shape[2]), 0, 0
    while passed < trees.leaves:
        node, level = node_at(trees, home, passed, height), i32(max(height, max_height))
        leaf = (node << height) - trees.leaves
        in_subtree = roots >> level == i32(leaf) >> level
        waiting = in_subtree & (box_distance(trees, entry, node, points, first) <= radius)
        wanted, start = any_lane(waiting), leaf * LEAF
        while height == 0 and any_lane(waiting):
            lane = first_lane(waiting)
            waiting = waiting & (lane_numbers() != i32(lane))
            query = i64(queries.rows[entry, first + lane])
            heap, own_radius = heaps[entry, query], key_value(heaps[entry, query, 0])
            own_row = query if skip_own_row else -1
            for place in range(start, start + LEAF, LANES):
                distances = distances_from(points, first + lane, trees.points[entry], place)
                near = (distances <= own_radius) & (lane_numbers() < i32(trees.size - place))
                while any_lane(near):
                    member = first_lane(near)
                    near = near & (lane_numbers() != i32(member))
                    row = trees.rows[entry, place + member]
                    if row != own_row:
                        key = make_key(in_lane(distances, member), row)
                        own_radius = heap_insert(heap, key, vacant, lane)
            radius = where(lane_numbers() == i32(lane), own_radius, radius)
        passed, height = advance(passed, height, wanted)


def find_nearest(
    engine: Engine, trees: Trees, points: Any, keys: Any, *, own: bool, max_height: int = WHOLE_TREE
) -> None:
    """Fill `keys` (entry, query, rank) with the rows of `trees` nearest to each of `points`.

    `own` says that `points` are the trees' own, and that each is to be left out of its list.
    With `max_height`, each point searches only the nearest full subtree of that height.
    """
    count, size, dims = points.shape
    places = round_up(size, LEAF)
    homes = engine.empty((count, size), np.int64)
    engine.launch(find_home_leaves, (count, size), trees, points, homes)
    engine.sort(homes)
    queries = Queries(
        rows=engine.empty((count, places), np.int32),
        homes=engine.empty((count, places), np.int32),
        points=engine.empty((count, places // LEAF, dims, LEAF), np.float32),
        size=size,
    )
    engine.launch(gather_queries, (count, places), points, homes, queries)
    keys.fill(NO_KEY)
    engine.launch(collect_nearest, (count, places), trees, queries, own, max_height, keys)
    engine.sort(keys)
