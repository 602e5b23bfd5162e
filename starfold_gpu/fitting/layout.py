"""UMAP's layout, by an optimiser in which a row moves only itself.

Each row draws `SLOTS` neighbours in proportion to its fuzzy weights. In an epoch it takes `PULLS`
steps, each pulled by its next neighbour and pushed by `PUSHES` random rows, all as they stood in
the last epoch. Rows sit in shuffled *seats*, so "the row some seats further on" is a random one,
and neighbouring lanes or threads read neighbouring memory. Seats past the last row repeat the
first rows, computing the very same numbers, so that those reads need not wrap round.

Fits with fewer components than their batch keep zeros in the other axes, which changes no bit.
"""

import functools
from collections.abc import Sequence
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
    device_function,
    each_lane,
    f32,
    f64,
    fma,
    gather_rows,
    i64,
    kernel,
    load,
    local,
    prefetch,
    round_up,
    sqrt,
    store,
    store_rows,
)
from starfold_gpu.fitting.arithmetic import key_row, key_value, uniform
from starfold_gpu.fitting.forces import Curve, attraction, curve_terms, load_curve, repulsion
from starfold_gpu.fitting.fuzzy import Memberships, edge_weight
from starfold_gpu.fitting.graph import Graphs, edge_at, edge_count, first_twin
from starfold_gpu.fitting.params import Params

STRIP = 16  # seats that the CPU moves at once
SLOTS, PULLS, PUSHES = 64, 8, 5
SLOT_STRIDE = 25  # near SLOTS over the golden ratio squared: each epoch gets near and far edges
FASTEST_PACE = np.float32(2)
START_SPREAD = np.float32(2.9)  # the deviation of UMAP's start, uniform on [0, 10]
START_EDGE = np.float32(10)
# Above these rows the start grows to keep its density: a large layout has too few epochs to
# expand, and its groups would lie on each other.
ROOMY_ROWS, WIDEST_START = 10_000, np.float32(5)
JITTER = 2e-3
CACHED_VALUES = 2**16  # a larger layout is fetched ahead, as it no longer stays in a CPU's cache
_SLOT_STREAM, _SHIFT_STREAM, _JITTER_STREAM = 0, 1, 2


class Seating(NamedTuple):
    row_at: Annotated[I32, "seat"]
    seat_of: Annotated[I32, "row"]


class Schedule(NamedTuple):
    """Who pulls and pushes whom, and how hard."""

    seeds: Annotated[I64, "fit"]
    curves: Annotated[F32, "fit term"]
    slots: Annotated[I32, "fit slot seat"]
    paces: Annotated[F32, "fit seat"]
    shifts: Annotated[I32, "fit epoch pull"]
    rows: int


class Positions(NamedTuple):
    """The layout of two epochs in turn, by seat for the pulls and by axis for the pushes."""

    by_seat: Annotated[F32, "fit parity seat axis"]
    by_axis: Annotated[F32, "fit parity axis seat"]


def count_epochs(rows: int) -> int:
    return 500 if rows <= 10_000 else 200


def count_seats(rows: int) -> int:
    return round_up(rows + STRIP + PUSHES, STRIP)


@kernel()
def fill_slots(
    fit: int,
    seat: int,
    graphs: Graphs,
    memberships: Memberships,
    seating: Seating,
    schedule: Schedule,
) -> None:
    """Systematic sampling: an edge gets its share of the slots, rounded up or down at random."""
    subset, reach = i64(memberships.source[fit]), i64(memberships.reach[fit])
    row = i64(seating.row_at[seat])
    edges = edge_count(graphs, subset, row, reach)
    degree = 0.0
    for index in range(edges):
        degree += f64(
            edge_weight(memberships, fit, row, edge_at(graphs, subset, row, reach, index))
        )
    draw = uniform(schedule.seeds[fit], _SLOT_STREAM, row) * SLOTS
    rotation = i64(draw)
    filled, passed = 0, 0.0
    for index in range(edges):
        key = edge_at(graphs, subset, row, reach, index)
        passed += f64(edge_weight(memberships, fit, row, key))
        while filled < SLOTS and (filled + draw - rotation) * degree <= passed * SLOTS:
            slot = (filled * SLOT_STRIDE + rotation) & (SLOTS - 1)
            schedule.slots[fit, slot, seat] = seating.seat_of[key_row(key)]
            filled += 1
    # UMAP samples a row's edges `degree` times an epoch; here PULLS steps carry that weight.
    schedule.paces[fit, seat] = min(f32(degree / PULLS), FASTEST_PACE)


@kernel()
def draw_shifts(fit: int, epoch: int, schedule: Schedule) -> None:
    """An epoch's pushes come from consecutive seats, which stay in cache, and never a row's own."""
    others = max(schedule.rows - PUSHES, 1)
    base = i64(uniform(schedule.seeds[fit], _SHIFT_STREAM, epoch) * others)
    for pull in range(PULLS):
        schedule.shifts[fit, epoch, pull] = 1 + (base + pull * PUSHES) % others


