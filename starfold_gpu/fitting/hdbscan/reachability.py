"""The spanning tree of a layout under HDBSCAN's mutual reachability, through a k-d tree."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    LANES,
    Array,
    any_lane,
    atomic_min,
    bits_float,
    device_function,
    each_lane,
    first_lane,
    float_bits,
    i32,
    i64,
    in_lane,
    kernel,
    lane_numbers,
    least_lane,
    load,
    where,
)
from starfold_gpu.fitting.hdbscan.boruvka import Forest, SpanningTree, boruvka_mst
from starfold_gpu.fitting.hdbscan.core_distances import core_distances
from starfold_gpu.fitting.primitives.arithmetic import (
    INFINITY,
    NO_KEY,
    gather,
    key_row,
    key_value,
    make_key,
)
from starfold_gpu.fitting.primitives.kdtree import (
    LEAF,
    LEAF_BITS,
    Trees,
    advance,
    box_distance,
    build_trees,
    distances_from,
    node_at,
)

NO_ROW = np.int32(2**31 - 1)


class TreeComponents(NamedTuple):
    """The component at each place of the k-d tree, and which nodes hold more than one."""

    components: Annotated[I32, "entry place"]
    mixed: Annotated[I32, "entry node"]


@kernel()
def label_nodes(
    fit: int, place: int, trees: Trees, forest: Forest, labelled: TreeComponents
) -> None:
    """mixed[node] = 1 if two consecutive places under it lie in different components."""
    component = forest.components[fit, trees.rows[fit, place]]
    labelled.components[fit, place] = component
    forest.nearest[fit, trees.rows[fit, place]] = NO_KEY
    if place > 0 and component != forest.components[fit, trees.rows[fit, place - 1]]:
        node = trees.leaves + (place >> LEAF_BITS)
        before = trees.leaves + ((place - 1) >> LEAF_BITS)
        while node != before:
            node, before = node >> 1, before >> 1
        # The thread that marked a node marks its ancestors too, so this one can stop there.
        while node > 0 and labelled.mixed[fit, node] == 0:
            labelled.mixed[fit, node] = 1
            node >>= 1


@kernel()
def bound_leaves(
    fit: int,
    leaf: int,
    trees: Trees,
    cores: Annotated[F32, "entry place"],
    leaf_bounds: Annotated[I64, "entry leaf"],
) -> None:
    """A lower bound on the key of any edge into a leaf: (least core distance, least row)."""
    core, row = INFINITY, NO_ROW
    for place in range(leaf * LEAF, (leaf + 1) * LEAF):
        core, row = min(core, cores[fit, place]), min(row, trees.rows[fit, place])
    leaf_bounds[fit, leaf] = make_key(core, row)


@device_function
def _lightest_into(
    trees: Trees, fit: int, start: int, query: int, cores: Array, components: Array
) -> int:
    """The key of a query's lightest edge to another component, in the leaf at `start`."""
    points, lightest = trees.points[fit], i64(NO_KEY)
    for place in range(start, start + LEAF, LANES):
        distances = distances_from(points, query, points, place)
        weights = max(distances, max(load(cores, place), cores[query]))
        bits = float_bits(where(load(components, place) != components[query], weights, INFINITY))
        least = least_lane(bits)
        row = least_lane(where(bits == least, load(trees.rows[fit], place), NO_ROW))
        lightest = min(lightest, make_key(bits_float(least), row))
    return lightest


@device_function
def _record_edge(forest: Forest, fit: int, row: int, key: int) -> int:
    """Record a row's edge, and return the key that others of its component must now be below.

    What other threads have offered so far changes how much is pruned, never what is found.
    """
    component = forest.components[fit, row]
    forest.nearest[fit, row], known = key, forest.lightest[fit, component]
    if key < known:
        atomic_min(forest.lightest[fit], component, key)
    return min(key, known) | i64(NO_ROW)


@kernel(lanes=LEAF, packets=True, fixed_axes="axis")
def nearest_other_component(
    fit: int,
    first: int,
    trees: Trees,
    cores: Annotated[F32, "entry place"],
    leaf_bounds: Annotated[I64, "entry leaf"],
    labelled: TreeComponents,
    forest: Forest,
) -> None:
    """Boruvka's search, by packet traversal of the k-d tree, under the mutual reachability

        weight(p, q) = max(|p - q|^2, core(p), core(q)), with squared core distances

    A node is skipped if it lies wholly in the query's component, or cannot beat that component's
    lightest edge so far. As in `collect_nearest`, the lanes hold queries, and at a leaf its points.
    """
    points, all_components = trees.points[fit], labelled.components[fit]
    core = where(lane_numbers() + first < trees.size, load(cores[fit], first), INFINITY)
    components = load(all_components, first)
    # With the row's bits all set, an edge of equal weight is still tried: it may win the tie.
    limits = gather(forest.lightest[fit], components) | NO_ROW
    bound, passed, height = key_value(limits), 0, 0
    while passed < trees.leaves:
        node = node_at(trees, first >> LEAF_BITS, passed, height)
        start = ((node << height) - trees.leaves) * LEAF
        least = each_lane(INFINITY)  # a lower bound on the weight of an edge into the node
        if start < trees.size:
            sole_component = where(labelled.mixed[fit, node] == 0, all_components[start], -1)
            least = where(components != sole_component, core, INFINITY)
        if any_lane(least <= bound):
            least = max(least, box_distance(trees, fit, node, points, first))
        wanted = any_lane(least <= bound)
        if wanted and height == 0:
            leaf_bound = leaf_bounds[fit, node - trees.leaves]
            waiting = make_key(max(least, key_value(leaf_bound)), key_row(leaf_bound)) < limits
            while any_lane(waiting):
                lane = first_lane(waiting)
                own = lane_numbers() == i32(lane)
                waiting = waiting & (lane_numbers() != i32(lane))
                found = _lightest_into(trees, fit, start, first + lane, cores[fit], all_components)
                if found < in_lane(limits, lane):
                    shared = _record_edge(forest, fit, trees.rows[fit, first + lane], found)
                    limits = where(own, found, limits)
                    limits = where(
                        components == all_components[first + lane], min(limits, shared), limits
                    )
                    bound = key_value(limits)
        passed, height = advance(passed, height, wanted)


def spanning_trees(engine: Engine, layouts: Any, min_samples: list[int]) -> list[SpanningTree]:
    """One tree per layout (fit, row, axis), with squared distances as weights."""
    trees = build_trees(engine, layouts)
    cores = core_distances(engine, trees, min_samples)
    leaf_bounds = engine.empty(trees.points.shape[:2], np.int64)
    engine.launch(bound_leaves, leaf_bounds.shape, trees, cores, leaf_bounds)
    mixed = engine.empty(trees.lower.shape[:2], np.int32)
    labelled = TreeComponents(engine.empty(cores.shape, np.int32), mixed)

    def search(forest: Forest) -> None:
        mixed.fill(0)
        engine.launch(label_nodes, cores.shape, trees, forest, labelled)
        engine.launch(
            nearest_other_component, cores.shape, trees, cores, leaf_bounds, labelled, forest
        )

    return boruvka_mst(engine, layouts.shape[:2], search)
