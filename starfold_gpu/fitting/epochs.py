"""One epoch of UMAP's layout, in which a row moves only itself.

A row takes `PULLS` steps, each pulled by a neighbour and pushed by `PUSHES` random rows, all as
they stood in the last epoch. Pushes are taken where the row is at that step. Working each out once
for both its rows would be quicker, but then a group that starts as a point blows itself apart.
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
from starfold_gpu.fitting.seats import PULLS, PUSHES, SHIFT_STREAM, STRIP, TURNS, Slots

FASTEST_PACE = np.float32(2)
CACHED_VALUES = 2**16  # a larger layout is fetched ahead, as it no longer stays in a CPU's cache


class Schedule(NamedTuple):
    curves: Annotated[F32, "fit term"]
    shifts: Annotated[I32, "fit epoch pull"]
    rows: int


class State(NamedTuple):
    """The layout of two epochs in turn, by seat for the pulls and by axis for the pushes."""

    by_seat: Annotated[F32, "fit parity seat padded_axis"]
    by_axis: Annotated[F32, "fit parity axis seat"]


@kernel()
def draw_shifts(fit: int, epoch: int, slots: Slots, schedule: Schedule) -> None:
    """An epoch's pushes come from consecutive seats, which stay in cache, and never a row's own."""
    others = max(schedule.rows - PUSHES, 1)
    base = i64(uniform(slots.seeds[fit], SHIFT_STREAM, epoch) * others)
    for pull in range(PULLS):
        schedule.shifts[fit, epoch, pull] = 1 + (base + pull * PUSHES) % others


@device_function
def _squared_distance(own: Array, other: Array) -> Lanes:
    squared = each_lane(f32(1e-12))
    for axis in range(DIMS):
        squared = fma(own[axis] - other[axis], own[axis] - other[axis], squared)
    return squared


@device_function
def _load_point(point: Array, by_axis: Array, first: int) -> None:
    for axis in range(DIMS):
        point[axis] = load(by_axis[axis], first)


@device_function
def _take_step(
    own: Array, neighbour: Array, by_axis: Array, seat: int, rate: Lanes, curve: Curve
) -> None:
    """All six forces are taken at one position, so that none has to wait for another."""
    stranger, pushes = local(DIMS, each_lane(f32(0))), local(PUSHES, each_lane(f32(0)))
    # Twice, as UMAP also moves a row when it is the far end of a sampled edge.
    pull = f32(-2) * rate * attraction(_squared_distance(own, neighbour), curve)
    for push in range(PUSHES):
        _load_point(stranger, by_axis, seat + push)
        pushes[push] = _squared_distance(own, stranger)
    for push in range(PUSHES):
        pushes[push] = rate * repulsion(pushes[push], curve)
    for axis in range(DIMS):
        moved = fma(own[axis] - neighbour[axis], pull, own[axis])
        for push in range(PUSHES):
            moved = fma(own[axis] - load(by_axis[axis], seat + push), pushes[push], moved)
        own[axis] = moved


@device_function
def _fetch(by_seat: Array, neighbours: Array) -> None:
    for lane in range(LANES):
        prefetch(by_seat, neighbours[lane])


@kernel(lanes=STRIP)
def run_epoch(
    step: int, fit: int, first: int, slots: Slots, schedule: Schedule, state: State
) -> None:
    parity, curve = step & 1, load_curve(schedule.curves[fit])
    # UMAP samples a row's edges `degree` times an epoch; here PULLS steps carry that weight.
    pace = min(load(slots.degrees[fit], first) / f32(PULLS), FASTEST_PACE)
    rate = pace * (f32(1) - f32(step) / f32(schedule.shifts.shape[1]))
    by_seat, by_axis = state.by_seat[fit, parity], state.by_axis[fit, parity]
    own, neighbour = local(DIMS, each_lane(f32(0))), local(DIMS, each_lane(f32(0)))
    _load_point(own, by_axis, first)
    home = first if first < schedule.rows else first % schedule.rows
    neighbours = slots.neighbours[fit, step % TURNS]
    strip, place = split(first, STRIP)
    for pull in range(PULLS):
        if schedule.rows * DIMS > CACHED_VALUES:
            _fetch(by_seat, neighbours[min(strip + 1, neighbours.shape[0] - 1), pull])
        gather_rows(neighbour, by_seat, neighbours[strip, pull], place)
        seat = home + schedule.shifts[fit, step, pull]
        seat = seat if seat < schedule.rows else seat - schedule.rows
        _take_step(own, neighbour, by_axis, seat, rate, curve)
    store_rows(state.by_seat[fit, 1 - parity], first, own)
    for axis in range(DIMS):
        store(state.by_axis[fit, 1 - parity, axis], first, own[axis])
