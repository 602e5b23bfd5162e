"""UMAP's layout: rows take their seats, move for some epochs, and leave.

Fits with fewer components than their batch keep zeros in the other axes, which changes no bit.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, I32, I64, f32, fma, kernel, row_width, sqrt
from starfold_gpu.fitting.neighbours.graph import Graphs, first_twin
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.primitives.arithmetic import key_value, uniform
from starfold_gpu.fitting.umap.epochs import Schedule, State, draw_shifts, run_epoch
from starfold_gpu.fitting.umap.forces import SOFTENING, UNIT, curve_terms
from starfold_gpu.fitting.umap.fuzzy import Memberships
from starfold_gpu.fitting.umap.sampling import (
    JITTER_STREAM,
    PULLS,
    SLOTS,
    STRIP,
    TURNS,
    Seating,
    Slots,
    count_seats,
    fill_slots,
)

START_SPREAD = np.float32(2.9)  # the deviation of UMAP's start, uniform on [0, 10]
START_EDGE = np.float32(10)
# Above these rows the start grows to keep its density: a large layout has too few epochs to
# expand, and its groups would lie on each other.
ROOMY_ROWS, WIDEST_START = 10_000, np.float32(5)
JITTER = 2e-3


def count_epochs(rows: int) -> int:
    return 500 if rows <= 10_000 else 200


def layout_bytes(rows: int, components: int) -> int:
    per_seat = SLOTS + 2 * (components + 1) + 2 * row_width(components)
    return 4 * (count_seats(rows) * per_seat + PULLS * count_epochs(rows))


@kernel()
def take_seats(
    fit: int,
    seat: int,
    starts: Annotated[F32, "subset row component"],
    sources: Annotated[I32, "fit"],
    components: Annotated[I32, "fit"],
    seeds: Annotated[I64, "fit"],
    seating: Seating,
    state: State,
) -> None:
    row, crowding = seating.row_at[seat], f32(starts.shape[1]) / f32(ROOMY_ROWS)
    widening = min(sqrt(max(crowding, f32(1))), WIDEST_START)
    axes, norm = state.by_axis.shape[2] - 1, f32(0.5) * SOFTENING
    for axis in range(axes):
        value = f32(0)
        if axis < components[fit]:
            value = widening * max(
                -START_EDGE, min(START_SPREAD * starts[sources[fit], row, axis], START_EDGE)
            )
            value += f32(JITTER * (uniform(seeds[fit], JITTER_STREAM + axis, row) - 0.5))
        value *= UNIT
        norm = fma(value, value, norm)
        state.by_seat[fit, 0, seat, axis] = value
        state.by_axis[fit, 0, axis, seat] = value
    state.by_axis[fit, 0, axes, seat] = f32(0.5) * norm


@kernel()
def leave_seats(
    fit: int,
    row: int,
    graphs: Graphs,
    memberships: Memberships,
    seating: Seating,
    state: State,
    parity: int,
    layouts: Annotated[F32, "fit row axis"],
) -> None:
    # A row that lists only its own repeats has nothing to place it by: the pile is one point.
    piled = key_value(memberships.last_key[fit, row]) == f32(0)
    seat = seating.seat_of[first_twin(graphs, memberships.source[fit], row) if piled else row]
    for axis in range(layouts.shape[2]):
        layouts[fit, row, axis] = state.by_seat[fit, parity, seat, axis] / UNIT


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
    slots = Slots(
        seeds=engine.upload(seeds, np.int64),
        neighbours=engine.empty((count, TURNS, seats // STRIP, PULLS, STRIP), np.int32),
        degrees=engine.empty((count, seats), np.float32),
    )
    schedule = Schedule(
        curves=engine.upload([curve_terms(setting.min_dist) for setting in settings], np.float32),
        shifts=engine.empty((count, epochs, PULLS), np.int32),
        rows=rows,
    )
    state = State(
        by_seat=engine.empty((count, 2, seats, row_width(dims)), np.float32),
        by_axis=engine.empty((count, 2, dims + 1, seats), np.float32),
    )
    grid, widths = (count, seats), engine.upload(components, np.int32)
    engine.launch(fill_slots, grid, graphs, memberships, seating, slots)
    engine.launch(draw_shifts, (count, epochs), slots, schedule)
    engine.launch(take_seats, grid, starts, memberships.source, widths, slots.seeds, seating, state)
    engine.launch(run_epoch, grid, slots, schedule, state, steps=epochs, dims=dims)
    layouts = engine.empty((count, rows, dims), np.float32)
    ending = seating, state, epochs & 1, layouts
    engine.launch(leave_seats, (count, rows), graphs, memberships, *ending)
    return layouts
