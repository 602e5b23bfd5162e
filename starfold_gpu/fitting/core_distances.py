"""HDBSCAN's core distances, in memory that does not grow with `min_samples`.

A walk can keep the `KEPT` smallest distances above a floor in registers. For a higher rank,
counting walks first raise the floor to within `KEPT` of it. Distances are handled as the bits
of their squares, which are ordered alike and make a bisection end.
"""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    LANES,
    Lanes,
    any_lane,
    bits_float,
    count_lanes,
    device_function,
    each_lane,
    f32,
    first_lane,
    float_bits,
    i32,
    in_lane,
    kernel,
    lane_numbers,
    local,
    store,
    where,
)
from starfold_gpu.fitting.arithmetic import FAR
from starfold_gpu.fitting.tree import (
    LEAF,
    LEAF_BITS,
    Trees,
    advance,
    box_distance,
    distances_from,
    leaf_distances,
    node_at,
)

KEPT = 16
BELOW_ALL, ABOVE_ALL = np.int32(-1), FAR.view(np.int32)
LARGEST_LEAP = np.int32(6 << 22)  # eight times the squared radius: wide walks are dear
FIRST_SLOPE = np.float32(0.6)  # of log squared radius on log count: 2 over the dimension
GUESSES = 10  # walks, after which a bisection ensures the end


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
    """A leaf that few of the queries want is counted for one of them at a time."""
    points, count = trees.points[fit], each_lane(i32(0))
    turn, height = 0, 0
    while turn < trees.leaves:
        node = node_at(trees, first >> LEAF_BITS, turn, height)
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
        turn, height = advance(turn, height, wanted)
    return count


@device_function
def _ranked_above(
    trees: Trees, fit: int, first: int, floor: Lanes, ceiling: Lanes, rank: Lanes
) -> Lanes:
    """The `rank`-th smallest distance above `floor`, or `ceiling` if that is smaller."""
    points, distances = trees.points[fit], local(LEAF, each_lane(f32(0)))
    smallest = local(KEPT, ceiling)
    for slot in range(KEPT):  # fillers in front, so that the answer ends up last
        smallest[slot] = where(rank < KEPT - slot, BELOW_ALL, ceiling)
    turn, height = 0, 0
    while turn < trees.leaves:
        node = node_at(trees, first >> LEAF_BITS, turn, height)
        gap = float_bits(box_distance(trees, fit, node, points, first))
        wanted = any_lane(gap < smallest[KEPT - 1])
        if wanted and height == 0:
            leaf_distances(trees, fit, node, points, first, distances)
            for member in range(LEAF):
                bits = float_bits(distances[member])
                carried = where(bits > floor, bits, ABOVE_ALL)
                if any_lane(carried < smallest[KEPT - 1]):
                    for slot in range(KEPT):
                        lower = min(smallest[slot], carried)
                        carried = max(smallest[slot], carried)
                        smallest[slot] = lower
        turn, height = advance(turn, height, wanted)
    return smallest[KEPT - 1]


@device_function
def _log_ratio(count: Lanes, other: Lanes) -> Lanes:
    """Roughly, and in the units of a float's bits."""
    return f32(float_bits(f32(count)) - float_bits(f32(other)))


@device_function
def _high_rank(trees: Trees, fit: int, first: int, rank: Lanes, last_kept: Lanes) -> Lanes:
    """Counts grow like a power of the radius, so the last two say where to count next."""
    low, high = last_kept - i32(1), each_lane(ABOVE_ALL)
    left = rank  # of the wanted distances, those above `low`
    radius, count, slope = last_kept, each_lane(i32(KEPT)), each_lane(FIRST_SLOPE)
    unsettled, walks = left > KEPT, 0
    while any_lane(unsettled):
        step = slope * _log_ratio(rank - i32(KEPT // 2), count)
        guess = radius + i32(max(f32(-LARGEST_LEAP), min(step, f32(LARGEST_LEAP))))
        middle = low + max(i32(1), min((high >> i32(1)) - (low >> i32(1)), LARGEST_LEAP))
        probe = where((guess > low) & (guess < high), guess, middle) if walks < GUESSES else middle
        found = _count_within(trees, fit, first, where(unsettled, probe, BELOW_ALL))
        growth = _log_ratio(found, count)
        slope = where(growth != f32(0), f32(probe - radius) / growth, f32(2) * slope)
        radius, count, walks = probe, found, walks + 1
        too_few = unsettled & (count < rank)
        low, left = where(too_few, radius, low), where(too_few, rank - count, left)
        high = where(count >= rank, radius, high)
        unsettled = (left > KEPT) & (high - i32(1) > low)
    return where(left > KEPT, high, _ranked_above(trees, fit, first, low, high, left))


@kernel(lanes=LEAF)
def select_core_distances(
    fit: int,
    first: int,
    trees: Trees,
    ranks: Annotated[I32, "entry"],
    cores: Annotated[F32, "entry place"],
) -> None:
    rank = each_lane(ranks[fit])
    core = _ranked_above(trees, fit, first, each_lane(BELOW_ALL), each_lane(ABOVE_ALL), rank)
    if ranks[fit] > KEPT:
        core = _high_rank(trees, fit, first, rank, core)
    store(cores[fit], first, bits_float(core))


def core_distances(engine: Engine, trees: Trees, min_samples: list[int]) -> Any:
    """By place, the squared distance to the `min_samples`-th nearest other point."""
    ranks = engine.upload([min(samples + 1, trees.size) for samples in min_samples], np.int32)
    cores = engine.empty(trees.rows.shape, np.float32)
    engine.launch(select_core_distances, cores.shape, trees, ranks, cores)
    return cores
