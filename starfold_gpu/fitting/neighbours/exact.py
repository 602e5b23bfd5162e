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
    Lanes,
    any_lane,
    count_lanes,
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
    round_up,
    unrolled,
    where,
)
from starfold_gpu.fitting.primitives.arithmetic import FAR, NO_KEY, key_row, make_key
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
BLOCK_HEIGHT = 3  # of the subtrees whose leaves' boxes are all measured, with no descent
BLOCK = 1 << BLOCK_HEIGHT
# In a rotated table the boxes of low nodes, which are many, are measured along the leading axes
# alone. High ones keep every axis, as groups may differ along any.
LEADING_AXES, LOW_HEIGHT = 12, 5
AXES_AT_ONCE = 8  # summed between two looks at whether a leaf is already too far
FEW_QUERIES = 2  # are quicker served one at a time than sieved


class Queries(NamedTuple):
    """Query points sorted by their home leaf, so that those in a packet visit the same nodes."""

    rows: Annotated[I32, "entry query_place"]
    homes: Annotated[I32, "entry query_place"]  # a place in the home leaf
    points: Annotated[F32, "entry packet axis member"]
    size: int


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
def _block_distances(
    trees: Trees, entry: int, leaf: int, queries: Array, first: int, axes: int, gaps: Array
) -> None:
    """gaps[turn] = `box_distance_along` to the leaf `leaf ^ turn`."""
    lower, upper, totals = trees.lower[entry], trees.upper[entry], local(BLOCK, each_lane(f32(0)))
    for axis in unrolled(axes):
        query = coordinate_at(queries, first, axis)
        for turn in range(BLOCK):
            node = trees.leaves + ((leaf ^ turn) & (trees.leaves - 1))
            gap = query - max(lower[node, axis], min(query, upper[node, axis]))
            totals[turn] = fma(gap, gap, totals[turn])
    for turn in range(BLOCK):
        gaps[turn] = totals[turn]


@device_function
def _take_first(values: Array) -> Lanes:
    """The others move up: with no index that varies, a GPU keeps them in registers."""
    taken = values[0]
    for index in range(BLOCK - 1):
        values[index] = values[index + 1]
    return taken


@device_function
def _sieve(members: Array, queries: Array, first: int, waiting: Lanes, radius: Lanes) -> Lanes:
    """Drop waiting queries that have none of a leaf's points within their radius.

    Most that reach a leaf's box are such. All pairs at once take less time than three queries in
    turn, and the leading axes are often enough.
    """
    totals, summed = local(LEAF, each_lane(f32(0))), 0
    while summed < members.shape[0] and count_lanes(waiting) > FEW_QUERIES:
        for axis in range(summed, min(summed + AXES_AT_ONCE, members.shape[0])):
            query = coordinate_at(queries, first, axis)
            for member in range(LEAF):
                delta = query - members[axis, member]
                totals[member] = fma(delta, delta, totals[member])
        summed += AXES_AT_ONCE
        even, odd = totals[0], totals[1]
        for member in range(2, LEAF, 2):
            even, odd = min(even, totals[member]), min(odd, totals[member + 1])
        waiting = waiting & (min(even, odd) <= radius)
    return waiting


@device_function
def _distances_within(
    queries: Array, place: int, points: Array, first: int, radius: float
) -> Lanes:
    """As `distances_from`, but the sums may stop short once all are beyond `radius`."""
    total, summed = each_lane(f32(0)), 0
    packet, member = queries[place >> LEAF_BITS], place & (LEAF - 1)
    while summed + AXES_AT_ONCE <= points.shape[1]:
        for axis in range(AXES_AT_ONCE):
            delta = coordinate_at(points, first, summed + axis) - packet[summed + axis, member]
            total = fma(delta, delta, total)
        summed += AXES_AT_ONCE
        if not any_lane(total <= radius):
            return total
    for axis in unrolled(summed, points.shape[1]):
        delta = coordinate_at(points, first, axis) - packet[axis, member]
        total = fma(delta, delta, total)
    return total


