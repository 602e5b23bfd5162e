"""Core distances of high rank, by a packet for each row: a radix selection on histograms.

It suits a GPU, where the lanes can count into one histogram at once. A CPU must do that lane by
lane, and is quicker with the range counts of `core_distances.py`. Both are exact, and both handle
distances as the bits of their squares.
"""

from typing import Annotated

from starfold_gpu.engines.language import (
    F32,
    I32,
    LANES,
    Array,
    Lanes,
    any_lane,
    append,
    bits_float,
    buffer,
    count_into,
    device_function,
    each_lane,
    f32,
    float_bits,
    i32,
    i64,
    in_lane,
    kernel,
    lane_numbers,
    load,
    shared,
    sqrt,
    store,
    sum_lanes,
    sync_lanes,
    where,
)
from starfold_gpu.fitting.primitives.arithmetic import FAR, INFINITY
from starfold_gpu.fitting.primitives.kdtree import (
    LEAF,
    LEAF_BITS,
    distances_from,
)
from starfold_gpu.fitting.primitives.kth_smallest import ABOVE_ALL, BELOW_ALL, HIGHEST_RANK, ROOM
from starfold_gpu.fitting.primitives.wide_tree import (
    BLOCK,
    BLOCK_HEIGHT,
    MOST_PENDING,
    WideTrees,
    block_distances,
    next_node,
    put_pending,
)

BINS = 256
MARGIN = 0.001  # of a guessed radius, for rounding


@device_function
def _clear(counts: Array, low: int, high: int) -> int:
    """Start a histogram of the values in (low, high]. Returns the log2 of a bin's width."""
    sync_lanes()
    for first in range(0, BINS, LANES):
        store(counts, first, each_lane(i32(0)))
    sync_lanes()
    shift = 0
    while (high - low - 1) >> shift >= BINS:
        shift += 1
    return shift


@device_function
def _count(counts: Array, bits: Lanes, low: int, high: int, shift: int) -> Lanes:
    inside = (bits > i32(low)) & (bits <= i32(high))
    count_into(counts, (bits - i32(low + 1)) >> i32(shift), inside)
    return inside


@device_function
def _narrow(counts: Array, rank: int, low: int, high: int, shift: int) -> tuple[int, int, int]:
    """The bounds of the bin with the value of that rank, and how many values lie before it."""
    sync_lanes()
    first, before = 0, 0
    total = i64(sum_lanes(load(counts, 0)))
    while before + total < rank:
        first, before = first + LANES, before + total
        total = i64(sum_lanes(load(counts, first)))
    own, step = load(counts, first), LANES >> 1
    lane, earlier = 0, 0
    while step > 0:
        total = i64(sum_lanes(where(lane_numbers() < i32(lane + step), own, i32(0))))
        if before + total < rank:
            lane, earlier = lane + step, total
        step >>= 1
    sync_lanes()
    start = low + ((first + lane) << shift)
    return start, min(start + (1 << shift), high), before + earlier


@device_function
def _walk(
    trees: WideTrees,
    fit: int,
    place: int,
    rank: int,
    low: int,
    high: int,
    counts: Array,
    held: Array,
) -> tuple[int, int, int, int]:
    """Count and hold a row's distances in (low, high]. `high` falls once enough are below it.

    Returns the bins' shift, how many are held, and how many were up to `low` and up to `high`.
    """
    points, shift, size = trees.points[fit], _clear(counts, low, high), 0
    below, seen, enough = each_lane(i32(0)), each_lane(i32(0)), rank + (rank >> 2)
    packet, member = points[place >> LEAF_BITS], place & (LEAF - 1)
    pending, node, level = shared(MOST_PENDING, i32(0)), 0, 0
    while level >= 0:
        if node < trees.leaves:
            if sum_lanes(seen) > enough and sum_lanes(below) < rank:
                high = _narrow(counts, rank - sum_lanes(below), low, high, shift)[1]
                enough = sum_lanes(seen) + (rank >> 2)
            for first in range(node * BLOCK, (node + 1) * BLOCK, LANES):
                bounds = block_distances(trees.lower[fit], trees.upper[fit], first, packet, member)
                put_pending(pending, trees, level, first, bounds)
            node, level = next_node(pending, node, level, bits_float(high))
        if node >= trees.leaves:
            start = (node - trees.leaves) * LEAF
            for first in range(start, start + LEAF, LANES):
                distances = distances_from(points, place, points, first)
                is_real = lane_numbers() < i32(trees.size - first)
                bits = float_bits(where(is_real, distances, INFINITY))
                below += where(bits <= i32(low), i32(1), i32(0))
                seen += where(bits <= i32(high), i32(1), i32(0))
                inside = _count(counts, bits, low, high, shift)
                size = max(size, append(held, min(size, held.shape[0] - 1), bits, inside))
            node, level = next_node(pending, node >> BLOCK_HEIGHT, level - 1, bits_float(high))
    return shift, size, i64(sum_lanes(below)), i64(sum_lanes(seen))


@device_function
def _ranked(
    trees: WideTrees,
    fit: int,
    place: int,
    rank: int,
    low: int,
    high: int,
    counts: Array,
    held: Array,
) -> int:
    """A row's distance of that rank, which is guessed to lie in (low, high]."""
    while True:
        shift, size, below, seen = _walk(trees, fit, place, rank, low, high, counts, held)
        if below >= rank or seen < rank:
            if low == BELOW_ALL and high == ABOVE_ALL:  # some distances are not finite
                break
            low, high = i64(BELOW_ALL), i64(ABOVE_ALL)
            continue
        low, high, before = _narrow(counts, rank - below, low, high, shift)
        below += before
        is_all_held = not any_lane(size == held.shape[0])  # or else it takes another walk
        while is_all_held and high - low > 1:
            shift = _clear(counts, low, high)
            for index in range(size):
                _count(counts, held[index], low, high, shift)
            low, high, before = _narrow(counts, rank - below, low, high, shift)
            below += before
        if high - low == 1:
            break
    return high


@kernel(lanes=LEAF, packets=True, fixed_axes="axis")
def select_high_ranks(
    fit: int,
    first: int,
    trees: WideTrees,
    ranks: Annotated[I32, "entry"],
    cores: Annotated[F32, "entry place"],
) -> None:
    """As `select_core_distances`, for ranks above `HIGHEST_RANK` alone.

    The packet takes its rows in turn. By the triangle inequality, a core distance is within
    |p - q| of the last row's, so one walk is nearly always enough.
    """
    rank, points = i64(ranks[fit]), trees.points[fit]
    if rank <= HIGHEST_RANK:
        return
    counts, held = shared(BINS, i32(0)), buffer(ROOM, each_lane(i32(0)))
    found, low, high = each_lane(f32(0)), i64(BELOW_ALL), i64(ABOVE_ALL)
    for lane in range(LANES):
        core = bits_float(_ranked(trees, fit, first + lane, rank, low, high, counts, held))
        found = where(lane_numbers() == i32(lane), core, found)
        apart = in_lane(distances_from(points, first + lane, points, first), (lane + 1) % LANES)
        slack = sqrt(apart) + f32(MARGIN) * sqrt(core)
        least, most = max(sqrt(core) - slack, f32(0)), sqrt(core) + slack
        low, high = i64(float_bits(least * least)) - 1, i64(float_bits(min(most * most, FAR)))
    store(cores[fit], first, found)
