"""Where a layout's rows sit, and the neighbours that each draws to be pulled by.

Rows sit in shuffled *seats*, so "the row some seats further on" is a random one, and neighbouring
lanes or threads read neighbouring memory. Seats past the last row repeat the first rows, computing
the very same numbers, so that those reads need not wrap round.
"""

import functools
from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    LANES,
    device_function,
    f32,
    f64,
    i64,
    in_lane,
    kernel,
    round_up,
)
from starfold_gpu.fitting.algebra import split
from starfold_gpu.fitting.arithmetic import key_row, uniform
from starfold_gpu.fitting.fuzzy import Memberships, edge_weights
from starfold_gpu.fitting.graph import Graphs, edge_count, edges_from

STRIP = 16  # seats that the CPU moves at once
PUSHES = 5  # in a step, from consecutive seats
PULLS, TURNS = 8, 8  # an epoch's neighbours, and the epochs before they come round again
SLOTS = PULLS * TURNS
SLOT_STRIDE = 25  # near SLOTS over the golden ratio squared: each epoch gets near and far edges
EDGES_AT_ONCE = 8
SLOT_STREAM, SHIFT_STREAM, JITTER_STREAM = 0, 1, 2  # of a fit's random numbers


class Seating(NamedTuple):
    row_at: Annotated[I32, "seat"]
    seat_of: Annotated[I32, "row"]


class Slots(NamedTuple):
    seeds: Annotated[I64, "fit"]
    neighbours: Annotated[I32, "fit turn strip pull lane"]  # their seats
    degrees: Annotated[F32, "fit seat"]  # the sum of a row's fuzzy weights


def count_seats(rows: int) -> int:
    return round_up(rows + STRIP + PUSHES, STRIP)


@functools.lru_cache(maxsize=2)
def _seating(rows: int) -> tuple[np.ndarray, np.ndarray]:
    shuffled = np.random.default_rng(0).permutation(rows).astype(np.int32)
    return np.resize(shuffled, count_seats(rows)), np.argsort(shuffled).astype(np.int32)


def seat_rows(engine: Engine, rows: int) -> Seating:
    return Seating(*(engine.upload(part, np.int32) for part in _seating(rows)))


@device_function
def _fill_seat(
    fit: int,
    seat: int,
    graphs: Graphs,
    memberships: Memberships,
    seating: Seating,
    slots: Slots,
) -> None:
    """Systematic sampling: an edge gets its share of the slots, rounded up or down at random."""
    subset, reach = i64(memberships.source[fit]), i64(memberships.reach[fit])
    row = i64(seating.row_at[seat])
    edges = edge_count(graphs, subset, row, reach)
    degree = 0.0
    for first in range(0, edges, LANES):
        keys = edges_from(graphs, subset, row, reach, first, edges)
        weights = f64(edge_weights(memberships, fit, row, keys))
        for lane in range(LANES):
            degree += in_lane(weights, lane)
    draw = uniform(slots.seeds[fit], SLOT_STREAM, row) * SLOTS
    rotation = i64(draw)
    strip, place = split(seat, STRIP)
    filled, passed = 0, 0.0
    for first in range(0, edges, LANES):
        keys = edges_from(graphs, subset, row, reach, first, edges)
        weights = f64(edge_weights(memberships, fit, row, keys))
        for lane in range(LANES):
            passed += in_lane(weights, lane)
            while filled < SLOTS and (filled + draw - rotation) * degree <= passed * SLOTS:
                slot = (filled * SLOT_STRIDE + rotation) & (SLOTS - 1)
                neighbour = seating.seat_of[key_row(in_lane(keys, lane))]
                turn, pull = split(slot, PULLS)
                slots.neighbours[fit, turn, strip, pull, place] = neighbour
                filled += 1
    slots.degrees[fit, seat] = f32(degree)


@kernel(lanes=EDGES_AT_ONCE)
def fill_slots(
    fit: int,
    first: int,
    graphs: Graphs,
    memberships: Memberships,
    seating: Seating,
    slots: Slots,
) -> None:
    """Lanes are the edges of one seat at a time."""
    for seat in range(first, first + LANES):
        _fill_seat(fit, seat, graphs, memberships, seating, slots)
