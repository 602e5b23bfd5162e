"""Exact Euclidean neighbours, as keys that sort by (squared distance, row).

A packet of nearby queries walks the k-d tree down to *blocks* of 16 leaves. In many dimensions its
queries want different leaves, so a block is searched in three passes over pairs of a leaf and a
query: list those whose box is near enough, sieve them by distance, and insert what is left. The
first two never branch on a distance, for which a CPU would wait and often guess wrong.
"""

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
    Lanes,
    any_lane,
    device_function,
    each_lane,
    enqueue,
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
    prefetch,
    round_up,
    scratch,
    shared,
    store,
    sync_lanes,
    unrolled,
    where,
)
from starfold_gpu.fitting.neighbours.graph import KEYS_IN_A_LINE
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import FAR, INFINITY, NO_KEY, key_row, make_key
from starfold_gpu.fitting.primitives.kdtree import (
    LEAF,
    LEAF_BITS,
    Trees,
    add_box_gap,
    advance,
    box_distance_along,
    coordinate_at,
    node_at,
    number_rows,
)
from starfold_gpu.fitting.primitives.shortlist import (
    copy_list,
    insert_key,
    kth_value,
    list_capacity,
)

WHOLE_TREE = 30
BLOCK_HEIGHT = LEAF_BITS  # of the subtrees whose leaves' boxes are measured at once, one to a lane
BLOCK = 1 << BLOCK_HEIGHT
# In a rotated table the boxes of low nodes, which are many, are measured along the leading axes
# alone. High ones keep every axis, as groups may differ along any.
LEADING_AXES, LOW_HEIGHT = 12, 5
PAIRS = BLOCK * LEAF  # the most in a block. Each is a leaf's first place plus a query's lane
AXES_AT_ONCE = 16  # in one pass of the sieve
PAIRS_AT_ONCE = 4  # so that their sums overlap in time


class Queries(NamedTuple):
    """Query points sorted by their home leaf, so that those in a packet visit the same nodes."""

    rows: Annotated[I32, "entry query_place"]
    homes: Annotated[I32, "entry query_place"]  # a place in the home leaf
    points: Annotated[F32, f"entry packet axis member={LEAF}"]
    size: int


class LeafBoxes(NamedTuple):
    lower: Annotated[F32, f"entry block leading_axis block_leaf={BLOCK}"]
    upper: Annotated[F32, f"entry block leading_axis block_leaf={BLOCK}"]


@kernel()
def transpose_boxes(entry: int, leaf: int, trees: Trees, boxes: LeafBoxes) -> None:
    """Store the leaves' boxes by block and axis. Empty ones fill up a tree of less than a block."""
    block, member = split(leaf, BLOCK)
    for axis in range(boxes.lower.shape[2]):
        lower, upper = INFINITY, -INFINITY
        if leaf < trees.leaves:
            lower = trees.lower[entry, trees.leaves + leaf, axis]
            upper = trees.upper[entry, trees.leaves + leaf, axis]
        boxes.lower[entry, block, axis, member] = lower
        boxes.upper[entry, block, axis, member] = upper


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
    key = keys[entry, min(place, queries.size - 1)]
    queries.rows[entry, place] = key_row(key)
    queries.homes[entry, place] = (key >> 32) * LEAF
    own = queries.points[entry, place >> LEAF_BITS]
    for axis in range(points.shape[2]):
        own[axis, place & (LEAF - 1)] = points[entry, key_row(key), axis]


@device_function
def _distances_to_leaves(
    boxes: LeafBoxes, entry: int, first: int, packet: Array, member: int
) -> Lanes:
    """`box_distance_along` from one query to a leaf in each lane."""
    total = each_lane(f32(0))
    for axis in unrolled(boxes.lower.shape[2]):
        at, lower = packet[axis, member], coordinate_at(boxes.lower[entry], first, axis)
        gap = at - max(lower, min(coordinate_at(boxes.upper[entry], first, axis), at))
        total = fma(gap, gap, total)
    return total


@device_function
def _list_pairs(
    pairs: Array,
    boxes: LeafBoxes,
    entry: int,
    leaf: int,
    height: int,
    packet: Array,
    first: int,
    waiting: Lanes,
    radii: Array,
) -> int:
    """Pair each waiting query with the leaves in its reach, of the subtree that holds `leaf`."""
    count, left, start = 0, waiting, leaf >> height << height
    while any_lane(left):
        lane = first_lane(left)
        left = left & (lane_numbers() != i32(lane))
        for first_leaf in range(start & -LANES, start + (1 << height), LANES):
            leaves = lane_numbers() + i32(first_leaf)
            gaps = _distances_to_leaves(boxes, entry, first_leaf, packet, first + lane)
            near = (gaps <= radii[lane]) & (leaves >> i32(height) == i32(leaf >> height))
            for offset in range(0, LEAF, LANES):
                starts = (leaves << i32(LEAF_BITS)) + i32(offset)
                count = enqueue(pairs, count, starts + i32(lane), near)
    return count


