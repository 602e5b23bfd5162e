"""HDBSCAN's core distances, in memory that does not grow with `min_samples`.

One traversal of the k-d tree selects any rank up to `HIGHEST_RANK` among the distances above a
floor. For a higher rank, range counts first raise the floor until at most that many are left.
Distances are handled as the bits of their squares, which sort alike and let a bisection end.
"""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    LANES,
    Array,
    Lanes,
    any_lane,
    bits_float,
    buffer,
    count_lanes,
    device_function,
    each_lane,
    f32,
    first_lane,
    float_bits,
    i32,
    i64,
    in_lane,
    kernel,
    lane_numbers,
    least_lane,
    local,
    store,
    where,
)
from starfold_gpu.fitting.hdbscan.high_ranks import select_high_ranks
from starfold_gpu.fitting.primitives.kdtree import (
    LEAF,
    LEAF_BITS,
    Trees,
    advance,
    box_distance,
    distances_from,
    leaf_distances,
    node_at,
)
from starfold_gpu.fitting.primitives.kth_smallest import (
    ABOVE_ALL,
    BELOW_ALL,
    GUESSES,
    HIGHEST_RANK,
    ROOM,
    hold,
    select,
    thin_out,
)
from starfold_gpu.fitting.primitives.wide_tree import widen

PILOT_RANK = 64  # found first, to guess a high rank's distance from
LARGEST_STEP = np.int32(6 << 22)  # eight times the squared radius: wide range counts are slow
FIRST_SLOPE = np.float32(0.6)  # of log squared radius on log count: 2 over the dimension


@device_function
def _count_together(trees: Trees, fit: int, node: int, first: int, radius: Lanes) -> Lanes:
    distances, count = local(LEAF, each_lane(f32(0))), each_lane(i32(0))
    leaf_distances(trees, fit, node, trees.points[fit], first, distances)
    for member in range(LEAF):
        count += where(float_bits(distances[member]) <= radius, i32(1), i32(0))
    return count


@device_function
def _count_alone(trees: Trees, fit: int, node: int, query: int, radius: int) -> int:
    points, start, count = trees.points[fit], (node - trees.leaves) * LEAF, 0
    for place in range(start, start + LEAF, LANES):
        within = float_bits(distances_from(points, query, points, place)) <= radius
        count += count_lanes(within & (lane_numbers() < i32(trees.size - place)))
    return count


@device_function
def _count_within(trees: Trees, fit: int, first: int, radius: Lanes) -> Lanes:
    """A range count: the points within `radius` of each lane's query.

    A leaf that few of the queries need is counted for one of them at a time.
    """
    points, count = trees.points[fit], each_lane(i32(0))
    passed, height = 0, 0
    while passed < trees.leaves:
        node = node_at(trees, first >> LEAF_BITS, passed, height)
        waiting = float_bits(box_distance(trees, fit, node, points, first)) <= radius
        wanted = any_lane(waiting)
        if height == 0 and 3 * count_lanes(waiting) > 2 * LANES:
            count += _count_together(trees, fit, node, first, radius)
        elif height == 0:
            while any_lane(waiting):
                lane = first_lane(waiting)
                found = _count_alone(trees, fit, node, first + lane, in_lane(radius, lane))
                count += where(lane_numbers() == i32(lane), i32(found), i32(0))
                waiting = waiting & (lane_numbers() != i32(lane))
        passed, height = advance(passed, height, wanted)
    return count


@device_function
def _ranked_above(
    trees: Trees, fit: int, first: int, floor: Lanes, ceiling: Lanes, rank: Lanes, held: Array
) -> Lanes:
    """The `rank`-th smallest distance above `floor`, or `ceiling` if that is smaller."""
    points, distances = trees.points[fit], local(LEAF, each_lane(f32(0)))
    size, full, passed, height = 0, i64(least_lane(rank)), 0, 0
    while passed < trees.leaves:
        node = node_at(trees, first >> LEAF_BITS, passed, height)
        wanted = any_lane(float_bits(box_distance(trees, fit, node, points, first)) < ceiling)
        if wanted and height == 0:
            leaf_distances(trees, fit, node, points, first, distances)
            for member in range(LEAF):
                bits = float_bits(distances[member])
                size = hold(held, size, where(bits > floor, bits, ABOVE_ALL), ceiling)
            if any_lane(size > full):
                size, ceiling = thin_out(held, size, ceiling, rank)
                full = min(size + (3 * size >> 2), held.shape[0] - LEAF)
        passed, height = advance(passed, height, wanted)
    return select(held, size, ceiling, rank, each_lane(i32(0)))


