"""Where layouts start: principal axes, smoothed over the graph towards its leading eigenvectors.

A subset's start serves all its fits: each takes as many leading axes as it has components. Axis 0
is held constant, so that orthogonalising centres the others.
"""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, f32, kernel, load, prefetch, round_up, store
from starfold_gpu.fitting.algebra import WIDTH, moments, multiply, orthonormalise, split
from starfold_gpu.fitting.arithmetic import key_row, uniform
from starfold_gpu.fitting.graph import Graphs

START_REACH = 15
POWER_ROUNDS = 6
SMOOTHING_ROUNDS = 6
STEPS_PER_ROUND = 10  # even, so that a round ends in the buffer it began in
OUTLIER = np.float32(10)  # scaled values are cut here, lest one row claim a principal axis
LOOK_AHEAD = 3  # rows
NOISE = 1e-3  # seeds the axes beyond the table's rank


def start_width(components: int) -> int:
    return round_up(components + 1, WIDTH)


@kernel()
def cut_outliers(
    subset: int,
    row: int,
    scaled: Annotated[F32, "subset row column"],
    cut: Annotated[F32, "subset row column"],
) -> None:
    for column in range(scaled.shape[2]):
        cut[subset, row, column] = max(-OUTLIER, min(scaled[subset, row, column], OUTLIER))


@kernel()
def add_noise(subset: int, row: int, axes: Annotated[F32, "subset row axis"], first: int) -> None:
    axes[subset, row, 0] = f32(first)
    for axis in range(1, axes.shape[2]):
        axes[subset, row, axis] += f32(NOISE * (uniform(first, axis, row) - 0.5))


@kernel(lanes=WIDTH)
def smooth(
    step: int,
    subset: int,
    item: int,
    graphs: Graphs,
    even: Annotated[F32, "subset row axis"],
    odd: Annotated[F32, "subset row axis"],
) -> None:
    """Move each row half-way to the mean of its nearest rows."""
    before, after = even[subset], odd[subset]
    if step & 1:
        before, after = after, before
    row, axis = split(item, even.shape[2])
    reach = min(START_REACH, graphs.outgoing.shape[2])
    total = load(before[row], axis) * f32(reach)
    ahead = min(row + LOOK_AHEAD, even.shape[1] - 1)
    for rank in range(reach):
        prefetch(before, key_row(graphs.outgoing[subset, ahead, rank]))
        total += load(before[key_row(graphs.outgoing[subset, row, rank])], axis)
    store(after[row], axis, total / f32(2 * reach))


@kernel()
def copy_axes(
    subset: int,
    row: int,
    axes: Annotated[F32, "subset row axis"],
    starts: Annotated[F32, "subset row component"],
) -> None:
    for component in range(starts.shape[2]):
        starts[subset, row, component] = axes[subset, row, component + 1]


def _principal_axes(engine: Engine, scaled: Any, width: int) -> Any:
    count, rows, columns = scaled.shape
    cut = engine.empty(scaled.shape, np.float32)
    engine.launch(cut_outliers, (count, rows), scaled, cut)
    directions = engine.full((count, columns, width), 0, np.float32)
    engine.launch(add_noise, (count, columns), directions, 0)
    for _ in range(POWER_ROUNDS):
        directions = orthonormalise(engine, moments(engine, cut, multiply(engine, cut, directions)))
    return multiply(engine, cut, directions)


def find_starts(engine: Engine, scaled: Any, graphs: Graphs, starts: Any) -> None:
    """Fill `starts` (subset, row, component) with centred axes of unit variance."""
    count, rows, components = starts.shape
    width = start_width(components)
    axes = _principal_axes(engine, scaled, width)
    engine.launch(add_noise, (count, rows), axes, 1)
    axes, spare = orthonormalise(engine, axes), engine.empty(axes.shape, np.float32)
    for _ in range(SMOOTHING_ROUNDS):
        engine.launch(smooth, (count, rows * width), graphs, axes, spare, steps=STEPS_PER_ROUND)
        axes = orthonormalise(engine, axes)
    engine.launch(copy_axes, (count, rows), axes, starts)
