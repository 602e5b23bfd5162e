"""Where layouts start: principal axes, smoothed over the graph towards its leading eigenvectors.

A subset's start serves all its fits: each takes as many leading axes as it has components. Axis 0
is held constant, so that orthogonalising centres the others.
"""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    f32,
    kernel,
    load,
    round_up,
    store,
)
from starfold_gpu.fitting.neighbours.graph import Graphs
from starfold_gpu.fitting.primitives.algebra import WIDTH, moments, multiply, orthonormalise, split
from starfold_gpu.fitting.primitives.arithmetic import key_row, uniform

START_REACH = 15
POWER_ROUNDS = 6
SMOOTHING_ROUNDS = 6
STEPS_PER_ROUND = 10  # even, so that a round ends in the buffer it began in
OUTLIER = np.float32(10)  # scaled values are cut here, lest one row claim a principal axis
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


@kernel()
def list_circles(
    subset: int,
    place: int,
    graphs: Graphs,
    order: Annotated[I32, "subset padded_place"],
    circles: Annotated[I32, "subset row member"],
) -> None:
    """A row, then its nearest. In a tree's order, one circle finds the last one's rows in cache."""
    row = order[subset, place]
    circles[subset, place, 0] = row
    for rank in range(circles.shape[2] - 1):
        circles[subset, place, 1 + rank] = key_row(graphs.outgoing[subset, row, rank])


@kernel(lanes=WIDTH)
def smooth(
    step: int,
    subset: int,
    item: int,
    circles: Annotated[I32, "subset row member"],
    even: Annotated[F32, "subset row axis"],
    odd: Annotated[F32, "subset row axis"],
) -> None:
    """Move each row half-way to the mean of its nearest rows."""
    before, after = even[subset], odd[subset]
    if step & 1:
        before, after = after, before
    place, axis = split(item, even.shape[2])
    circle, reach = circles[subset, place], circles.shape[2] - 1
    total = load(before[circle[0]], axis) * f32(reach)
    for member in range(1, 1 + reach):
        total += load(before[circle[member]], axis)
    store(after[circle[0]], axis, total / f32(2 * reach))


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


def find_starts(engine: Engine, scaled: Any, graphs: Graphs, order: Any, starts: Any) -> None:
    """Fill `starts` (subset, row, component) with centred axes of unit variance."""
    count, rows, components = starts.shape
    width = start_width(components)
    axes = _principal_axes(engine, scaled, width)
    engine.launch(add_noise, (count, rows), axes, 1)
    axes, spare = orthonormalise(engine, axes), engine.empty(axes.shape, np.float32)
    circles = engine.empty((count, rows, 1 + min(START_REACH, graphs.outgoing.shape[2])), np.int32)
    engine.launch(list_circles, (count, rows), graphs, order, circles)
    for _ in range(SMOOTHING_ROUNDS):
        engine.launch(smooth, (count, rows * width), circles, axes, spare, steps=STEPS_PER_ROUND)
        axes = orthonormalise(engine, axes)
    engine.launch(copy_axes, (count, rows), axes, starts)
