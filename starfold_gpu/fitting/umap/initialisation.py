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
    prefetch,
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
CACHED_ROWS, PREFETCH_AHEAD = 2**17, 16  # with more rows, neighbours are prefetched so many ahead


def start_width(components: int) -> int:
    return round_up(components + 1, WIDTH)


@kernel()
def place_rows(
    subset: int,
    place: int,
    order: Annotated[I32, "subset padded_place"],
    by_row: Annotated[F32, "subset row axis"],
    by_place: Annotated[F32, "subset row axis"],
    places: Annotated[I32, "subset row"],
) -> None:
    """by_place[place] = by_row[order[place]], and `places` is the inverse of `order`."""
    row = order[subset, place]
    places[subset, row] = place
    for axis in range(by_row.shape[2]):
        by_place[subset, place, axis] = by_row[subset, row, axis]


@kernel()
def list_neighbours_by_place(
    subset: int,
    row: int,
    graphs: Graphs,
    places: Annotated[I32, "subset row"],
    neighbours: Annotated[I32, "subset row member"],
) -> None:
    """neighbours[a row's place] = the places of its nearest rows."""
    own = neighbours[subset, places[subset, row]]
    for rank in range(own.shape[0]):
        own[rank] = places[subset, key_row(graphs.outgoing[subset, row, rank])]


@kernel(lanes=WIDTH)
def smooth(
    step: int,
    subset: int,
    item: int,
    neighbours: Annotated[I32, "subset row member"],
    even: Annotated[F32, "subset row axis"],
    odd: Annotated[F32, "subset row axis"],
) -> None:
    """One step of a lazy random walk on the neighbour graph: y = (y + its neighbours' mean) / 2."""
    before, after = even[subset], odd[subset]
    if step & 1:
        before, after = after, before
    place, axis = split(item, even.shape[2])
    nearest, k = neighbours[subset, place], neighbours.shape[2]
    coming = neighbours[subset, min(place + PREFETCH_AHEAD, neighbours.shape[1] - 1)]
    if before.shape[0] > CACHED_ROWS:
        for rank in range(k):
            prefetch(before, coming[rank])
    total = load(before[place], axis) * f32(k)
    for rank in range(k):
        total += load(before[nearest[rank]], axis)
    store(after[place], axis, total / f32(2 * k))


@kernel()
def copy_axes(
    subset: int,
    row: int,
    axes: Annotated[F32, "subset row axis"],
    places: Annotated[I32, "subset row"],
    starts: Annotated[F32, "subset row component"],
) -> None:
    """starts[row, c] = axes[places[row], c + 1], which drops the constant axis."""
    for component in range(starts.shape[2]):
        starts[subset, row, component] = axes[subset, places[subset, row], component + 1]


def principal_axes(engine: Engine, scaled: Any, width: int) -> Any:
    """The rows on their `width` leading axes."""
    clipped = without_outliers(engine, scaled)
    return multiply(engine, clipped, principal_directions(engine, clipped, width))


def find_starts(engine: Engine, scaled: Any, graphs: Graphs, order: Any, starts: Any) -> None:
    """Fill `starts` (subset, row, component) with centred axes of unit variance.

    The rows are smoothed in `order` (subset, place), so that a row's neighbours are in cache.
    """
    count, rows, components = starts.shape
    grid, width = (count, rows), start_width(components)
    spare = principal_axes(engine, scaled, width)
    engine.launch(add_noise, grid, spare, 1)
    axes, places = engine.empty(spare.shape, np.float32), engine.empty(grid, np.int32)
    engine.launch(place_rows, grid, order, spare, axes, places)
    axes, spare = orthonormalise(engine, axes, out=spare), axes
    neighbours = engine.empty((*grid, min(START_K, graphs.outgoing.shape[2])), np.int32)
    engine.launch(list_neighbours_by_place, grid, graphs, places, neighbours)
    for _ in range(SMOOTHING_ROUNDS):
        engine.launch(smooth, (count, rows * width), neighbours, axes, spare, steps=STEPS_PER_ROUND)
        axes, spare = orthonormalise(engine, axes, out=spare), axes
    engine.launch(copy_axes, grid, axes, places, starts)
