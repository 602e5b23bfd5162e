"""The spanning tree of a layout under HDBSCAN's mutual reachability, through a k-d tree."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    LANES,
    Array,
    Lanes,
    any_lane,
    atomic_min,
    device_function,
    each_lane,
    f32,
    i32,
    in_lane,
    kernel,
    lane_numbers,
    load,
    local,
    where,
)
from starfold_gpu.fitting.arithmetic import INFINITY, NO_KEY, key_value, make_key
from starfold_gpu.fitting.boruvka import Forest, SpanningTree, span
from starfold_gpu.fitting.core_distances import core_distances
from starfold_gpu.fitting.tree import (
    LEAF,
    LEAF_BITS,
    Trees,
    advance,
    box_distance,
    build_trees,
    leaf_distances,
    node_at,
)

NO_ROW = np.int32(2**31 - 1)


class Territory(NamedTuple):
    """The components by place, and which nodes hold more than one."""

    owners: Annotated[I32, "entry place"]
    mixed: Annotated[I32, "entry node"]


@kernel()
def map_territory(fit: int, place: int, trees: Trees, forest: Forest, territory: Territory) -> None:
    owner = forest.components[fit, trees.rows[fit, place]]
    territory.owners[fit, place] = owner
    if place > 0 and owner != forest.components[fit, trees.rows[fit, place - 1]]:
        node = trees.leaves + (place >> LEAF_BITS)
        before = trees.leaves + ((place - 1) >> LEAF_BITS)
        while node != before:
            node, before = node >> 1, before >> 1
        # Whoever marked a node goes on to mark its ancestors.
        while node > 0 and territory.mixed[fit, node] == 0:
            territory.mixed[fit, node] = 1
            node >>= 1


@device_function
def _share_bounds(forest: Forest, fit: int, owners: Lanes, nearest: Lanes) -> Lanes:
    """Offer each lane's edge to its component, and return the lightest weight that each knows.

    What other threads have offered so far changes how much is pruned, never what is found.
    """
    bounds = each_lane(f32(0))
    for lane in range(LANES):
        owner, key = in_lane(owners, lane), in_lane(nearest, lane)
        known = forest.lightest[fit, owner]
        if key < known:
            atomic_min(forest.lightest[fit], owner, key)
        bounds = where(lane_numbers() == i32(lane), key_value(min(key, known)), bounds)
    return bounds


@device_function
def _lightest_into(
    trees: Trees, fit: int, node: int, first: int, cores: Array, owners: Array, bound: Lanes
) -> Lanes:
    """The key of the lightest foreign edge into a leaf, unless all lanes' are beyond `bound`."""
    weights, lightest = local(LEAF, each_lane(f32(0))), each_lane(INFINITY)
    start = leaf_distances(trees, fit, node, trees.points[fit], first, weights)
    for member in range(LEAF):
        weight = max(max(weights[member], load(cores, first)), cores[start + member])
        weights[member] = where(load(owners, first) != owners[start + member], weight, INFINITY)
        lightest = min(lightest, weights[member])
    if not any_lane(lightest <= bound):
        return each_lane(NO_KEY)
    row = each_lane(NO_ROW)
    for member in range(LEAF):
        row = min(row, where(weights[member] == lightest, trees.rows[fit, start + member], NO_ROW))
    return make_key(lightest, row)


@kernel(lanes=LEAF)
def find_foreign(
    fit: int,
    first: int,
    trees: Trees,
    cores: Annotated[F32, "entry place"],
    territory: Territory,
    forest: Forest,
) -> None:
    points = trees.points[fit]
    core, owners = load(cores[fit], first), load(territory.owners[fit], first)
    nearest = each_lane(NO_KEY)
    bound = _share_bounds(forest, fit, owners, nearest)
    turn, height = 0, 0
    while turn < trees.leaves:
        node = node_at(trees, first >> LEAF_BITS, turn, height)
        start = ((node << height) - trees.leaves) * LEAF
        wanted = start < trees.size
        if wanted:
            sole_owner = where(territory.mixed[fit, node] == 0, territory.owners[fit, start], -1)
            hopeful = (owners != sole_owner) & (core <= bound)
            wanted = any_lane(hopeful) and any_lane(
                hopeful & (box_distance(trees, fit, node, points, first) <= bound)
            )
        if wanted and height == 0:
            found = _lightest_into(
                trees, fit, node, first, cores[fit], territory.owners[fit], bound
            )
            nearest = min(found, nearest)
            if any_lane(key_value(found) < bound):
                bound = _share_bounds(forest, fit, owners, nearest)
        turn, height = advance(turn, height, wanted)
    for lane in range(LANES):
        if first + lane < trees.size:
            forest.nearest[fit, trees.rows[fit, first + lane]] = in_lane(nearest, lane)


def span_layouts(engine: Engine, layouts: Any, min_samples: list[int]) -> list[SpanningTree]:
    """One tree per layout (fit, row, axis), with squared distances as weights."""
    trees = build_trees(engine, layouts)
    cores = core_distances(engine, trees, min_samples)
    mixed = engine.empty(trees.lower.shape[:2], np.int32)
    territory = Territory(engine.empty(cores.shape, np.int32), mixed)

    def search(forest: Forest) -> None:
        mixed.fill(0)
        engine.launch(map_territory, cores.shape, trees, forest, territory)
        engine.launch(find_foreign, cores.shape, trees, cores, territory, forest)

    return span(engine, layouts.shape[:2], search)
