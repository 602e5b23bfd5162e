"""The search of a *block*, a subtree of up to 16 leaves, for the queries of one packet.

In many dimensions those queries want different leaves. So it makes three passes over *pairs* of a
leaf and a query: list those whose box is near enough, sieve them by distance, and insert what is
left. The first two never branch on a distance, for which a CPU would wait and often guess wrong.

A pair is stored as the leaf's first place plus the query's lane.
"""

from starfold_gpu.engines.language import (
    IN_WARP,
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
    lane_numbers,
    load,
    local,
    sync_lanes,
    unrolled,
)
from starfold_gpu.fitting.primitives.arithmetic import make_key
from starfold_gpu.fitting.primitives.kdtree import (
    LEAF,
    LEAF_BITS,
    Trees,
    coordinate_at,
)
from starfold_gpu.fitting.primitives.shortlist import insert_key
from starfold_gpu.fitting.primitives.wide_tree import BLOCK, Boxes, block_distances

MOST_PAIRS = BLOCK * LEAF
PAIRS_AT_ONCE = 4  # so that their sums overlap in time
AXES_AT_ONCE = 16  # in one pass of the sieve


@device_function
def list_pairs(
    pairs: Array,
    boxes: Boxes,
    entry: int,
    leaf: int,
    height: int,
    packet: Array,
    first: int,
    waiting: Lanes,
    radii: Array,
) -> int:
    """Pair each waiting query with the leaves in its reach, of the subtree that holds `leaf`."""
    lower, upper = boxes.lower[entry], boxes.upper[entry]
    count, left, start = 0, waiting, leaf >> height << height
    while any_lane(left):
        lane = first_lane(left)
        left = left & (lane_numbers() != i32(lane))
        for first_leaf in range(start & -LANES, start + (1 << height), LANES):
            leaves = lane_numbers() + i32(first_leaf)
            gaps = block_distances(lower, upper, first_leaf, packet, first + lane)
            near = (gaps <= radii[lane]) & (leaves >> i32(height) == i32(leaf >> height))
            for offset in range(0, LEAF, LANES):
                starts = (leaves << i32(LEAF_BITS)) + i32(offset)
                count = enqueue(pairs, count, starts + i32(lane), near)
    return count


@device_function
def sieve_pairs(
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
            in_reach = any_lane(totals[turn] <= radii[own[turn] & (LANES - 1)])
            if in_reach or not IN_WARP:  # a store costs a GPU more than a branch
                pairs[kept], sums[kept] = i32(own[turn]), totals[turn]
            kept += i64(in_reach) & i64(index + turn < count)
    return kept


@device_function
def insert_near(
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
