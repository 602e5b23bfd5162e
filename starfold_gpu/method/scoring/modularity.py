"""The modularity of a fit's groups on its subset's 15-neighbour graph."""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, I64, atomic_add, i64, kernel
from starfold_gpu.fitting.neighbours.graph import SCORED_K, Graphs
from starfold_gpu.fitting.primitives.arithmetic import key_row

_ENDS, _INNER_ENDS, _SQUARED_VOLUMES = 0, 1, 2
_HALF = 32  # bits: a group's count has its inner ends above its volume, so one atomic adds both


@kernel()
def count_edge_ends(
    fit: int,
    row: int,
    graphs: Graphs,
    sources: Annotated[I32, "fit"],
    labels: Annotated[I32, "fit row"],
    counts: Annotated[I64, "fit noise_or_group"],
) -> None:
    """The counts for Newman's modularity, on the undirected neighbour graph with m edges.

        Q = (edge ends on edges within a group) / 2m - sum over groups of (volume / 2m)^2

    A group's volume is the sum of its rows' degrees, and noise is in no group. Of the inner edges
    that a row lists, it counts its own end, and the far end too unless that row also lists it.
    """
    subset, label, inner = sources[fit], labels[fit, row], 0
    nearest, one_way = graphs.outgoing[subset, row], graphs.one_way[subset, row]
    k = min(SCORED_K, nearest.shape[0])
    for rank in range(k):
        inner += i64(labels[fit, key_row(nearest[rank])] == label) << ((one_way >> rank) & 1)
    atomic_add(counts[fit], label + 1, (inner << _HALF) + k + (one_way >> SCORED_K))


@kernel()
def sum_over_groups(
    fit: int,
    place: int,
    counts: Annotated[I64, "fit noise_or_group"],
    totals: Annotated[I64, "fit total"],
) -> None:
    """The three sums of Newman's modularity: of volumes, of inner ends, and of volume^2."""
    # The last is at most (2 * SCORED_K * MAX_ROWS)^2, which is under 2^62.
    volume = counts[fit, place] & ((1 << _HALF) - 1)
    atomic_add(totals[fit], _ENDS, volume)
    if place > 0:
        atomic_add(totals[fit], _INNER_ENDS, counts[fit, place] >> _HALF)
        atomic_add(totals[fit], _SQUARED_VOLUMES, volume * volume)


def modularities(
    engine: Engine, graphs: Graphs, sources: Any, labels: Any, groups: int
) -> list[float]:
    """No fit has more than `groups`."""
    counts = engine.full((labels.shape[0], groups + 1), 0, np.int64)
    totals = engine.full((labels.shape[0], 3), 0, np.int64)
    engine.launch(count_edge_ends, labels.shape, graphs, sources, labels, counts)
    engine.launch(sum_over_groups, counts.shape, counts, totals)
    return [
        (inner * ends - squares) / ends**2 if ends else 0.0
        for ends, inner, squares in engine.download(totals).tolist()
    ]
