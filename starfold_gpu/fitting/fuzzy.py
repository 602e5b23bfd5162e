"""UMAP's fuzzy weights on the neighbour graph."""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    device_function,
    f32,
    f64,
    i64,
    kernel,
    sqrt,
)
from starfold_gpu.fitting.arithmetic import decay, key_row, key_value, log, make_key
from starfold_gpu.fitting.graph import NO_EDGE, Graphs

SMALLEST_BANDWIDTH = np.float32(1e-3)  # of a row's mean distance
TOLERANCE = np.float32(1e-5)  # on a row's total membership


class Memberships(NamedTuple):
    """Row i holds a listed row at distance d with strength exp(-rate * max(0, d - nearest))."""

    source: Annotated[I32, "fit"]  # which subset
    reach: Annotated[I32, "fit"]
    nearest: Annotated[F32, "fit row"]
    rate: Annotated[F32, "fit row"]
    last_key: Annotated[I64, "fit row"]


@kernel()
def calibrate_rows(fit: int, row: int, graphs: Graphs, memberships: Memberships) -> None:
    """Find the rate at which a row's memberships sum to log2(n_neighbors)."""
    keys, reach = graphs.outgoing[memberships.source[fit], row], i64(memberships.reach[fit])
    nearest, mean = f32(0), f32(0)
    for rank in range(reach):
        distance = sqrt(key_value(keys[rank]))
        mean += distance / f32(reach + 1)
        if nearest == f32(0):
            nearest = distance
    target = f32(log(f64(reach + 1)) / log(2.0))
    steepest = f32(1) / max(SMALLEST_BANDWIDTH * mean, f32(1e-30))
    # The sum is log-convex in the rate, so Newton's steps from 0 rise to the root, never past it.
    rate = f32(0)
    for _ in range(64):
        total, slope = f32(0), f32(1e-30)
        for rank in range(reach):
            excess = max(sqrt(key_value(keys[rank])) - nearest, f32(0))
            strength = decay(rate * excess)
            total += strength
            slope += strength * excess
        if total - target < TOLERANCE or rate == steepest:
            break
        rate = min(rate + f32(log(f64(total / target))) * total / slope, steepest)
    memberships.nearest[fit, row] = nearest
    memberships.rate[fit, row] = rate
    memberships.last_key[fit, row] = keys[reach - 1]


def calibrate(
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
    engine.launch(calibrate_rows, grid, graphs, memberships)
    return memberships


@device_function
def _membership(memberships: Memberships, fit: int, row: int, key: int) -> float:
    excess = max(sqrt(key_value(key)) - memberships.nearest[fit, row], f32(0))
    strength = decay(memberships.rate[fit, row] * excess)
    return strength * f32(key <= memberships.last_key[fit, row])


@device_function
def edge_weight(memberships: Memberships, fit: int, row: int, key: int) -> float:
    """The fuzzy union of the two directions of an edge."""
    if key == NO_EDGE:
        return f32(0)
    out = _membership(memberships, fit, row, key)
    back = _membership(memberships, fit, key_row(key), make_key(key_value(key), row))
    return out + back - out * back