@device_function
def _log_ratio(count: Lanes, other: Lanes) -> Lanes:
    """Roughly, and in the units of a float's bits."""
    return f32(float_bits(f32(count)) - float_bits(f32(other)))


@device_function
def _bracket(
    trees: Trees, fit: int, first: int, rank: Lanes, pilot: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """A floor, a ceiling, and the rank above that floor, given the distance at `PILOT_RANK`.

    Counts grow like a power of the radius, so this is the secant method in log-log, with bisection
    as its safeguard.
    """
    low, high, left = pilot - i32(1), each_lane(ABOVE_ALL), rank
    radius, count, slope = pilot, each_lane(i32(PILOT_RANK)), each_lane(FIRST_SLOPE)
    unsettled, tries = left > HIGHEST_RANK, 0
    while any_lane(unsettled):
        step = slope * _log_ratio(rank - i32(HIGHEST_RANK // 2), count)
        guess = radius + i32(max(f32(-LARGEST_STEP), min(step, f32(LARGEST_STEP))))
        middle = low + max(i32(1), min((high >> i32(1)) - (low >> i32(1)), LARGEST_STEP))
        probe = where((guess > low) & (guess < high), guess, middle) if tries < GUESSES else middle
        found = _count_within(trees, fit, first, where(unsettled, probe, BELOW_ALL))
        growth = _log_ratio(found, count)
        slope = where(growth != f32(0), f32(probe - radius) / growth, f32(2) * slope)
        radius, count, tries = probe, found, tries + 1
        too_few = unsettled & (count < rank)
        low, left = where(too_few, radius, low), where(too_few, rank - count, left)
        high = where(count >= rank, radius, high)
        unsettled = (left > HIGHEST_RANK) & (high - i32(1) > low)
    # With more left, the bracket has closed on tied distances, and any rank gives its ceiling.
    return low, high, min(left, i32(HIGHEST_RANK))


@kernel(lanes=LEAF, packets=True, fixed_axes="axis")
def select_core_distances(
    fit: int,
    first: int,
    trees: Trees,
    ranks: Annotated[I32, "entry"],
    cores: Annotated[F32, "entry place"],
) -> None:
    """cores[p] = the `ranks[fit]`-th least |p - q|^2 over all points q, p included."""
    floor, ceiling, rank = each_lane(BELOW_ALL), each_lane(ABOVE_ALL), each_lane(ranks[fit])
    held = buffer(ROOM, ceiling)
    if ranks[fit] > HIGHEST_RANK:
        pilot = _ranked_above(trees, fit, first, floor, ceiling, each_lane(i32(PILOT_RANK)), held)
        floor, ceiling, rank = _bracket(trees, fit, first, rank, pilot)
    core = _ranked_above(trees, fit, first, floor, ceiling, rank, held)
    store(cores[fit], first, bits_float(core))


def core_distances(engine: Engine, trees: Trees, min_samples: list[int]) -> Any:
    """By place, the squared distance to the `min_samples`-th nearest other point."""
    ranks, cores = (
        np.minimum(np.add(min_samples, 1), trees.size),
        engine.empty(trees.rows.shape, np.float32),
    )
    in_warps = not engine.shares_host_memory and engine.packet_size(select_high_ranks) > 1
    by_histogram = in_warps & (ranks > HIGHEST_RANK)
    others = engine.upload(np.where(by_histogram, 1, ranks), np.int32)
    engine.launch(select_core_distances, cores.shape, trees, others, cores)
    if by_histogram.any():
        engine.launch(
            select_high_ranks,
            cores.shape,
            widen(engine, trees),
            engine.upload(ranks, np.int32),
            cores,
        )
    return cores