@device_function
def _sieve(
    pairs: Array,
    sums: Array,
    count: int,
    points: Array,
    packet: Array,
    first: int,
    summed: int,
    radii: Array,
) -> int:
    """Add the next axes to each pair's squared distances, and keep the pairs with one in reach."""
    kept = 0
    for index in range(0, count, PAIRS_AT_ONCE):
        own, totals = local(PAIRS_AT_ONCE, i64(0)), local(PAIRS_AT_ONCE, each_lane(f32(0)))
        sync_lanes()
        for turn in unrolled(PAIRS_AT_ONCE):
            own[turn] = i64(pairs[min(index + turn, count - 1)])
            if summed > 0:
                totals[turn] = sums[min(index + turn, count - 1)]
        for axis in unrolled(summed, min(summed + AXES_AT_ONCE, points.shape[1])):
            for turn in unrolled(PAIRS_AT_ONCE):
                start, lane = own[turn] & -LANES, own[turn] & (LANES - 1)
                delta = coordinate_at(points, start, axis) - packet[axis, first + lane]
                totals[turn] = fma(delta, delta, totals[turn])
        sync_lanes()
        for turn in unrolled(PAIRS_AT_ONCE):
            pairs[kept], sums[kept] = i32(own[turn]), totals[turn]
            in_reach = any_lane(totals[turn] <= radii[own[turn] & (LANES - 1)])
            kept += i64(in_reach) & i64(index + turn < count)
    return kept


@device_function
def _insert_near(
    lists: Array,
    lane: int,
    k: int,
    trees: Trees,
    entry: int,
    start: int,
    distances: Lanes,
    radius: float,
    own_row: int,
) -> None:
    """Of the points from the place `start` on, those in one query's reach join its list."""
    near = (distances <= radius) & (lane_numbers() < i32(trees.size - start))
    near = near & (load(trees.rows[entry], start) != i32(own_row))
    while any_lane(near):
        point = first_lane(near)
        near = near & (lane_numbers() != i32(point))
        key = make_key(in_lane(distances, point), trees.rows[entry, start + point])
        insert_key(lists, lane, k, key)


@kernel(lanes=LEAF, packets=True, fixed_axes="axis leading_axis")
def collect_nearest(
    entry: int,
    first: int,
    trees: Trees,
    queries: Queries,
    boxes: LeafBoxes,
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
    pairs, sums = shared(PAIRS, i32(0)), scratch(PAIRS, each_lane(f32(0)))
    store(radii, 0, where(lane_numbers() + first < queries.size, FAR, f32(-1)))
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
        count = _list_pairs(
            pairs, boxes, entry, home ^ passed, height, packet, member, waiting, radii
        )
        for summed in unrolled(0, points.shape[1], AXES_AT_ONCE):
            count = _sieve(pairs, sums, count, trees.points[entry], packet, member, summed, radii)
        for index in range(count):
            lane = i64(pairs[index]) & (LANES - 1)
            start, distances = i64(pairs[index]) - lane, sums[index]
            own_row = i64(queries.rows[entry, first + lane]) if skip_own_row else -1
            _insert_near(lists, lane, k, trees, entry, start, distances, radii[lane], own_row)
            sync_lanes()
            radii[lane] = kth_value(lists, lane, k)
        if passed < trees.leaves:
            passed, height = advance(passed, height, False)
    for lane in range(min(LANES, queries.size - first)):
        copy_list(lists, lane, keys[entry, queries.rows[entry, first + lane]])


def _in_packets(engine: Engine, trees: Trees, points: Any) -> Queries:
    count, size, dims = points.shape
    places = round_up(size, LEAF)
    homes = engine.empty((count, size), np.int64)
    engine.launch(find_home_leaves, (count, size), trees, points, homes)
    engine.sort(homes, bits=32 + trees.leaves.bit_length())
    queries = Queries(
        rows=engine.empty((count, places), np.int32),
        homes=engine.empty((count, places), np.int32),
        points=engine.empty((count, places // LEAF, dims, LEAF), np.float32),
        size=size,
    )
    engine.launch(gather_queries, (count, places), points, homes, queries)
    return queries


def _own_packets(engine: Engine, trees: Trees) -> Queries:
    homes = engine.empty(trees.rows.shape, np.int32)
    engine.launch(number_rows, homes.shape, homes)
    return Queries(trees.rows, homes, trees.points, trees.size)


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
    `rotated` says that the first axes are the principal ones; it changes only the speed.
    With `max_height`, of `BLOCK_HEIGHT` or more, each point searches only the nearest full subtree
    of that height.
    """
    queries = _own_packets(engine, trees) if own else _in_packets(engine, trees, points)
    (count, _, axes), blocks = points.shape, -(-trees.leaves // BLOCK)
    shape = count, blocks, min(axes, LEADING_AXES) if rotated else axes, BLOCK
    boxes = LeafBoxes(engine.empty(shape, np.float32), engine.empty(shape, np.float32))
    engine.launch(transpose_boxes, (count, blocks * BLOCK), trees, boxes)
    search = trees, queries, boxes, own, max_height
    grid = points.shape[0], queries.rows.shape[1]
    engine.launch(collect_nearest, grid, *search, keys, dims=list_capacity(keys.shape[2]))
