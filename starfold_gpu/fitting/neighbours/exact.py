"""Exact Euclidean neighbours, as keys that sort by (squared distance, row)."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    DIMS,
    F32,
    I32,
    I64,
    LANES,
    Array,
    any_lane,
    device_function,
    each_lane,
    f32,
    i32,
    i64,
    kernel,
    lane_numbers,
    load,
    local,
    prefetch,
    scratch,
    shared,
    store,
    sync_lanes,
    unrolled,
    where,
)
from starfold_gpu.fitting.neighbours.blocks import (
    AXES_AT_ONCE,
    MOST_PAIRS,
    insert_near,
    list_pairs,
    sieve_pairs,
)
from starfold_gpu.fitting.neighbours.graph import KEYS_IN_A_LINE
from starfold_gpu.fitting.primitives.arithmetic import FAR, NO_KEY, key_row
from starfold_gpu.fitting.primitives.kdtree import (
    LEAF,
    LEAF_BITS,
    Trees,
    add_box_gap,
    advance,
    box_distance_along,
    node_at,
    number_rows,
)
from starfold_gpu.fitting.primitives.shortlist import (
    copy_list,
    kth_value,
    list_capacity,
)
from starfold_gpu.fitting.primitives.wide_tree import BLOCK_HEIGHT, Boxes, boxes_by_block

WHOLE_TREE = 30
# Leaves for each query, from which queries share too little of their walks to go together.
SPARSE = 4
# In a rotated table the boxes of low nodes, which are many, are measured along the leading axes
# alone. High ones keep every axis, as groups may differ along any.
LEADING_AXES, LOW_HEIGHT = 12, 5


class Queries(NamedTuple):
    """Query points sorted by their home leaf, so that those in a packet visit the same nodes."""

    rows: Annotated[I32, "entry query_place"]
    homes: Annotated[I32, "entry query_place"]  # a place in the home leaf
    points: Annotated[F32, f"entry packet axis member={LEAF}"]
    size: int  # in places
    members: int  # in a packet, whose other places repeat the last


@device_function
def distance_to_node(trees: Trees, entry: int, node: int, point: Array) -> float:
    total = f32(0)
    for axis in range(point.shape[0]):
        total = add_box_gap(total, trees, entry, node, axis, point[axis])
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
        left = distance_to_node(trees, entry, 2 * node, points[entry, query])
        right = distance_to_node(trees, entry, 2 * node + 1, points[entry, query])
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
    index = (place >> LEAF_BITS) * queries.members + min(place & (LEAF - 1), queries.members - 1)
    key = keys[entry, min(index, keys.shape[1] - 1)]
    queries.rows[entry, place] = key_row(key)
    queries.homes[entry, place] = (key >> 32) * LEAF
    own = queries.points[entry, place >> LEAF_BITS]
    for axis in range(points.shape[2]):
        own[axis, place & (LEAF - 1)] = points[entry, key_row(key), axis]


@kernel(lanes=LEAF, packets=True, fixed_axes="axis leading_axis")
def collect_nearest(
    entry: int,
    first: int,
    trees: Trees,
    queries: Queries,
    boxes: Boxes,
    skip_own_row: int,
    max_height: int,
    keys: Annotated[I64, "entry query rank"],
) -> None:
    """k-nearest-neighbour search by packet traversal of the k-d tree, with a sorted list per query.

    A list ends with the k least keys (|query - x|^2, row). A node is skipped if its box is beyond
    every query's k-th distance so far. The lanes hold queries during the traversal, then a block's
    leaves, and then a leaf's points.

    Each query is offered the same leaves in the same order however many lanes there are. That
    matters where the trees have smaller boxes, as the result then depends on it.
    """
    points, home = queries.points[entry], i64(queries.homes[entry, first & -LEAF]) >> LEAF_BITS
    packet, member = points[first >> LEAF_BITS], first & (LEAF - 1)
    last_full_leaf = max((trees.size >> (LEAF_BITS + max_height) << max_height) - 1, 0)
    roots = min(load(queries.homes[entry], first) >> i32(LEAF_BITS), i32(last_full_leaf))
    leading, k = boxes.lower.shape[2], keys.shape[2]
    lists, radii = local(DIMS, each_lane(i64(NO_KEY))), shared(LEAF, f32(0))
    pairs, sums = shared(MOST_PAIRS, i32(0)), scratch(MOST_PAIRS, each_lane(f32(0)))
    in_use = min(LANES, min(queries.size - first, queries.members - member))
    store(radii, 0, where(lane_numbers() < i32(in_use), FAR, f32(-1)))
    for lane in range(LANES):
        for rank in range(0, k, KEYS_IN_A_LINE):
            prefetch(keys[entry, queries.rows[entry, first + lane]], rank)
    passed, height, reaches_high = 0, 0, roots >= i32(0)
    while passed < trees.leaves:
        sync_lanes()
        radius = load(radii, 0)
        # Searching in a loop of its own lets a warp's two packets do the dear steps together.
        waiting = roots < i32(0)
        while passed < trees.leaves:
            node, level = node_at(trees, home, passed, height), i32(max(height, max_height))
            in_subtree = roots >> level == i32((node << height) - trees.leaves) >> level
            axes = leading if height <= LOW_HEIGHT else points.shape[1]
            gap = box_distance_along(trees, entry, node, points, first, axes)
            if height > LOW_HEIGHT:
                reaches_high = gap <= radius
            waiting = in_subtree & reaches_high & (gap <= radius)
            wanted = any_lane(waiting)
            if wanted and height <= BLOCK_HEIGHT:
                break
            passed, height = advance(passed, height, wanted)
        count = list_pairs(
            pairs, boxes, entry, home ^ passed, height, packet, member, waiting, radii
        )
        for summed in unrolled(0, points.shape[1], AXES_AT_ONCE):
            count = sieve_pairs(
                pairs, sums, count, trees.points[entry], packet, member, summed, radii
            )
        for index in range(count):
            lane = i64(pairs[index]) & (LANES - 1)
            start, distances = i64(pairs[index]) - lane, sums[index]
            own_row = i64(queries.rows[entry, first + lane]) if skip_own_row else -1
            insert_near(lists, lane, k, trees, entry, start, distances, radii[lane], own_row)
            sync_lanes()
            radii[lane] = kth_value(lists, lane, k)
        if passed < trees.leaves:
            passed, height = advance(passed, height, False)
    for lane in range(in_use):
        copy_list(lists, lane, keys[entry, queries.rows[entry, first + lane]])


def _in_packets(engine: Engine, trees: Trees, points: Any) -> Queries:
    count, size, dims = points.shape
    members = 1 if SPARSE * size < trees.leaves else LEAF
    places = -(-size // members) * LEAF
    homes = engine.empty((count, size), np.int64)
    engine.launch(find_home_leaves, (count, size), trees, points, homes)
    engine.sort(homes, bits=32 + trees.leaves.bit_length())
    queries = Queries(
        rows=engine.empty((count, places), np.int32),
        homes=engine.empty((count, places), np.int32),
        points=engine.empty((count, places // LEAF, dims, LEAF), np.float32),
        size=size * LEAF // members,
        members=members,
    )
    engine.launch(gather_queries, (count, places), points, homes, queries)
    return queries


def _own_packets(engine: Engine, trees: Trees) -> Queries:
    homes = engine.empty(trees.rows.shape, np.int32)
    engine.launch(number_rows, homes.shape, homes)
    return Queries(trees.rows, homes, trees.points, trees.size, LEAF)


def find_nearest(
    engine: Engine,
    trees: Trees,
    points: Any,
    keys: Any,
    *,
    own: bool,
    rotated: bool = False,
    max_height: int = WHOLE_TREE,
) -> None:
    """Fill `keys` (entry, query, rank) with the rows of `trees` nearest to each of `points`.

    `own` says that `points` are the trees' own, and that each is to be left out of its list.
    `rotated` says that the first axes are the principal ones, which makes the search quicker.
    With `max_height`, of `BLOCK_HEIGHT` or more, each point searches only the nearest full subtree
    of that height.
    """
    queries = _own_packets(engine, trees) if own else _in_packets(engine, trees, points)
    leading = min(points.shape[2], LEADING_AXES) if rotated else points.shape[2]
    boxes = boxes_by_block(engine, trees, trees.leaves, leading)
    search = trees, queries, boxes, own, max_height
    grid = points.shape[0], queries.rows.shape[1]
    engine.launch(collect_nearest, grid, *search, keys, dims=list_capacity(keys.shape[2]))
