"""Where the search starts: at rows that stand higher over the background than their neighbours."""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    atomic_min,
    device_function,
    f32,
    i64,
    kernel,
)
from starfold_gpu.fitting.neighbours.exact import find_home_leaves
from starfold_gpu.fitting.neighbours.graph import ROW_BITS
from starfold_gpu.fitting.primitives.arithmetic import key_row, rank_bits
from starfold_gpu.method.clumps.background import Background, Indexed
from starfold_gpu.method.clumps.score import LEAST_CONTRAST


class Peaks(NamedTuple):
    neighbours: Annotated[I64, "table row rank"]
    widths: Annotated[F32, "table row"]
    homes: Annotated[I64, "table row"]  # keys of the background's nearest leaf
    background_widths: Annotated[F32, "leaf"]
    rows: Annotated[I32, "table place"]  # in the trees' order


@device_function
def _height(peaks: Peaks, table: int, row: int) -> float:
    return peaks.background_widths[peaks.homes[table, row] >> 32] - peaks.widths[table, row]


@kernel()
def measure_peaks(
    table: int,
    place: int,
    peaks: Peaks,
    heights: Annotated[F32, "table real_place"],
    densest: Annotated[I64, "table"],
) -> None:
    """How much closer than in a copy a row's neighbours are, or 0 if one of them does better.

    `densest` becomes the least key of (width, place).
    """
    row = i64(peaks.rows[table, place])
    height = _height(peaks, table, row)
    for rank in range(peaks.neighbours.shape[2]):
        neighbour = key_row(peaks.neighbours[table, row, rank])
        if height > f32(0) and _height(peaks, table, neighbour) > height:
            height = f32(0)
    heights[table, place] = height
    key = (rank_bits(peaks.widths[table, row]) << ROW_BITS) | place
    if key < densest[table]:
        atomic_min(densest, table, key)


def find_peaks(
    engine: Engine, indexed: Indexed, background: Background
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tables, places in their trees, and which are the densest. That order suits the cache."""
    count, rows, axes = indexed.points.shape
    homes, queries = engine.empty((1, count * rows), np.int64), indexed.points.reshape(1, -1, axes)
    engine.launch(find_home_leaves, homes.shape, background.trees, queries, homes)
    by_row = indexed.neighbours, indexed.spacings.widths, homes.reshape(count, rows)
    peaks = Peaks(*by_row, background.widths, indexed.trees.rows)
    heights = engine.empty((count, rows), np.float32)
    keys = engine.full((count,), np.iinfo(np.int64).max, np.int64)
    engine.launch(measure_peaks, heights.shape, peaks, heights, keys)
    chosen = engine.download(heights) > np.log(LEAST_CONTRAST) / axes
    densest = engine.download(keys) & ((1 << ROW_BITS) - 1)
    chosen[np.arange(count), densest] = True
    tables, places = np.divmod(np.flatnonzero(chosen), rows)
    return tables, places, places == densest[tables]