@device_function
def _offer_leaf(
    trees: Trees,
    entry: int,
    leaf: int,
    queries: Array,
    place: int,
    own_row: int,
    lists: Array,
    k: int,
    radius: float,
) -> float:
    """Offer a leaf's points to the list of the query at `place`. Returns its new squared radius."""
    for start in range(leaf * LEAF, (leaf + 1) * LEAF, LANES):
        distances = _distances_within(queries, place, trees.points[entry], start, radius)
        near = (distances <= radius) & (lane_numbers() < i32(trees.size - start))
        near = near & (load(trees.rows[entry], start) != i32(own_row))
        while any_lane(near):
            member = first_lane(near)
            near = near & (lane_numbers() != i32(member))
            insert_key(
                lists,
                place & (LANES - 1),
                k,
                make_key(in_lane(distances, member), trees.rows[entry, start + member]),
            )
    return kth_value(lists, place & (LANES - 1), k)


@kernel(lanes=LEAF, packets=True, fixed_axes="axis member")
def collect_nearest(
    entry: int,
    first: int,
    trees: Trees,
    queries: Queries,
    skip_own_row: int,
    max_height: int,
    rotated: int,
    keys: Annotated[I64, "entry query rank"],
) -> None:
    """k-nearest-neighbour search by packet traversal of the k-d tree, with a sorted list per query.

    A list ends with the k least keys (|query - x|^2, row). A node is skipped if its box is beyond
    every query's k-th distance so far. During the traversal the lanes hold queries. Few of them
    have a neighbour in any one leaf, so for those the lanes hold the leaf's points.
    """
    points, home = queries.points[entry], i64(queries.homes[entry, first]) >> LEAF_BITS
    radius = where(lane_numbers() + first < queries.size, FAR, f32(-1))
    last_full_leaf = max((trees.size >> (LEAF_BITS + max_height) << max_height) - 1, 0)
    roots = min(load(queries.homes[entry], first) >> i32(LEAF_BITS), i32(last_full_leaf))
    low_axes = min(points.shape[1], LEADING_AXES) if rotated else points.shape[1]
    gaps, lists, k = local(BLOCK, radius), local(DIMS, each_lane(i64(NO_KEY))), keys.shape[2]
    block, passed, height = min(i64(BLOCK), trees.leaves), 0, 0
    while 1 << height < block:
        height += 1
    while passed < trees.leaves:
        # Searching in a loop of its own lets a warp's two packets do the dear steps together.
        in_subtree, wanted = roots < i32(0), False
        while passed < trees.leaves:
            node, level = node_at(trees, home, passed, height), i32(max(height, max_height))
            in_subtree = roots >> level == i32((node << height) - trees.leaves) >> level
            axes = low_axes if height <= LOW_HEIGHT else points.shape[1]
            gap = box_distance_along(trees, entry, node, points, first, axes)
            wanted = any_lane(in_subtree & (gap <= radius))
            if wanted and height <= BLOCK_HEIGHT:
                break
            passed, height = advance(passed, height, wanted)
        if not wanted:
            break
        _block_distances(trees, entry, home ^ passed, points, first, low_axes, gaps)
        turn = 0
        while turn < block:
            waiting = in_subtree & (_take_first(gaps) <= radius)
            while turn + 1 < block and not any_lane(waiting):
                waiting = in_subtree & (_take_first(gaps) <= radius)
                turn += 1
            leaf, turn = home ^ (passed + turn), turn + 1
            if any_lane(waiting):
                waiting = _sieve(trees.points[entry, leaf], points, first, waiting, radius)
            while any_lane(waiting):
                lane = first_lane(waiting)
                waiting = waiting & (lane_numbers() != i32(lane))
                place, reach = first + lane, in_lane(radius, lane)
                own_row = i64(queries.rows[entry, place]) if skip_own_row else -1
                left = _offer_leaf(trees, entry, leaf, points, place, own_row, lists, k, reach)
                radius = where(lane_numbers() == i32(lane), left, radius)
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
    search = trees, queries, own, max_height, rotated
    grid = points.shape[0], queries.rows.shape[1]
    engine.launch(collect_nearest, grid, *search, keys, dims=list_capacity(keys.shape[2]))
