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
    Array,
    Lanes,
    device_function,
    each_lane,
    f32,
    f64,
    i32,
    i64,
    in_lane,
    kernel,
    local,
    round_up,
    where,
)
from starfold_gpu.fitting.neighbours.graph import Graphs, edge_count, edges_from
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import key_row, uniform
from starfold_gpu.fitting.umap.fuzzy import Memberships, edge_weights

STRIP = 16  # the most seats that a CPU moves at once
PUSHES = 5  # in a step, from consecutive seats
PULLS, TURNS = 8, 8  # an epoch's neighbours, and the epochs before they come round again
SLOTS = PULLS * TURNS
SLOT_STRIDE = 25  # near SLOTS over the golden ratio squared: each epoch gets near and far edges
MARKS, UNMARKED = SLOTS + 1, np.int32(-1)  # the last is for edges that come after all shares
EDGES_AT_ONCE = 8
KEPT = 24  # vectors of edges that need not be weighed twice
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
def _weigh(
    fit: int, row: int, first: int, edges: int, graphs: Graphs, memberships: Memberships
) -> tuple[Lanes, Lanes]:
    """The far ends and the weights of a row's edges from `first` on."""
    subset, reach = i64(memberships.source[fit]), i64(memberships.reach[fit])
    keys = edges_from(graphs, subset, row, reach, first, edges)
    return i32(key_row(keys)), edge_weights(memberships, fit, row, keys)


@device_function
def _mark_shares(
    marks: Array, offset: float, fit: int, row: int, graphs: Graphs, memberships: Memberships
) -> float:
    """Systematic sampling: an edge gets its share of the slots, rounded up or down at random.

    Its far end is marked at the first of them. Returns the sum of the weights.
    """
    edges = edge_count(graphs, i64(memberships.source[fit]), row, i64(memberships.reach[fit]))
    kept_ends, kept_weights = local(KEPT, each_lane(i32(0))), local(KEPT, each_lane(f32(0)))
    degree = 0.0
    for first in range(0, edges, LANES):
        ends, weights = _weigh(fit, row, first, edges, graphs, memberships)
        if first < KEPT * LANES:
            kept_ends[first // LANES], kept_weights[first // LANES] = ends, weights
        for lane in range(LANES):
            degree += f64(in_lane(weights, lane))
    filled, passed, per_weight = 0, 0.0, SLOTS / degree
    for first in range(0, edges, LANES):
        if first < KEPT * LANES:
            ends, weights = kept_ends[first // LANES], kept_weights[first // LANES]
        else:
            ends, weights = _weigh(fit, row, first, edges, graphs, memberships)
        for lane in range(LANES):
            marks[filled] = in_lane(ends, lane)  # the next edge overwrites it if it has no share
            passed += f64(in_lane(weights, lane))
            filled = min(i64(passed * per_weight + (1.0 - offset)), SLOTS)
    return degree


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
        row, marks = i64(seating.row_at[seat]), local(MARKS, UNMARKED)
        draw = uniform(slots.seeds[fit], SLOT_STREAM, row) * SLOTS
        rotation = i64(draw)
        degree = _mark_shares(marks, draw - rotation, fit, row, graphs, memberships)
        slots.degrees[fit, seat] = f32(degree)
        strip, place = split(seat, STRIP)
        drawn = marks[0]
        for slot in range(SLOTS):
            drawn = where(marks[slot] == UNMARKED, drawn, marks[slot])
            turn, pull = split((slot * SLOT_STRIDE + rotation) & (SLOTS - 1), PULLS)
            slots.neighbours[fit, turn, strip, pull, place] = seating.seat_of[drawn]
