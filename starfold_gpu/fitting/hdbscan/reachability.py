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


class Territory(NamedTuple):
    """The components by place, and which nodes hold more than one."""

    owners: Annotated[I32, "entry place"]
    mixed: Annotated[I32, "entry node"]


@kernel()
def map_territory(fit: int, place: int, trees: Trees, forest: Forest, territory: Territory) -> None:
    owner = forest.components[fit, trees.rows[fit, place]]
    territory.owners[fit, place] = owner
    forest.nearest[fit, trees.rows[fit, place]] = NO_KEY
    if place > 0 and owner != forest.components[fit, trees.rows[fit, place - 1]]:
        node = trees.leaves + (place >> LEAF_BITS)
        before = trees.leaves + ((place - 1) >> LEAF_BITS)
        while node != before:
            node, before = node >> 1, before >> 1
        # Whoever marked a node goes on to mark its ancestors.
        while node > 0 and territory.mixed[fit, node] == 0:
            territory.mixed[fit, node] = 1
            node >>= 1


@kernel()
def find_floors(
    fit: int,
    leaf: int,
    trees: Trees,
    cores: Annotated[F32, "entry place"],
    floors: Annotated[I64, "entry leaf"],
) -> None:
    """No edge into a leaf has a key below that of its least core distance and its least row."""
    core, row = INFINITY, NO_ROW
    for place in range(leaf * LEAF, (leaf + 1) * LEAF):
        core, row = min(core, cores[fit, place]), min(row, trees.rows[fit, place])
    floors[fit, leaf] = make_key(core, row)


@device_function
def _lightest_into(
    trees: Trees, fit: int, start: int, query: int, cores: Array, owners: Array
) -> int:
    """The key of a query's lightest foreign edge into the leaf that begins at `start`."""
    points, lightest = trees.points[fit], i64(NO_KEY)
    for place in range(start, start + LEAF, LANES):
        distances = distances_from(points, query, points, place)
        weights = max(distances, max(load(cores, place), cores[query]))
        bits = float_bits(where(load(owners, place) != owners[query], weights, INFINITY))
        least = least_lane(bits)
        row = least_lane(where(bits == least, load(trees.rows[fit], place), NO_ROW))
        lightest = min(lightest, make_key(bits_float(least), row))
    return lightest


@device_function
def _offer(forest: Forest, fit: int, row: int, key: int) -> int:
    """Record a row's edge, and return the key that others of its component must now be below.

    What other threads have offered so far changes how much is pruned, never what is found.
    """
    owner = forest.components[fit, row]
    forest.nearest[fit, row], known = key, forest.lightest[fit, owner]
    if key < known:
        atomic_min(forest.lightest[fit], owner, key)
    return min(key, known) | i64(NO_ROW)


@kernel(lanes=LEAF)
def nearest_other_component(
    fit: int,
    first: int,
    trees: Trees,
    cores: Annotated[F32, "entry place"],
    floors: Annotated[I64, "entry leaf"],
    territory: Territory,
    forest: Forest,
) -> None:
    """Lanes are queries during the walk. At a leaf, which few of them want, they are its points."""
    points, all_owners = trees.points[fit], territory.owners[fit]
    core = where(lane_numbers() + first < trees.size, load(cores[fit], first), INFINITY)
    owners = load(all_owners, first)
    limits = gather(forest.lightest[fit], owners) | NO_ROW  # an equal weight may win by its rows
    bound, turn, height = key_value(limits), 0, 0
    while turn < trees.leaves:
        node = node_at(trees, first >> LEAF_BITS, turn, height)
        start = ((node << height) - trees.leaves) * LEAF
        least = each_lane(INFINITY)  # that an edge into the node can weigh
        if start < trees.size:
            sole_owner = where(territory.mixed[fit, node] == 0, all_owners[start], -1)
            least = where(owners != sole_owner, core, INFINITY)
        if any_lane(least <= bound):
            least = max(least, box_distance(trees, fit, node, points, first))
        wanted = any_lane(least <= bound)
        if wanted and height == 0:
            floor = floors[fit, node - trees.leaves]
            waiting = make_key(max(least, key_value(floor)), key_row(floor)) < limits
            while any_lane(waiting):
                lane = first_lane(waiting)
                own = lane_numbers() == i32(lane)
                waiting = waiting & (lane_numbers() != i32(lane))
                found = _lightest_into(trees, fit, start, first + lane, cores[fit], all_owners)
                if found < in_lane(limits, lane):
                    shared = _offer(forest, fit, trees.rows[fit, first + lane], found)
                    limits = where(own, found, limits)
                    limits = where(owners == all_owners[first + lane], min(limits, shared), limits)
                    bound = key_value(limits)
        turn, height = advance(turn, height, wanted)


def spanning_trees(engine: Engine, layouts: Any, min_samples: list[int]) -> list[SpanningTree]:
    """One tree per layout (fit, row, axis), with squared distances as weights."""
    trees = build_trees(engine, layouts)
    cores = core_distances(engine, trees, min_samples)
    floors = engine.empty(trees.points.shape[:2], np.int64)
    engine.launch(find_floors, floors.shape, trees, cores, floors)
    mixed = engine.empty(trees.lower.shape[:2], np.int32)
    territory = Territory(engine.empty(cores.shape, np.int32), mixed)

    def search(forest: Forest) -> None:
        mixed.fill(0)
        engine.launch(map_territory, cores.shape, trees, forest, territory)
        engine.launch(nearest_other_component, cores.shape, trees, cores, floors, territory, forest)

    return boruvka_mst(engine, layouts.shape[:2], search)
