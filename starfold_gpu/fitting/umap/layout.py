"""UMAP's layout: shuffle the rows, sample their edges, run the epochs, and restore the order.

Fits with fewer components than their batch keep zeros in the other axes, which changes no bit.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    DIMS,
    F32,
    I32,
    I64,
    each_lane,
    f32,
    i64,
    kernel,
    load_rows,
    local,
    prefetch,
    row_width,
    sqrt,
)
from starfold_gpu.fitting.neighbours.graph import Graphs, first_twin
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.primitives.arithmetic import key_value, uniform
from starfold_gpu.fitting.primitives.kdtree import PREFETCH_AHEAD
from starfold_gpu.fitting.umap.epochs import State, offer_to_pool, run_epoch
from starfold_gpu.fitting.umap.forces import UNIT
from starfold_gpu.fitting.umap.fuzzy import Memberships
from starfold_gpu.fitting.umap.sampling import (
    BLUR_STREAM,
    CYCLE,
    JITTER_STREAM,
    SAMPLES,
    STRIP,
    UPDATES,
    SampledEdges,
    Shuffle,
    sample_edges,
)
from starfold_gpu.fitting.umap.schedule import SMALL_TABLE, Plan, Schedule, make_schedule, plan_for
from starfold_gpu.fitting.umap.shuffling import count_positions

START_SPREAD = np.float32(2.9)  # the deviation of UMAP's start, uniform on [0, 10]
START_EDGE = np.float32(10)
# Above a small table's rows the start grows to keep its density. Large groups whose tails touch
# then begin, and stay, apart. A wider one would lose the digits of the repulsions' dot products.
WIDEST_START = np.float32(5)
JITTER = 2e-3
CACHED_VALUES = 2**19  # a larger layout is prefetched, as it no longer stays in a CPU's cache


def count_epochs(rows: int) -> int:
    return plan_for(rows).epochs


def layout_bytes(rows: int, components: int) -> int:
    per_position = SAMPLES + 3 * components + 2 + 2 * row_width(components)
    return 4 * (count_positions(rows) * per_position + UPDATES * count_epochs(rows))


@kernel()
def initialise_layout(
    fit: int,
    position: int,
    starts: Annotated[F32, "subset row component"],
    sources: Annotated[I32, "fit"],
    components: Annotated[I32, "fit"],
    seeds: Annotated[I64, "fit"],
    shuffle: Shuffle,
    state: State,
) -> None:
    """The layout before epoch 0, in shuffled order and in lengths of 1 / `UNIT`.

    y = widening * clip(START_SPREAD * start, -START_EDGE, START_EDGE) + uniform jitter, where
    widening = clip(sqrt(rows / SMALL_TABLE), 1, WIDEST_START).
    """
    row_at = shuffle.row_at[sources[fit]]
    row = row_at[position]
    prefetch(starts[sources[fit]], i64(row_at[min(position + PREFETCH_AHEAD, row_at.shape[0] - 1)]))
    widening = min(sqrt(max(f32(starts.shape[1]) / f32(SMALL_TABLE), f32(1))), WIDEST_START)
    axes, point = state.reached.shape[1], state.by_position[fit, 0, position]
    for axis in range(axes):
        value = f32(0)
        if axis < components[fit]:
            value = widening * max(
                -START_EDGE, min(START_SPREAD * starts[sources[fit], row, axis], START_EDGE)
            )
            value += f32(JITTER * (uniform(seeds[fit], JITTER_STREAM + axis, row) - 0.5))
        point[axis] = value * UNIT
        state.reached[fit, axis, position] = point[axis]


@kernel(lanes=STRIP)
def fill_pool(fit: int, first: int, schedule: Schedule, state: State) -> None:
    """The negative samples of epoch 0, from the layout before it."""
    point = local(DIMS, each_lane(f32(0)))
    load_rows(point, state.by_position[fit, 0], first)
    offer_to_pool(state.pool[fit, 0], point, first, 0, schedule)


@kernel()
def unshuffle_layout(
    fit: int,
    row: int,
    graphs: Graphs,
    memberships: Memberships,
    shuffle: Shuffle,
    state: State,
    parity: int,
    seeds: Annotated[I64, "fit"],
    blurs: Annotated[F32, "fit axis"],
    layouts: Annotated[F32, "fit row axis"],
) -> None:
    """layouts[row] = y[position_of[row]] / UNIT + a uniform blur, after the last epoch."""
    # A row that lists only its own repeats is tied to nothing else, so it joins the first of them.
    only_repeats = key_value(memberships.last_key[fit, row]) == f32(0)
    leader = first_twin(graphs, memberships.source[fit], row) if only_repeats else row
    position_of = shuffle.position_of[memberships.source[fit]]
    position, coming = position_of[leader], min(row + PREFETCH_AHEAD, layouts.shape[1] - 1)
    prefetch(state.by_position[fit, parity], i64(position_of[coming]))
    for axis in range(layouts.shape[2]):
        draw = f32(uniform(seeds[fit], BLUR_STREAM - axis, leader) - 0.5)
        reached = state.by_position[fit, parity, position, axis] / UNIT
        layouts[fit, row, axis] = reached + blurs[fit, axis] * draw


def lay_out(
    engine: Engine,
    graphs: Graphs,
    starts: Any,
    shuffle: Shuffle,
    memberships: Memberships,
    settings: Sequence[Params],
    seeds: Sequence[int],
    plan: Plan,
) -> Any:
    """Float32 layouts of shape (fit, row, axis), as wide as the widest setting."""
    count, rows = len(settings), starts.shape[1]
    positions = count_positions(rows)
    components = [setting.n_components for setting in settings]
    dims = max(components)
    sampled = SampledEdges(
        seeds=engine.upload(seeds, np.int64),
        neighbours=engine.empty((count, CYCLE, positions // STRIP, UPDATES, STRIP), np.int32),
        degrees=engine.empty((count, positions), np.float32),
    )
    schedule = make_schedule(engine, plan, rows, settings, sampled)
    state = State(
        by_position=engine.empty((count, 2, positions, row_width(dims)), np.float32),
        pool=engine.empty((count, 2, dims + 1, count_positions(schedule.slots)), np.float32),
        reached=engine.empty((count, dims, positions), np.float32),
    )
    grid, widths = (count, positions), engine.upload(components, np.int32)
    engine.launch(sample_edges, grid, graphs, memberships, shuffle, sampled)
    engine.launch(
        initialise_layout, grid, starts, memberships.source, widths, sampled.seeds, shuffle, state
    )
    engine.launch(fill_pool, grid, schedule, state, dims=dims)
    epoch = run_epoch if rows * dims > CACHED_VALUES else run_epoch.without_prefetching
    engine.launch(epoch, grid, sampled, schedule, state, steps=plan.epochs, dims=dims)
    layouts = engine.empty((count, rows, dims), np.float32)
    ending = shuffle, state, plan.epochs & 1, sampled.seeds, schedule.blurs, layouts
    engine.launch(unshuffle_layout, (count, rows), graphs, memberships, *ending)
    return layouts
