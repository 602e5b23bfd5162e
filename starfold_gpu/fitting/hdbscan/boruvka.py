"""Minimum spanning trees by Boruvka's algorithm: every component takes its lightest edge out.

Edges are ordered by (weight, lower row, higher row), so the tree is unique. Components are the
sets of a union-find forest. A root is merged into another only once, so the edge that merged it
is stored at its row.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, I32, I64, atomic_add, atomic_min, i64, kernel
from starfold_gpu.fitting.primitives.arithmetic import NO_KEY, key_row, key_value
from starfold_gpu.fitting.primitives.kdtree import number_rows

NOT_AN_EDGE = -1


class Forest(NamedTuple):
    components: Annotated[I32, "entry row"]
    nearest: Annotated[I64, "entry row"]  # key of (weight, row) in another component
    lightest: Annotated[I64, "entry row"]  # by component: the least of those keys


class Links(NamedTuple):
    chosen: Annotated[I64, "entry row"]  # by component: (lower row, higher row) of its edge
    parents: Annotated[I32, "entry row"]
    ends: Annotated[I64, "entry row"]
    weights: Annotated[F32, "entry row"]
    found: Annotated[I64, "one"]


class SpanningTree(NamedTuple):
    """On the host, in no order. Row `i` of each array is an edge, but for one `NOT_AN_EDGE`."""

    ends: np.ndarray
    weights: np.ndarray


@kernel()
def choose_edges(entry: int, row: int, forest: Forest, links: Links) -> None:
    """chosen[component] = the least (lower row, higher row) of its lightest edges out."""
    key, component = forest.nearest[entry, row], forest.components[entry, row]
    if key < NO_KEY and key >> 32 == forest.lightest[entry, component] >> 32:
        other = key_row(key)
        atomic_min(links.chosen[entry], component, (min(row, other) << 32) | max(row, other))


@kernel()
def link_components(entry: int, component: int, forest: Forest, links: Links) -> None:
    """Boruvka's hooking step: parents[component] = the far component of its chosen edge."""
    ends = links.chosen[entry, component]
    if ends < NO_KEY:
        low, high = forest.components[entry, ends >> 32], forest.components[entry, key_row(ends)]
        other = i64(low) + i64(high) - component
        # Of two components that chose each other, the lower stays a root.
        if other < component or links.chosen[entry, other] != ends:
            links.parents[entry, component] = other
            links.ends[entry, component] = ends
            links.weights[entry, component] = key_value(forest.lightest[entry, component])
            atomic_add(links.found, 0, 1)


@kernel()
def rename_components(entry: int, row: int, forest: Forest, links: Links) -> None:
    """Union-find's find: components[row] = its root. It also clears the round's minima."""
    component = forest.components[entry, row]
    while links.parents[entry, component] != component:
        component = links.parents[entry, component]
    forest.components[entry, row] = component
    forest.lightest[entry, row] = NO_KEY
    links.chosen[entry, row] = NO_KEY


def boruvka_mst(
    engine: Engine, grid: tuple[int, int], search: Callable[[Forest], None]
) -> list[SpanningTree]:
    """`search` must fill `nearest`, at least where it is a component's least, and `lightest`."""
    forest = Forest(
        components=engine.empty(grid, np.int32),
        nearest=engine.empty(grid, np.int64),
        lightest=engine.full(grid, NO_KEY, np.int64),
    )
    links = Links(
        chosen=engine.full(grid, NO_KEY, np.int64),
        parents=engine.empty(grid, np.int32),
        ends=engine.full(grid, NOT_AN_EDGE, np.int64),
        weights=engine.full(grid, 0, np.float32),
        found=engine.full((1,), 0, np.int64),
    )
    engine.launch(number_rows, grid, forest.components)
    engine.launch(number_rows, grid, links.parents)
    for _ in range(grid[1].bit_length()):  # a round at least halves the components
        search(forest)
        for stage in (choose_edges, link_components, rename_components):
            engine.launch(stage, grid, forest, links)
        if engine.download(links.found)[0] == grid[0] * (grid[1] - 1):
            ends, weights = engine.download(links.ends), engine.download(links.weights)
            return list(map(SpanningTree, ends, weights))
    raise RuntimeError("the spanning tree did not close: some distances are not finite")
