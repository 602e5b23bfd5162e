"""One epoch of UMAP's layout, in which a row moves only itself.

A row takes `PULLS` steps, each pulled by a neighbour and pushed by `BUNCH` random rows, as in UMAP.
A push is as strong one way as the other, so it is worked out once. A row meets `PAIRS` rows ahead
of it and leaves the strengths for them; they take their recoil in the next epoch, when those are
safe to read. Steps take fresh pushes and recoils in turn. Summing an epoch's pushes first would be
simpler, but then thin groups break into clumps.
"""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.language import (
    DIMS,
    F32,
    I32,
    LANES,
    Array,
    Lanes,
    device_function,
    each_lane,
    f32,
    fma,
    gather_rows,
    i64,
    kernel,
    load,
    local,
    prefetch,
    store,
    store_rows,
)
from starfold_gpu.fitting.algebra import split
from starfold_gpu.fitting.arithmetic import uniform
from starfold_gpu.fitting.forces import Curve, attraction, load_curve, repulsion
from starfold_gpu.fitting.seats import PAIRS, PULLS, SHIFT_STREAM, STRIP, TURNS, Slots

BUNCH = 2 * PAIRS // PULLS
AGES = 3  # of the layout: the last epoch's, this one's and the next one's
FASTEST_PACE = np.float32(2)
CLOSEST = np.float32(1e-12)  # a squared distance
CACHED_VALUES = 2**16  # a larger layout is fetched ahead, as it no longer stays in a CPU's cache
_AHEAD, _BEHIND = 0, 1


class Schedule(NamedTuple):
    curves: Annotated[F32, "fit term"]
    shifts: Annotated[I32, "fit epoch side"]  # seats to the first row met, and to the first recoil
    rows: int


class State(NamedTuple):
    """Each epoch reads one part and writes the next. Pulls read by seat, and pushes by axis."""

    by_seat: Annotated[F32, "fit parity seat padded_axis"]
    by_axis: Annotated[F32, "fit age axis seat"]
    pushes: Annotated[F32, "fit parity pair seat"]


@kernel()
def draw_shifts(fit: int, epoch: int, slots: Slots, schedule: Schedule) -> None:
    rows, epochs = schedule.rows, schedule.shifts.shape[1]
    shift = i64(uniform(slots.seeds[fit], SHIFT_STREAM, epoch) * rows)
    schedule.shifts[fit, epoch, _AHEAD] = shift
    schedule.shifts[fit, (epoch + 1) % epochs, _BEHIND] = (PAIRS * rows - shift - PAIRS + 1) % rows


@device_function
def _seat_on(first: int, shift: int, rows: int) -> int:
    seat = shift + (first if first < rows else first % rows)
    return seat if seat < rows else seat - rows


@device_function
def _leave_pushes(pushes: Array, by_axis: Array, first: int, ahead: int, curve: Curve) -> None:
    for bunch in range(0, pushes.shape[0], BUNCH):
        squared = local(BUNCH, each_lane(CLOSEST))
        for axis in range(DIMS):
            own = load(by_axis[axis], first)
            for pair in range(BUNCH):
                gap = own - load(by_axis[axis], ahead + bunch + pair)
                squared[pair] = fma(gap, gap, squared[pair])
        for pair in range(BUNCH):
            store(pushes[bunch + pair], first, repulsion(squared[pair], curve))


@device_function
def _take_step(
    own: Array,
    neighbour: Array,
    pushes: Array,
    by_axis: Array,
    first: int,
    others: int,
    rate: Lanes,
    curve: Curve,
) -> None:
    """One pull, and a bunch of pushes between where this row and the others stood in `by_axis`."""
    squared, total = each_lane(CLOSEST), each_lane(f32(0))
    for axis in range(DIMS):
        squared = fma(own[axis] - neighbour[axis], own[axis] - neighbour[axis], squared)
    # Twice, as UMAP also moves a row when it is the far end of a sampled edge.
    pull = f32(-2) * rate * attraction(squared, curve)
    for pair in range(BUNCH):
        pushes[pair] *= f32(-1) * rate
        total -= pushes[pair]
    for axis in range(DIMS):  # the sum of push * (stood - other), multiplied out
        moved = load(by_axis[axis], first) * total
        for pair in range(BUNCH):
            moved = fma(load(by_axis[axis], others + pair), pushes[pair], moved)
        own[axis] = fma(own[axis] - neighbour[axis], pull, own[axis] + moved)


@device_function
def _fetch(by_seat: Array, neighbours: Array) -> None:
    for lane in range(LANES):
        prefetch(by_seat, neighbours[lane])


@kernel(lanes=STRIP)
def run_epoch(
    step: int, fit: int, first: int, slots: Slots, schedule: Schedule, state: State
) -> None:
    parity, curve = step & 1, load_curve(schedule.curves[fit])
    now, left = state.by_axis[fit, step % AGES], state.pushes[fit]
    # UMAP samples a row's edges `degree` times an epoch; here PULLS pulls carry that weight.
    pace = min(load(slots.degrees[fit], first) / f32(PULLS), FASTEST_PACE)
    rate = pace * (f32(1) - f32(step) / f32(schedule.shifts.shape[1]))
    ahead = _seat_on(first, i64(schedule.shifts[fit, step, _AHEAD]), schedule.rows)
    behind = _seat_on(first, i64(schedule.shifts[fit, step, _BEHIND]), schedule.rows)
    _leave_pushes(left[parity], now, first, ahead, curve)

    own, neighbour = local(DIMS, each_lane(f32(0))), local(DIMS, each_lane(f32(0)))
    for axis in range(DIMS):
        own[axis] = load(now[axis], first)
    by_seat, neighbours = state.by_seat[fit, parity], slots.neighbours[fit, step % TURNS]
    strip, place = split(first, STRIP)
    for pull in range(PULLS):
        if schedule.rows * DIMS > CACHED_VALUES:
            _fetch(by_seat, neighbours[min(strip + 1, neighbours.shape[0] - 1), pull])
        gather_rows(neighbour, by_seat, neighbours[strip, pull], place)
        bunch, recoil, pushes = (pull >> 1) * BUNCH, pull & 1, local(BUNCH, each_lane(f32(0)))
        others = bunch + (behind if recoil else ahead)
        for pair in range(BUNCH):
            if recoil:  # the furthest behind met this row last
                pushes[pair] = load(left[1 - parity, PAIRS - 1 - bunch - pair], others + pair)
            else:
                pushes[pair] = load(left[parity, bunch + pair], first)
        stood = state.by_axis[fit, (step + AGES - recoil) % AGES]
        _take_step(own, neighbour, pushes, stood, first, others, rate, curve)

    store_rows(state.by_seat[fit, 1 - parity], first, own)
    for axis in range(DIMS):
        store(state.by_axis[fit, (step + 1) % AGES, axis], first, own[axis])
