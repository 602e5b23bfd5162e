"""One epoch of UMAP's stochastic gradient descent, in which a row moves only itself.

A row makes `UPDATES` updates. In each it is attracted by one neighbour and repelled by `NEGATIVES`
negative samples, all as they stood in the last epoch. Each repulsion is computed where the row is
at that update. Computing it once for both its rows would be quicker, but then a group that starts
as a point blows itself apart.
"""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.language import (
    DIMS,
    F32,
    LANES,
    Array,
    Lanes,
    device_function,
    each_lane,
    f32,
    fma,
    gather_rows,
    i64,
    in_lane,
    kernel,
    load,
    load_rows,
    local,
    prefetch,
    store,
    store_rows,
)
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.umap.forces import (
    ATTRACTION,
    GAIN,
    REPULSION,
    SMALLEST_SQUARED,
    SOFTENING,
    find_strengths,
)
from starfold_gpu.fitting.umap.sampling import CYCLE, NEGATIVES, STRIP, UPDATES, SampledEdges
from starfold_gpu.fitting.umap.schedule import Schedule

FORCES = 1 + NEGATIVES  # in an update
MAX_WEIGHT = np.float32(2)


class State(NamedTuple):
    """The layout and its pool of negative samples, both double-buffered by the epoch's parity.

    Attractions gather whole rows from `by_position`. Repulsions read runs of slots from `pool`,
    which has each one's `_half_norm` after the last axis.

    With momentum both hold where the rows are headed. If the repulsions read where they were, a
    moving group would be driven on by its own trail.
    """

    by_position: Annotated[F32, "fit parity position padded_axis"]
    pool: Annotated[F32, "fit parity axis_or_norm slot"]
    reached: Annotated[F32, "fit axis position"]  # by the last epoch's updates, before its momentum


@device_function
def _half_norm(point: Array) -> Lanes:
    """h(y) = |y|^2 / 2 + SOFTENING / 4, so that h(y) + h(z) - y.z = (|y - z|^2 + SOFTENING) / 2."""
    norm = each_lane(f32(0.5) * SOFTENING)
    for axis in range(DIMS):
        norm = fma(point[axis], point[axis], norm)
    return f32(0.5) * norm


@device_function
def offer_to_pool(pool: Array, point: Array, first: int, epoch: int, schedule: Schedule) -> None:
    """Put the rows from position `first` on, or the one whose turn it is, in that epoch's pool."""
    norm = _half_norm(point)
    if schedule.window == 0:
        for axis in range(DIMS):
            store(pool[axis], first, point[axis])
        store(pool[DIMS], first, norm)
        return
    strip, place = split(first, STRIP)
    lane = (strip + epoch - place) & (STRIP - 1)
    if lane < LANES and strip < schedule.slots:
        slot = i64(schedule.slot_of[strip])
        while slot < pool.shape[1]:  # the slots past the last repeat the first
            for axis in range(DIMS):
                pool[axis, slot] = in_lane(point[axis], lane)
            pool[DIMS, slot] = in_lane(norm, lane)
            slot += schedule.slots


@device_function
def _squared_distances(
    squared: Array, own: Array, neighbour: Array, pool: Array, slot: int
) -> None:
    """To the neighbour; and, softened and halved, to each negative sample.

    Those come from a dot product, which is half the work. The softening hides its rounding.
    """
    norm, squared[ATTRACTION] = _half_norm(own), each_lane(SMALLEST_SQUARED)
    for negative in range(NEGATIVES):
        squared[REPULSION + negative] = load(pool[DIMS], slot + negative)
    for axis in range(DIMS):
        gap, opposite = own[axis] - neighbour[axis], f32(-1) * own[axis]
        squared[ATTRACTION] = fma(gap, gap, squared[ATTRACTION])
        for negative in range(NEGATIVES):
            other = load(pool[axis], slot + negative)
            squared[REPULSION + negative] = fma(opposite, other, squared[REPULSION + negative])
    for negative in range(NEGATIVES):
        softened = squared[REPULSION + negative] + norm
        squared[REPULSION + negative] = max(softened, f32(0.5) * SOFTENING)


