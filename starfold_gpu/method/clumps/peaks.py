"""Where the search starts: at rows that stand higher over the background than their neighbours."""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I64,
    device_function,
    f32,
    kernel,
)
from starfold_gpu.fitting.neighbours.exact import find_home_leaves
from starfold_gpu.fitting.primitives.arithmetic import key_row
from starfold_gpu.method.clumps.background import Background, Indexed
from starfold_gpu.method.clumps.score import LEAST_CONTRAST


class Peaks(NamedTuple):
    neighbours: Annotated[I64, "table row rank"]
    widths: Annotated[F32, "table row"]
    homes: Annotated[I64, "table row"]  # keys of the background's nearest leaf
    background_widths: Annotated[F32, "leaf"]


@device_function
def _height(peaks: Peaks, table: int, row: int) -> float:
    return peaks.background_widths[peaks.homes[table, row] >> 32] - peaks.widths[table, row]


@kernel()
def measure_peaks(table: int, row: int, peaks: Peaks, heights: Annotated[F32, "table row"]) -> None:
    """How much closer than in a copy its neighbours are, or 0 if one of them does better."""
    height = _height(peaks, table, row)
    for rank in range(peaks.neighbours.shape[2]):
        neighbour = key_row(peaks.neighbours[table, row, rank])
        if height > f32(0) and _height(peaks, table, neighbour) > height:
            height = f32(0)
    heights[table, row] = height


def find_peaks(
    engine: Engine, indexed: Indexed, background: Background
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tables, rows, and which are the densest. They are in the trees' order, for the cache."""
    count, rows, axes = indexed.points.shape
    homes, heights = (
        engine.empty((1, count * rows), np.int64),
        engine.empty((count, rows), np.float32),
    )
    engine.launch(
        find_home_leaves, homes.shape, background.trees, indexed.points.reshape(1, -1, axes), homes
    )
    peaks = Peaks(
        indexed.neighbours, indexed.spacings.widths, homes.reshape(count, rows), background.widths
    )
    engine.launch(measure_peaks, heights.shape, peaks, heights)
    chosen = engine.download(heights) > np.log(LEAST_CONTRAST) / axes
    densest = engine.download(indexed.spacings.widths).argmin(axis=1)
    chosen[np.arange(count), densest] = True
    order = engine.download(indexed.trees.rows)[:, :rows]
    tables, places = np.nonzero(np.take_along_axis(chosen, order, axis=1))
    starts = order[tables, places]
    return tables, starts, starts == densest[tables]