@kernel()
def take_seats(
    fit: int,
    seat: int,
    starts: Annotated[F32, "subset row component"],
    sources: Annotated[I32, "fit"],
    components: Annotated[I32, "fit"],
    seeds: Annotated[I64, "fit"],
    seating: Seating,
    positions: Positions,
) -> None:
    row, crowding = seating.row_at[seat], f32(starts.shape[1]) / f32(ROOMY_ROWS)
    widening = min(sqrt(max(crowding, f32(1))), WIDEST_START)
    for axis in range(positions.by_seat.shape[3]):
        value = f32(0)
        if axis < components[fit]:
            value = widening * max(
                -START_EDGE, min(START_SPREAD * starts[sources[fit], row, axis], START_EDGE)
            )
            value += f32(JITTER * (uniform(seeds[fit], _JITTER_STREAM + axis, row) - 0.5))
        positions.by_seat[fit, 0, seat, axis] = value
        positions.by_axis[fit, 0, axis, seat] = value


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
def _fetch_next_strip(by_seat: Array, neighbours: Array, first: int) -> None:
    for lane in range(LANES):
        prefetch(by_seat, neighbours[min(first + LANES, neighbours.shape[0] - LANES) + lane])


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


@kernel(lanes=STRIP)
def run_epoch(step: int, fit: int, first: int, schedule: Schedule, positions: Positions) -> None:
    now, curve = step & 1, load_curve(schedule.curves[fit])
    rate = load(schedule.paces[fit], first) * (f32(1) - f32(step) / f32(schedule.shifts.shape[1]))
    own, neighbour = local(DIMS, each_lane(f32(0))), local(DIMS, each_lane(f32(0)))
    _load_point(own, positions.by_axis[fit, now], first)
    home = first if first < schedule.rows else first % schedule.rows
    for pull in range(PULLS):
        slot = (step * PULLS + pull) & (SLOTS - 1)
        if schedule.rows * DIMS > CACHED_VALUES:
            _fetch_next_strip(positions.by_seat[fit, now], schedule.slots[fit, slot], first)
        gather_rows(neighbour, positions.by_seat[fit, now], schedule.slots[fit, slot], first)
        seat = home + schedule.shifts[fit, step, pull]
        seat = seat if seat < schedule.rows else seat - schedule.rows
        _take_step(own, neighbour, positions.by_axis[fit, now], seat, rate, curve)
    store_rows(positions.by_seat[fit, 1 - now], first, own)
    for axis in range(DIMS):
        store(positions.by_axis[fit, 1 - now, axis], first, own[axis])


@kernel()
def leave_seats(
    fit: int,
    row: int,
    graphs: Graphs,
    memberships: Memberships,
    seating: Seating,
    positions: Positions,
    parity: int,
    layouts: Annotated[F32, "fit row axis"],
) -> None:
    # A row that lists only its own repeats has nothing to place it by: the pile is one point.
    piled = key_value(memberships.last_key[fit, row]) == f32(0)
    seat = seating.seat_of[first_twin(graphs, memberships.source[fit], row) if piled else row]
    for axis in range(layouts.shape[2]):
        layouts[fit, row, axis] = positions.by_seat[fit, parity, seat, axis]


@functools.lru_cache(maxsize=2)
def _seating(rows: int) -> tuple[np.ndarray, np.ndarray]:
    shuffled = np.random.default_rng(0).permutation(rows).astype(np.int32)
    return np.resize(shuffled, count_seats(rows)), np.argsort(shuffled).astype(np.int32)


def seat_rows(engine: Engine, rows: int) -> Seating:
    return Seating(*(engine.upload(part, np.int32) for part in _seating(rows)))


def lay_out(
    engine: Engine,
    graphs: Graphs,
    starts: Any,
    seating: Seating,
    memberships: Memberships,
    settings: Sequence[Params],
    seeds: Sequence[int],
) -> Any:
    """Float32 layouts of shape (fit, row, axis), as wide as the widest setting."""
    count, rows = len(settings), starts.shape[1]
    seats, epochs = count_seats(rows), count_epochs(rows)
    components = [setting.n_components for setting in settings]
    dims = max(components)
    schedule = Schedule(
        seeds=engine.upload(seeds, np.int64),
        curves=engine.upload([curve_terms(setting.min_dist) for setting in settings], np.float32),
        slots=engine.empty((count, SLOTS, seats), np.int32),
        paces=engine.empty((count, seats), np.float32),
        shifts=engine.empty((count, epochs, PULLS), np.int32),
        rows=rows,
    )
    positions = Positions(
        by_seat=engine.empty((count, 2, seats, dims), np.float32),
        by_axis=engine.empty((count, 2, dims, seats), np.float32),
    )
    grid, widths = (count, seats), engine.upload(components, np.int32)
    engine.launch(fill_slots, grid, graphs, memberships, seating, schedule)
    engine.launch(draw_shifts, (count, epochs), schedule)
    origin = starts, memberships.source, widths, schedule.seeds
    engine.launch(take_seats, grid, *origin, seating, positions)
    engine.launch(run_epoch, grid, schedule, positions, steps=epochs, dims=dims)
    layouts = engine.empty((count, rows, dims), np.float32)
    ending = seating, positions, epochs & 1, layouts
    engine.launch(leave_seats, (count, rows), graphs, memberships, *ending)
    return layouts