@device_function
def _apply_gradient(own: Array, strengths: Array, neighbour: Array, pool: Array, slot: int) -> None:
    """own += the sum of strength * (own - other), with the terms in `own` collected."""
    others, total = local(DIMS, each_lane(f32(0))), f32(1) + strengths[ATTRACTION]
    for axis in range(DIMS):
        others[axis] = strengths[ATTRACTION] * neighbour[axis]
    for negative in range(NEGATIVES):
        total += strengths[REPULSION + negative]
        for axis in range(DIMS):
            other = load(pool[axis], slot + negative)
            others[axis] = fma(strengths[REPULSION + negative], other, others[axis])
    for axis in range(DIMS):
        own[axis] = fma(total, own[axis], f32(-1) * others[axis])


@device_function
def _anchor(first: int, schedule: Schedule) -> int:
    """The slot from which the negative samples of that position are counted."""
    # With no window, a position past the last row computes the very numbers of the one it repeats.
    slot = first
    if schedule.window > 0:
        slot = (first & (schedule.window - 1)) + (first & -schedule.window) // STRIP
    return slot if slot < schedule.slots else slot % schedule.slots


@device_function
def _look_ahead(own: Array, reached: Array, first: int, momentum: float) -> None:
    for axis in range(DIMS):
        velocity = own[axis] - load(reached[axis], first)
        store(reached[axis], first, own[axis])
        own[axis] = fma(velocity, momentum, own[axis])


@device_function
def _prefetch_update(
    by_position: Array, pool: Array, neighbours: Array, first: int, update: int, slot: int
) -> None:
    """What later strips read in this update. Even the runs are too many for a CPU to notice."""
    strip, place = split(first, STRIP)
    last = neighbours.shape[0] - 1
    for lane in range(LANES):
        prefetch(by_position, neighbours[min(strip + 1, last), update, place + lane])
    prefetch(neighbours[min(strip + 4, last), update], place)
    for axis in range(DIMS + 1):
        prefetch(pool[axis], slot + 2 * STRIP)


@kernel(lanes=STRIP, as_written=True)
def run_epoch(
    step: int, fit: int, first: int, sampled: SampledEdges, schedule: Schedule, state: State
) -> None:
    """Epoch `step` of UMAP's optimisation, for the rows y from position `first` on.

    With s the squared distance to the other row and t = s + 0.01, each update is

        y += rate * (sum over negative samples z of 2b (y - z) / (t + a t^(1 + b))
                     - 4b (y - neighbour) / (s + s^(1 - b) / a))
        rate = min(degree / UPDATES, MAX_WEIGHT) * rates[step]

    Then y += momenta[step] * (y - the y that the last epoch's updates reached).
    """
    parity, curve, zero = step & 1, schedule.curves[fit], each_lane(f32(0))
    # UMAP samples a row's edges `degree` times an epoch; here its updates carry that weight.
    weight = min(load(sampled.degrees[fit], first) / f32(UPDATES), MAX_WEIGHT)
    rate = weight * schedule.rates[fit, step]
    gains, squared, strengths = local(2, zero), local(FORCES, zero), local(FORCES, zero)
    gains[ATTRACTION] = rate * curve[ATTRACTION, GAIN]
    gains[REPULSION] = rate * curve[REPULSION, GAIN]
    by_position, pool = state.by_position[fit, parity], state.pool[fit, parity]
    own, neighbour = local(DIMS, zero), local(DIMS, zero)
    load_rows(own, by_position, first)
    anchor = _anchor(first, schedule)
    neighbours = sampled.neighbours[fit, step % CYCLE]
    strip, place = split(first, STRIP)
    for update in range(UPDATES):
        slot = anchor + schedule.shifts[fit, step, update]
        slot = slot if slot < schedule.slots else slot - schedule.slots
        # All at once, these would stall the arithmetic.
        _prefetch_update(by_position, pool, neighbours, first, update, slot)
        gather_rows(neighbour, by_position, neighbours[strip, update], place)
        _squared_distances(squared, own, neighbour, pool, slot)
        find_strengths(strengths, squared, gains, curve)
        _apply_gradient(own, strengths, neighbour, pool, slot)
    if schedule.momenta[fit, step] > f32(0):
        _look_ahead(own, state.reached[fit], first, schedule.momenta[fit, step])
    store_rows(state.by_position[fit, 1 - parity], first, own)
    offer_to_pool(state.pool[fit, 1 - parity], own, first, step + 1, schedule)
