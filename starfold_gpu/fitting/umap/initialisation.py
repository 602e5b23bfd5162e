"""UMAP's initialisation: principal axes, smoothed over the graph towards its spectral embedding.

Both steps are subspace iterations. A subset's start serves all its fits: each takes as many
leading axes as it has components. Axis 0 is held constant, so that orthogonalising centres the
others.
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
from starfold_gpu.fitting.primitives.algebra import WIDTH, multiply, orthonormalise, split
from starfold_gpu.fitting.primitives.arithmetic import key_row
from starfold_gpu.fitting.primitives.principal_axes import (
    add_noise,
    principal_directions,
    without_outliers,
)

START_K = 15
SMOOTHING_ROUNDS = 6
STEPS_PER_ROUND = 10  # even, so that a round ends in the buffer it began in


def start_width(components: int) -> int:
    return round_up(components + 1, WIDTH)


@kernel()
def list_neighbourhoods(
    subset: int,
    place: int,
    graphs: Graphs,
    order: Annotated[I32, "subset padded_place"],
    neighbourhoods: Annotated[I32, "subset row member"],
) -> None:
    """neighbourhoods[place] = (row, its nearest rows), with the rows in the k-d tree's order.

    Consecutive neighbourhoods then overlap, so most of their rows are in cache.
    """
    row = order[subset, place]
    neighbourhoods[subset, place, 0] = row
    for rank in range(neighbourhoods.shape[2] - 1):
        neighbourhoods[subset, place, 1 + rank] = key_row(graphs.outgoing[subset, row, rank])


@kernel(lanes=WIDTH)
def smooth(
    step: int,
    subset: int,
    item: int,
    neighbourhoods: Annotated[I32, "subset row member"],
    even: Annotated[F32, "subset row axis"],
    odd: Annotated[F32, "subset row axis"],
) -> None:
    """One step of a lazy random walk on the neighbour graph: y = (y + its neighbours' mean) / 2."""
    before, after = even[subset], odd[subset]
    if step & 1:
        before, after = after, before
    place, axis = split(item, even.shape[2])
    neighbourhood, k = neighbourhoods[subset, place], neighbourhoods.shape[2] - 1
    total = load(before[neighbourhood[0]], axis) * f32(k)
    for member in range(1, 1 + k):
        total += load(before[neighbourhood[member]], axis)
    store(after[neighbourhood[0]], axis, total / f32(2 * k))


@kernel()
def copy_axes(
    subset: int,
    row: int,
    axes: Annotated[F32, "subset row axis"],
    starts: Annotated[F32, "subset row component"],
) -> None:
    """starts[row, c] = axes[row, c + 1], which drops the constant axis."""
    for component in range(starts.shape[2]):
        starts[subset, row, component] = axes[subset, row, component + 1]


def principal_axes(engine: Engine, scaled: Any, width: int) -> Any:
    """The rows on their `width` leading axes."""
    clipped = without_outliers(engine, scaled)
    return multiply(engine, clipped, principal_directions(engine, clipped, width))


def find_starts(engine: Engine, scaled: Any, graphs: Graphs, order: Any, starts: Any) -> None:
    """Fill `starts` (subset, row, component) with centred axes of unit variance."""
    count, rows, components = starts.shape
    width = start_width(components)
    axes = principal_axes(engine, scaled, width)
    engine.launch(add_noise, (count, rows), axes, 1)
    axes, spare = orthonormalise(engine, axes), engine.empty(axes.shape, np.float32)
    neighbourhoods = engine.empty(
        (count, rows, 1 + min(START_K, graphs.outgoing.shape[2])), np.int32
    )
    engine.launch(list_neighbourhoods, (count, rows), graphs, order, neighbourhoods)
    for _ in range(SMOOTHING_ROUNDS):
        engine.launch(
            smooth, (count, rows * width), neighbourhoods, axes, spare, steps=STEPS_PER_ROUND
        )
        axes = orthonormalise(engine, axes)
    engine.launch(copy_axes, (count, rows), axes, starts)
