"""All that fits on the same rows share, computed once and kept on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, kernel
from starfold_gpu.fitting.neighbours.graph import (
    Graphs,
    add_incoming_edges,
    empty_graphs,
    first_twin,
)
from starfold_gpu.fitting.neighbours.sample import Wanted
from starfold_gpu.fitting.neighbours.search import find_neighbours, is_large
from starfold_gpu.fitting.primitives.kdtree import number_rows
from starfold_gpu.fitting.primitives.scaling import Scaling, Subsets, fit_scalers, scale
from starfold_gpu.fitting.umap.initialisation import START_K, find_starts, start_width
from starfold_gpu.fitting.umap.sampling import Shuffle
from starfold_gpu.fitting.umap.schedule import SMALL_TABLE, Plan, plan_for
from starfold_gpu.fitting.umap.shuffling import empty_shuffle, shuffle_rows

VOTERS = 15  # nearest fitted rows that label a held-out row


@dataclass(frozen=True)
class GraphSpec:
    """The most that any fit on some subsets will ask for."""

    scaling: Scaling
    n_neighbors: int
    n_components: int
    most_epochs: int | None = None  # if fewer will do than UMAP's own

    def plan(self, rows: int) -> Plan:
        full = plan_for(rows)
        return full._replace(epochs=min(full.epochs, self.most_epochs or full.epochs))

    def k(self, rows: int) -> int:
        """The other rows that each row lists."""
        return min(max(self.n_neighbors - 1, START_K), rows - 1)

    def kept_bytes(self, rows: int) -> int:
        return rows * (16 * self.k(rows) + 4 * self.n_components + 8 * VOTERS + 28)

    def working_bytes(self, rows: int, columns: int) -> int:
        sorting = 3 * 8 * max(self.k(rows), columns)
        return rows * (sorting + 28 * columns + 16 * start_width(self.n_components) + 128)


@dataclass(frozen=True)
class PreparedSubsets:
    members: Any  # (subset, row): its rows in its table
    held_out: Any  # (subset, held-out row), or None
    graphs: Graphs
    starts: Any  # (subset, row, component)
    shuffle: Shuffle
    plan: Plan
    voters: Any  # (subset, held-out row, rank): keys of the nearest fitted rows
    twins: np.ndarray  # (subset, row), on the host: the first row with the same values
    recalls: tuple[float, ...]  # of each subset's neighbours: 1 where they are exact
    scaled: Any  # (subset, row, column), kept only for an engine with a library's fits

    @property
    def rows(self) -> int:
        return self.twins.shape[1]


@kernel()
def find_twins(subset: int, row: int, graphs: Graphs, twins: Annotated[I32, "subset row"]) -> None:
    """Find exact duplicates in the neighbour graph: twins[i] = min {j : distance(i, j) = 0}."""
    twins[subset, row] = first_twin(graphs, subset, row)


def prepare(
    engine: Engine, subsets: Subsets, spec: GraphSpec, held_out: Any = None
) -> PreparedSubsets:
    """`held_out` (subset, row) lists further rows of each table whose voters are wanted."""
    (count, rows), columns = subsets.rows.shape, subsets.tables.shape[2]
    graphs = empty_graphs(engine, count, rows, spec.k(rows))
    starts = engine.empty((count, rows, spec.n_components), np.float32)
    shuffle = empty_shuffle(engine, count, rows)
    plan, queries = spec.plan(rows), 0 if held_out is None else held_out.shape[1]
    voters = engine.empty((count, queries, min(VOTERS, rows)), np.int64)
    kept = engine.empty((count, rows, columns), np.float32) if engine.library_fit else None

    def work(batch: Sequence[int]) -> list[tuple[np.ndarray, float]]:
        span = slice(batch[0], batch[-1] + 1)
        own, own_graphs = subsets.part(span), graphs.part(span)
        scalers = fit_scalers(engine, own, spec.scaling)
        scaled = scale(engine, own, scalers)
        wanted = [Wanted(scaled, own_graphs.outgoing)]
        if queries:
            others = scale(engine, own._replace(rows=held_out[span]), scalers)
            wanted.append(Wanted(others, voters[span]))
        recall, order = find_neighbours(engine, wanted)
        add_incoming_edges(engine, own_graphs)
        if rows <= SMALL_TABLE:  # it fits in cache in its own order
            engine.launch(number_rows, order.shape, order)
        shuffle_rows(engine, order, shuffle.part(span), keep_order=plan.window > 0)
        if kept is None:
            find_starts(engine, scaled, own_graphs, order, starts[span])
        else:
            engine.copy(kept[span], scaled)
        twins = engine.empty((len(batch), rows), np.int32)
        engine.launch(find_twins, twins.shape, own_graphs, twins)
        return [(own_twins, recall) for own_twins in engine.download(twins)]

    def one_by_one(batch: Sequence[int]) -> list[tuple[np.ndarray, float]]:
        return [outcome for subset in batch for outcome in work([subset])]

    each = one_by_one if is_large(rows, columns) else work
    done = engine.in_batches(each, range(count), spec.working_bytes(rows, columns))
    twins, recalls = zip(*done, strict=True)
    return PreparedSubsets(
        subsets.rows,
        held_out,
        graphs,
        starts,
        shuffle,
        plan,
        voters,
        np.array(twins),
        recalls,
        kept,
    )
