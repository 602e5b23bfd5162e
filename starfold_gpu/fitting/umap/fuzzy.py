"""UMAP's fuzzy simplicial set: the weights of the neighbour graph's edges."""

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

ROWS_AT_ONCE = 16
SMALLEST_BANDWIDTH = np.float32(1e-3)  # of a row's mean distance
TOLERANCE = np.float32(1e-5)  # on a row's total membership


class Memberships(NamedTuple):
    """A neighbour at distance d has the membership exp(-rate * max(0, d - rho)).

    `rho` is the row's least distance above 0, and `rate` is 1 / sigma in UMAP's paper.
    """

    source: Annotated[I32, "fit"]  # which subset
    k: Annotated[I32, "fit"]  # n_neighbors - 1
    rho: Annotated[F32, "fit row"]
    rate: Annotated[F32, "fit row"]
    last_key: Annotated[I64, "fit row"]  # of the k-th neighbour


@device_function
def _distances_at(lists: Array, first: int, rank: int) -> Lanes:
    squared = local(LANES, f32(0))
    for lane in range(LANES):
        squared[lane] = key_value(lists[min(first + lane, lists.shape[0] - 1), rank])
    return sqrt(load(squared, 0))


@kernel(lanes=ROWS_AT_ONCE)
def solve_bandwidths(fit: int, first: int, graphs: Graphs, memberships: Memberships) -> None:
    """UMAP's smooth k-NN distance, by Newton's method on the logarithm of the sum. It solves

    sum over the k neighbours of exp(-rate * max(0, d - rho)) = log2(k + 1)
    """
    lists, k = graphs.outgoing[memberships.source[fit]], i64(memberships.k[fit])
    rho, mean = each_lane(f32(0)), each_lane(f32(0))
    for rank in range(k):
        distance = _distances_at(lists, first, rank)
        mean += distance / f32(k + 1)
        rho = where(rho == f32(0), distance, rho)
    target = f32(log(f64(k + 1)) / log(2.0))
    max_rate = f32(1) / max(SMALLEST_BANDWIDTH * mean, f32(1e-30))
    # The sum is log-convex in the rate, so Newton's steps from 0 rise to the root, never past it.
    rate = each_lane(f32(0))
    for _ in range(64):
        total, slope = each_lane(f32(0)), each_lane(f32(1e-30))
        for rank in range(k):
            excess = max(_distances_at(lists, first, rank) - rho, f32(0))
            strength = decay(rate * excess)
            total += strength
            slope += strength * excess
        unsettled = (total - target >= TOLERANCE) & (rate < max_rate)
        if not any_lane(unsettled):
            break
        stepped = rate + f32(log(f64(total / target))) * total / slope
        rate = where(unsettled, min(stepped, max_rate), rate)
    for lane in range(min(LANES, lists.shape[0] - first)):
        memberships.rho[fit, first + lane] = in_lane(rho, lane)
        memberships.rate[fit, first + lane] = in_lane(rate, lane)
        memberships.last_key[fit, first + lane] = lists[first + lane, k - 1]


def smooth_knn_dist(
    engine: Engine, graphs: Graphs, sources: list[int], ks: list[int]
) -> Memberships:
    grid = len(sources), graphs.outgoing.shape[1]
    memberships = Memberships(
        source=engine.upload(sources, np.int32),
        k=engine.upload(ks, np.int32),
        rho=engine.empty(grid, np.float32),
        rate=engine.empty(grid, np.float32),
        last_key=engine.empty(grid, np.int64),
    )
    engine.launch(solve_bandwidths, (grid[0], round_up(grid[1], ROWS_AT_ONCE)), graphs, memberships)
    return memberships


@device_function
def _membership(memberships: Memberships, fit: int, rows: Lanes, keys: Lanes) -> Lanes:
    excess = max(sqrt(key_value(keys)) - gather(memberships.rho[fit], rows), f32(0))
    strength = decay(gather(memberships.rate[fit], rows) * excess)
    return where(keys <= gather(memberships.last_key[fit], rows), strength, f32(0))


@device_function
def edge_weights(memberships: Memberships, fit: int, row: int, keys: Lanes) -> Lanes:
    """The fuzzy union p + q - p q of the memberships in the two directions of each edge."""
    edges = max(keys, i64(0))
    out = _membership(memberships, fit, each_lane(row), edges)
    back = _membership(memberships, fit, key_row(edges), make_key(key_value(edges), row))
    return where(keys == NO_EDGE, f32(0), out + back - out * back)
