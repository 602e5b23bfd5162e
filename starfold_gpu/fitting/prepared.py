"""All that fits on the same rows share, computed once and kept on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, kernel
from starfold_gpu.fitting.graph import Graphs, add_incoming_edges, empty_graphs, first_twin
from starfold_gpu.fitting.layout import Seating, seat_rows
from starfold_gpu.fitting.neighbours import find_nearest
from starfold_gpu.fitting.scaling import Subsets, fit_scalers, scale
from starfold_gpu.fitting.start import START_REACH, find_starts, start_width
from starfold_gpu.fitting.tree import build_trees

VOTERS = 15  # nearest fitted rows that label a held-out row


@dataclass(frozen=True)
class Needs:
    """The most that any fit on some subsets will ask for."""

    scaling: str
    n_neighbors: int
    n_components: int

    def reach(self, rows: int) -> int:
        return min(max(self.n_neighbors - 1, START_REACH), rows - 1)

    def kept_bytes(self, rows: int) -> int:
        return rows * (16 * self.reach(rows) + 4 * self.n_components + 8 * VOTERS + 12)

    def working_bytes(self, rows: int, columns: int) -> int:
        sorting = 3 * 8 * max(self.reach(rows), columns)
        return rows * (sorting + 24 * columns + 16 * start_width(self.n_components) + 64)


@dataclass(frozen=True)
class Prepared:
    graphs: Graphs
    starts: Any  # (subset, row, component)
    seating: Seating
    voters: Any  # (subset, held-out row, rank): keys of the nearest fitted rows
    twins: np.ndarray  # (subset, row), on the host: the first row with the same values

    @property
    def rows(self) -> int:
        return self.twins.shape[1]


@kernel()
def find_twins(subset: int, row: int, graphs: Graphs, twins: Annotated[I32, "subset row"]) -> None:
    twins[subset, row] = first_twin(graphs, subset, row)


def prepare(engine: Engine, subsets: Subsets, needs: Needs, held_out: Any = None) -> Prepared:
    """`held_out` (subset, row) lists further rows of each table whose voters are wanted."""
    count, rows = subsets.rows.shape
    graphs = empty_graphs(engine, count, rows, needs.reach(rows))
    starts = engine.empty((count, rows, needs.n_components), np.float32)
    queries = 0 if held_out is None else held_out.shape[1]
    voters = engine.empty((count, queries, min(VOTERS, rows)), np.int64)

    def work(batch: Sequence[int]) -> list[np.ndarray]:
        span = slice(batch[0], batch[-1] + 1)
        own, own_graphs = subsets.part(span), graphs.part(span)
        scalers = fit_scalers(engine, own, needs.scaling)
        scaled = scale(engine, own, scalers)
        trees = build_trees(engine, scaled)
        find_nearest(engine, trees, scaled, own_graphs.outgoing, own=True)
        if queries:
            others = scale(engine, own._replace(rows=held_out[span]), scalers)
            find_nearest(engine, trees, others, voters[span], own=False)
        add_incoming_edges(engine, own_graphs)
        find_starts(engine, scaled, own_graphs, starts[span])
        twins = engine.empty((len(batch), rows), np.int32)
        engine.launch(find_twins, twins.shape, own_graphs, twins)
        return list(engine.download(twins))

    twins = engine.in_batches(
        work, range(count), needs.working_bytes(rows, subsets.tables.shape[2])
    )
    return Prepared(graphs, starts, seat_rows(engine, rows), voters, np.array(twins))
