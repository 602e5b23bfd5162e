"""The modularity of a fit's groups on its subset's 15-neighbour graph."""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, I64, atomic_add, kernel
from starfold_gpu.fitting.neighbours.graph import SCORED_K, Graphs
from starfold_gpu.fitting.primitives.arithmetic import key_row

_ENDS, _INNER_ENDS, _SQUARED_VOLUMES = 0, 1, 2


@kernel()
def count_edge_ends(
    fit: int,
    row: int,
    graphs: Graphs,
    sources: Annotated[I32, "fit"],
    labels: Annotated[I32, "fit row"],
    volumes: Annotated[I64, "fit row"],
    totals: Annotated[I64, "fit total"],
) -> None:
    """The counts for Newman's modularity, on the undirected neighbour graph with m edges.

        Q = (edge ends on edges within a group) / 2m - sum over groups of (volume / 2m)^2

    A group's volume is the sum of its rows' degrees, and noise is in no group. A row counts its own
    end of each edge that it lists, and the far end too unless that row also lists the edge.
    """
    lists, label = graphs.outgoing[sources[fit]], labels[fit, row]
    k, inner, across, far_across = min(SCORED_K, lists.shape[1]), 0, 0, 0
    one_way = graphs.one_way[sources[fit], row]
    for rank in range(k):
        other = key_row(lists[row, rank])
        far_end = (one_way >> rank) & 1
        if labels[fit, other] == label:
            inner += 1 + far_end
        else:
            across, far_across = across + 1, far_across + far_end
            if far_end and labels[fit, other] >= 0:
                atomic_add(volumes[fit], labels[fit, other], 1)
    atomic_add(totals[fit], _ENDS, inner + across + far_across)
    if label >= 0:
        atomic_add(totals[fit], _INNER_ENDS, inner)
        atomic_add(volumes[fit], label, inner + across)


@kernel()
def square_volumes(
    fit: int, group: int, volumes: Annotated[I64, "fit row"], totals: Annotated[I64, "fit total"]
) -> None:
    """The chance term of Newman's modularity, times (2m)^2: the sum of volume^2 over groups."""
    # At most (2 * SCORED_K * MAX_ROWS)^2 in all, which is under 2^62.
    if volumes[fit, group]:
        atomic_add(totals[fit], _SQUARED_VOLUMES, volumes[fit, group] * volumes[fit, group])


def modularities(engine: Engine, graphs: Graphs, sources: Any, labels: Any) -> list[float]:
    volumes = engine.full(labels.shape, 0, np.int64)
    totals = engine.full((labels.shape[0], 3), 0, np.int64)
    engine.launch(count_edge_ends, labels.shape, graphs, sources, labels, volumes, totals)
    engine.launch(square_volumes, labels.shape, volumes, totals)
    return [
        (inner * ends - squares) / ends**2 if ends else 0.0
        for ends, inner, squares in engine.download(totals).tolist()
    ]
