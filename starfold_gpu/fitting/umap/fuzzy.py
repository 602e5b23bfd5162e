"""UMAP's fuzzy weights on the neighbour graph."""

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
    any_lane,
    device_function,
    each_lane,
    f32,
    f64,
    i64,
    in_lane,
    kernel,
    load,
    local,
    round_up,
    sqrt,
    where,
)
from starfold_gpu.fitting.neighbours.graph import NO_EDGE, Graphs
from starfold_gpu.fitting.primitives.arithmetic import (
    decay,
    gather,
    key_row,
    key_value,
    log,
    make_key,
)

ROWS_AT_ONCE = 8
SMALLEST_BANDWIDTH = np.float32(1e-3)  # of a row's mean distance
TOLERANCE = np.float32(1e-5)  # on a row's total membership


class Memberships(NamedTuple):
    """Row i holds a listed row at distance d with strength exp(-rate * max(0, d - nearest))."""

    source: Annotated[I32, "fit"]  # which subset
    reach: Annotated[I32, "fit"]
    nearest: Annotated[F32, "fit row"]
    rate: Annotated[F32, "fit row"]
    last_key: Annotated[I64, "fit row"]


@device_function
def _distances_at(lists: Array, first: int, rank: int) -> Lanes:
    squared = local(LANES, f32(0))
    for lane in range(LANES):
        squared[lane] = key_value(lists[min(first + lane, lists.shape[0] - 1), rank])
    return sqrt(load(squared, 0))


@kernel(lanes=ROWS_AT_ONCE)
def solve_bandwidths(fit: int, first: int, graphs: Graphs, memberships: Memberships) -> None:
    """Find the rate at which a row's memberships sum to log2(n_neighbors)."""
    lists, reach = graphs.outgoing[memberships.source[fit]], i64(memberships.reach[fit])
    nearest, mean = each_lane(f32(0)), each_lane(f32(0))
    for rank in range(reach):
        distance = _distances_at(lists, first, rank)
        mean += distance / f32(reach + 1)
        nearest = where(nearest == f32(0), distance, nearest)
    target = f32(log(f64(reach + 1)) / log(2.0))
    steepest = f32(1) / max(SMALLEST_BANDWIDTH * mean, f32(1e-30))
    # The sum is log-convex in the rate, so Newton's steps from 0 rise to the root, never past it.
    rate = each_lane(f32(0))
    for _ in range(64):
        total, slope = each_lane(f32(0)), each_lane(f32(1e-30))
        for rank in range(reach):
            excess = max(_distances_at(lists, first, rank) - nearest, f32(0))
            strength = decay(rate * excess)
            total += strength
            slope += strength * excess
        unsettled = (total - target >= TOLERANCE) & (rate < steepest)
        if not any_lane(unsettled):
            break
        stepped = rate + f32(log(f64(total / target))) * total / slope
        rate = where(unsettled, min(stepped, steepest), rate)
    for lane in range(min(LANES, lists.shape[0] - first)):
        memberships.nearest[fit, first + lane] = in_lane(nearest, lane)
        memberships.rate[fit, first + lane] = in_lane(rate, lane)
        memberships.last_key[fit, first + lane] = lists[first + lane, reach - 1]


def smooth_knn_dist(
    engine: Engine, graphs: Graphs, sources: list[int], reaches: list[int]
) -> Memberships:
    grid = len(sources), graphs.outgoing.shape[1]
    memberships = Memberships(
        source=engine.upload(sources, np.int32),
        reach=engine.upload(reaches, np.int32),
        nearest=engine.empty(grid, np.float32),
        rate=engine.empty(grid, np.float32),
        last_key=engine.empty(grid, np.int64),
    )
    engine.launch(solve_bandwidths, (grid[0], round_up(grid[1], ROWS_AT_ONCE)), graphs, memberships)
    return memberships


@device_function
def _membership(memberships: Memberships, fit: int, rows: Lanes, keys: Lanes) -> Lanes:
    excess = max(sqrt(key_value(keys)) - gather(memberships.nearest[fit], rows), f32(0))
    strength = decay(gather(memberships.rate[fit], rows) * excess)
    return where(keys <= gather(memberships.last_key[fit], rows), strength, f32(0))


@device_function
def edge_weights(memberships: Memberships, fit: int, row: int, keys: Lanes) -> Lanes:
    """The fuzzy union of the two directions of each of a row's edges."""
    edges = max(keys, i64(0))
    out = _membership(memberships, fit, each_lane(row), edges)
    back = _membership(memberships, fit, key_row(edges), make_key(key_value(edges), row))
    return where(keys == NO_EDGE, f32(0), out + back - out * back)
