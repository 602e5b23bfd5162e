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
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import uniform
from starfold_gpu.fitting.umap.forces import GAIN, NEAREST, PULL, PUSH, SOFTENING, find_strengths
from starfold_gpu.fitting.umap.sampling import PULLS, PUSHES, SHIFT_STREAM, STRIP, TURNS, Slots

FORCES = 1 + PUSHES  # in a step
FASTEST_PACE = np.float32(2)
CACHED_VALUES = 2**19  # a larger layout is fetched ahead, as it no longer stays in a CPU's cache


class Schedule(NamedTuple):
    curves: Annotated[F32, "fit force term"]
    shifts: Annotated[I32, "fit epoch pull"]
    rows: int


class State(NamedTuple):
    """The layout of two epochs in turn, by seat for the pulls and by axis for the pushes.

    After the last axis comes each seat's `_half_norm`.
    """

    by_seat: Annotated[F32, "fit parity seat padded_axis"]
    by_axis: Annotated[F32, "fit parity axis_or_norm seat"]


@kernel()
def draw_shifts(fit: int, epoch: int, slots: Slots, schedule: Schedule) -> None:
    """An epoch's pushes come from consecutive seats, which stay in cache, and never a row's own."""
    others = max(schedule.rows - PUSHES, 1)
    base = i64(uniform(slots.seeds[fit], SHIFT_STREAM, epoch) * others)
    for pull in range(PULLS):
        schedule.shifts[fit, epoch, pull] = 1 + (base + pull * PUSHES) % others


@device_function
def _half_norm(point: Array) -> Lanes:
    """Two of these, less their points' dot product, make half of a softened squared distance."""
    norm = each_lane(f32(0.5) * SOFTENING)
    for axis in range(DIMS):
        norm = fma(point[axis], point[axis], norm)
    return f32(0.5) * norm


@device_function
def _load_point(point: Array, by_axis: Array, first: int) -> None:
    for axis in range(DIMS):
        point[axis] = load(by_axis[axis], first)


@device_function
def _measure(squared: Array, own: Array, neighbour: Array, by_axis: Array, seat: int) -> None:
    """A push's distance comes from a dot product: half the work, and softening hides its error."""
    norm, squared[PULL] = _half_norm(own), each_lane(NEAREST)
    for push in range(PUSHES):
        squared[PUSH + push] = load(by_axis[DIMS], seat + push)
    for axis in range(DIMS):
        gap, opposite = own[axis] - neighbour[axis], f32(-1) * own[axis]
        squared[PULL] = fma(gap, gap, squared[PULL])
        for push in range(PUSHES):
            stranger = load(by_axis[axis], seat + push)
            squared[PUSH + push] = fma(opposite, stranger, squared[PUSH + push])
    for push in range(PUSHES):
        squared[PUSH + push] = max(squared[PUSH + push] + norm, f32(0.5) * SOFTENING)


@device_function
def _move(own: Array, strengths: Array, neighbour: Array, by_axis: Array, seat: int) -> None:
    """own += the sum of strength * (own - other), with the terms in `own` collected."""
    others, total = local(DIMS, each_lane(f32(0))), f32(1) + strengths[PULL]
    for axis in range(DIMS):
        others[axis] = strengths[PULL] * neighbour[axis]
    for push in range(PUSHES):
        total += strengths[PUSH + push]
        for axis in range(DIMS):
            stranger = load(by_axis[axis], seat + push)
            others[axis] = fma(strengths[PUSH + push], stranger, others[axis])
    for axis in range(DIMS):
        own[axis] = fma(total, own[axis], f32(-1) * others[axis])


@device_function
def _fetch(by_seat: Array, neighbours: Array, place: int) -> None:
    for pull in range(PULLS):
        for lane in range(LANES):
            prefetch(by_seat, neighbours[pull, place + lane])


@kernel(lanes=STRIP, as_written=True)
def run_epoch(
    step: int, fit: int, first: int, slots: Slots, schedule: Schedule, state: State
) -> None:
    parity, curve, zero = step & 1, schedule.curves[fit], each_lane(f32(0))
    # UMAP samples a row's edges `degree` times an epoch; here PULLS steps carry that weight.
    pace = min(load(slots.degrees[fit], first) / f32(PULLS), FASTEST_PACE)
    rate = pace * (f32(1) - f32(step) / f32(schedule.shifts.shape[1]))
    gains, squared, strengths = local(2, zero), local(FORCES, zero), local(FORCES, zero)
    gains[PULL], gains[PUSH] = rate * curve[PULL, GAIN], rate * curve[PUSH, GAIN]
    by_seat, by_axis = state.by_seat[fit, parity], state.by_axis[fit, parity]
    own, neighbour = local(DIMS, zero), local(DIMS, zero)
    _load_point(own, by_axis, first)
    home = first if first < schedule.rows else first % schedule.rows
    neighbours = slots.neighbours[fit, step % TURNS]
    strip, place = split(first, STRIP)
    if schedule.rows * DIMS > CACHED_VALUES:
        _fetch(by_seat, neighbours[min(strip + 1, neighbours.shape[0] - 1)], place)
    for pull in range(PULLS):
        gather_rows(neighbour, by_seat, neighbours[strip, pull], place)
        seat = home + schedule.shifts[fit, step, pull]
        seat = seat if seat < schedule.rows else seat - schedule.rows
        _measure(squared, own, neighbour, by_axis, seat)
        find_strengths(strengths, squared, gains, curve)
        _move(own, strengths, neighbour, by_axis, seat)
    store_rows(state.by_seat[fit, 1 - parity], first, own)
    for axis in range(DIMS):
        store(state.by_axis[fit, 1 - parity, axis], first, own[axis])
    store(state.by_axis[fit, 1 - parity, DIMS], first, _half_norm(own))
