"""The k-nearest-neighbour graph of a subset, stored once for every `n_neighbors`.

`k` is the number of other rows that a row lists, `n_neighbors - 1`. Both a row's outgoing and its
incoming edges are sorted by rank, so the graph at any smaller `k` is a prefix of each.
"""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    I64,
    LANES,
    Array,
    Lanes,
    atomic_add,
    device_function,
    i64,
    kernel,
    load,
    local,
    prefetch,
)
from starfold_gpu.fitting.primitives.arithmetic import first_at_least, key_row, key_value, make_key

# An incoming edge packs (target, rank, source) into 63 bits.
ROW_BITS, RANK_BITS = 26, 10
MAX_ROWS = 1 << ROW_BITS
NO_EDGE = -1
KEYS_IN_A_LINE = 8  # of a CPU's cache
SCORED_K = 15  # of the graph on which modularity is taken


class Graphs(NamedTuple):
    outgoing: Annotated[I64, "subset row rank"]  # keys of (squared distance, target)
    incoming: Annotated[I64, "subset edge"]
    first_incoming: Annotated[I64, "subset row"]
    # A bit for each rank up to `SCORED_K`, and above those the count of incoming one-way edges.
    one_way: Annotated[I64, "subset row"]

    def part(self, span: slice) -> "Graphs":
        return Graphs(*(array[span] for array in self))


def empty_graphs(engine: Engine, count: int, rows: int, k: int) -> Graphs:
    shapes = ((count, rows, k), (count, rows * k), (count, rows), (count, rows))
    return Graphs(*(engine.empty(shape, np.int64) for shape in shapes))


@device_function
def _pack(target: int, rank: int, source: int) -> int:
    return (((target << RANK_BITS) + rank) << ROW_BITS) + source


@device_function
def _unpack(packed: int) -> tuple[int, int]:
    """The source, and the rank."""
    return packed & (MAX_ROWS - 1), (packed >> ROW_BITS) & ((1 << RANK_BITS) - 1)


@kernel()
def reverse_edges(subset: int, row: int, graphs: Graphs) -> None:
    """List each edge as (target, rank, source). Sorting those transposes the graph."""
    k = graphs.outgoing.shape[2]
    for rank in range(k):
        target = key_row(graphs.outgoing[subset, row, rank])
        graphs.incoming[subset, row * k + rank] = _pack(target, rank, row)


@kernel()
def index_incoming(subset: int, row: int, graphs: Graphs) -> None:
    """The transposed graph's CSR offsets: first_incoming[row] = #{edges with target < row}."""
    graphs.first_incoming[subset, row] = first_at_least(graphs.incoming[subset], _pack(row, 0, 0))


@kernel()
def mark_one_way_edges(subset: int, row: int, graphs: Graphs) -> None:
    """Set bit r of one_way[row] if its r-th neighbour does not list it back, at k = `SCORED_K`.

    That neighbour counts the edge. Both are scattered accesses, which every score of every cut
    would otherwise repeat.
    """
    lists, bits = graphs.outgoing[subset], 0
    k, coming = min(SCORED_K, lists.shape[1]), lists[min(row + 2, lists.shape[0] - 1)]
    for rank in range(k):
        key = lists[row, rank]
        prefetch(lists[key_row(coming[rank])], k - 1)
        if not lists_edge(lists, key_row(key), k, key_value(key), row):
            bits |= 1 << rank
            atomic_add(graphs.one_way[subset], key_row(key), 1 << SCORED_K)
    atomic_add(graphs.one_way[subset], row, bits)


def add_incoming_edges(engine: Engine, graphs: Graphs) -> None:
    grid = graphs.outgoing.shape[0], graphs.outgoing.shape[1]
    engine.launch(reverse_edges, grid, graphs)
    engine.sort(graphs.incoming, bits=grid[1].bit_length() + RANK_BITS + ROW_BITS)
    engine.launch(index_incoming, grid, graphs)
    graphs.one_way.fill(0)
    engine.launch(mark_one_way_edges, grid, graphs)


@device_function
def edge_count(graphs: Graphs, subset: int, row: int, k: int) -> int:
    """Outgoing plus incoming edges at this k; a mutual pair counts twice."""
    incoming, first = graphs.incoming[subset], graphs.first_incoming[subset, row]
    end = first
    while end < incoming.shape[0] and incoming[end] < _pack(row, k, 0):
        end += 1
    return k + end - first


@device_function
def lists_edge(lists: Array, row: int, k: int, squared: float, other: int) -> bool:
    """Whether `other`, at that squared distance, ranks among the first `k` of `lists[row]`."""
    return make_key(squared, other) <= lists[row, k - 1]


@device_function
def edge_at(graphs: Graphs, subset: int, row: int, k: int, index: int) -> int:
    """The key of one of those edges, or `NO_EDGE` the second time that a mutual pair comes up."""
    if index < k:
        return graphs.outgoing[subset, row, index]
    source, rank = _unpack(graphs.incoming[subset, graphs.first_incoming[subset, row] + index - k])
    lists = graphs.outgoing[subset]
    squared = key_value(lists[source, rank])
    return NO_EDGE if lists_edge(lists, row, k, squared, source) else make_key(squared, source)


@device_function
def edges_from(graphs: Graphs, subset: int, row: int, k: int, first: int, count: int) -> Lanes:
    """`edge_at` for an edge in each lane, and `NO_EDGE` from `count` on."""
    keys = local(LANES, i64(NO_EDGE))
    for lane in range(min(LANES, count - first)):
        keys[lane] = edge_at(graphs, subset, row, k, first + lane)
    return load(keys, 0)


@device_function
def prefetch_lists(graphs: Graphs, subset: int, row: int, k: int) -> None:
    """The row's outgoing edges, and about as many incoming ones."""
    first = graphs.first_incoming[subset, row]
    for index in range(0, k + KEYS_IN_A_LINE, KEYS_IN_A_LINE):
        prefetch(graphs.outgoing[subset, row], index)
        prefetch(graphs.incoming[subset], first + index)


@device_function
def prefetch_sources(graphs: Graphs, subset: int, row: int, k: int) -> None:
    """Where `edge_at` finds the distance of each incoming edge."""
    first = graphs.first_incoming[subset, row]
    for index in range(edge_count(graphs, subset, row, k) - k):
        source, rank = _unpack(graphs.incoming[subset, first + index])
        prefetch(graphs.outgoing[subset, source], rank)


@device_function
def first_twin(graphs: Graphs, subset: int, row: int) -> int:
    """The lowest row at distance 0 from this one, which is itself unless it is a repeat."""
    return min(graphs.outgoing[subset, row, 0], row)  # at distance 0 a key is just the row
