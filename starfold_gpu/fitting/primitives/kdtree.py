"""A k-d tree over each set of points in a batch, and the steps of a stackless traversal.

A point's *place* is its index in the tree's order. Leaf `i` holds `LEAF` consecutive places, and
node `j` has the children `2j` and `2j + 1`, so the tree needs no pointers. A leaf's coordinates
lie together, however wide the table. A packet of `LEAF` queries traverses the tree together, one
in each lane.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    Array,
    Lanes,
    device_function,
    each_lane,
    f32,
    f64,
    fma,
    kernel,
    load,
    local,
    prefetch,
    round_up,
    unrolled,
)
from starfold_gpu.fitting.primitives.arithmetic import INFINITY, rank_bits

LEAF_BITS = 4
LEAF = 1 << LEAF_BITS
IN_REGISTERS = 4  # a leaf's points whose distances are summed at once
PREFETCH_AHEAD = 32  # places
AXIS_SAMPLE = 32  # points that choose a node's splitting axis


class Trees(NamedTuple):
    """Places from `size` on fill up the last leaf by repeating the last point."""

    rows: Annotated[I32, "entry place"]
    points: Annotated[F32, f"entry leaf axis member={LEAF}"]
    lower: Annotated[F32, "entry node axis"]
    upper: Annotated[F32, "entry node axis"]
    size: int
    leaves: int  # a power of two, and so the number of the first leaf's node


@kernel()
def number_rows(entry: int, row: int, order: Annotated[I32, "entry row"]) -> None:
    """The identity permutation: order[row] = row."""
    order[entry, row] = row


@kernel()
def choose_axes(
    entry: int,
    block: int,
    points: Annotated[F32, "entry row axis"],
    order: Annotated[I32, "entry row"],
    block_bits: int,
    axes: Annotated[I32, "entry block"],
) -> None:
    """A node's splitting axis: that of greatest variance, in a sample of its block of places."""
    first = block << block_bits
    size = min(1 << block_bits, order.shape[1] - first)
    count = min(size, AXIS_SAMPLE)
    stride = size // count
    widest, largest = 0, 0.0
    for axis in range(points.shape[2]):
        origin = f64(points[entry, order[entry, first], axis])
        total, squares = 0.0, 0.0
        for sample in range(count):
            value = f64(points[entry, order[entry, first + sample * stride], axis]) - origin
            total += value
            squares += value * value
        scatter = squares * f64(count) - total * total
        if scatter > largest:
            widest, largest = axis, scatter
    axes[entry, block] = widest


@kernel()
def key_places(
    entry: int,
    place: int,
    points: Annotated[F32, "entry row axis"],
    order: Annotated[I32, "entry row"],
    block_bits: int,
    axes: Annotated[I32, "entry block"],
    keys: Annotated[I64, "entry row"],
) -> None:
    """Keys of (block, coordinate, offset in the block), which make one sort a segmented sort."""
    block = place >> block_bits
    prefetch(points[entry], order[entry, min(place + PREFETCH_AHEAD, order.shape[1] - 1)])
    coordinate = rank_bits(points[entry, order[entry, place], axes[entry, block]])
    keys[entry, place] = (
        (((block << 32) | coordinate) << block_bits) + place - (block << block_bits)
    )


@kernel()
def reorder_places(
    entry: int,
    place: int,
    order: Annotated[I32, "entry row"],
    block_bits: int,
    keys: Annotated[I64, "entry row"],
    reordered: Annotated[I32, "entry row"],
) -> None:
    """Apply the sorted keys: reordered[place] = order[its block's start + its key's offset]."""
    offsets = (1 << block_bits) - 1
    reordered[entry, place] = order[entry, (place & ~offsets) | (keys[entry, place] & offsets)]


@kernel()
def fill_leaves(
    entry: int,
    leaf: int,
    points: Annotated[F32, "entry row axis"],
    order: Annotated[I32, "entry row"],
    trees: Trees,
) -> None:
    """Copy a leaf's rows and points, and take its bounding box: each axis's min and max."""
    end = min((leaf + 1) * LEAF, trees.rows.shape[1])
    for place in range(leaf * LEAF, end):
        trees.rows[entry, place] = order[entry, min(place, trees.size - 1)]
    for axis in range(points.shape[2]):
        lower, upper = INFINITY, -INFINITY  # an empty box is infinitely far from everything
        for place in range(leaf * LEAF, end):
            value = points[entry, trees.rows[entry, place], axis]
            trees.points[entry, leaf, axis, place - leaf * LEAF] = value
            lower, upper = min(lower, value), max(upper, value)
        trees.lower[entry, trees.leaves + leaf, axis] = lower
        trees.upper[entry, trees.leaves + leaf, axis] = upper


@kernel()
def join_boxes(step: int, entry: int, item: int, trees: Trees) -> None:
    """Bottom-up, one level a step: a node's bounding box is the union of its children's."""
    level_size = trees.leaves >> (step + 1)
    if item < level_size:
        node, lower, upper = level_size + item, trees.lower[entry], trees.upper[entry]
        for axis in range(lower.shape[1]):
            lower[node, axis] = min(lower[2 * node, axis], lower[2 * node + 1, axis])
            upper[node, axis] = max(upper[2 * node, axis], upper[2 * node + 1, axis])


@kernel()
def shrink_leaves(entry: int, leaf: int, percent: int, trees: Trees) -> None:
    """Each side of a leaf's box moves to `percent` of its distance from the mean of its points."""
    node, kept = trees.leaves + leaf, f32(percent) / f32(100)
    for axis in range(trees.points.shape[2]):
        mean, lower, upper = f32(0), trees.lower[entry, node], trees.upper[entry, node]
        for member in range(LEAF):
            mean += trees.points[entry, leaf, axis, member] / f32(LEAF)
        mean = max(lower[axis], min(mean, upper[axis]))  # which rounding may have left
        lower[axis] = fma(kept, lower[axis] - mean, mean)
        upper[axis] = fma(kept, upper[axis] - mean, mean)


def _join_boxes(engine: Engine, trees: Trees) -> None:
    grid = trees.rows.shape[0], trees.leaves // 2
    engine.launch(join_boxes, grid, trees, steps=trees.leaves.bit_length() - 1)


def with_smaller_boxes(engine: Engine, trees: Trees, percent: int) -> Trees:
    """A search of these trees passes by the leaves of which it would reach only a corner."""
    lower, upper = (engine.empty(trees.lower.shape, np.float32) for _ in range(2))
    engine.copy(lower, trees.lower)
    engine.copy(upper, trees.upper)
    smaller = trees._replace(lower=lower, upper=upper)
    engine.launch(shrink_leaves, (trees.points.shape[0], trees.points.shape[1]), percent, smaller)
    _join_boxes(engine, smaller)
    return smaller


def build_trees(engine: Engine, points: Any) -> Trees:
    """Trees over float32 points of shape (entry, row, axis)."""
    count, size, dims = points.shape
    places = round_up(size, LEAF)
    height = (places // LEAF - 1).bit_length()
    grid = (count, size)
    order, spare = engine.empty(grid, np.int32), engine.empty(grid, np.int32)
    keys = engine.empty(grid, np.int64)
    axes = engine.empty((count, 1 << height), np.int32)
    engine.launch(number_rows, grid, order)
    for block_bits in range(LEAF_BITS + height, LEAF_BITS, -1):
        blocks = ((size - 1) >> block_bits) + 1
        engine.launch(choose_axes, (count, blocks), points, order, block_bits, axes)
        engine.launch(key_places, grid, points, order, block_bits, axes, keys)
        engine.sort(keys, bits=32 + LEAF_BITS + height)
        engine.launch(reorder_places, grid, order, block_bits, keys, spare)
        order, spare = spare, order
    trees = Trees(
        rows=engine.empty((count, places), np.int32),
        points=engine.empty((count, places // LEAF, dims, LEAF), np.float32),
        lower=engine.empty((count, 2 << height, dims), np.float32),
        upper=engine.empty((count, 2 << height, dims), np.float32),
        size=size,
        leaves=1 << height,
    )
    engine.launch(fill_leaves, (count, trees.leaves), points, order, trees)
    _join_boxes(engine, trees)
    return trees


@device_function
def node_at(trees: Trees, home: int, passed: int, height: int) -> int:
    """The ancestor at `height` of leaf `home ^ passed`, where `passed` counts the leaves done.

    That order visits the home leaf first, then its sibling, then ever larger sibling subtrees.
    """
    return ((trees.leaves + home) ^ passed) >> height


@device_function
def advance(passed: int, height: int, wanted: bool) -> tuple[int, int]:
    """Go down into a wanted node, or else on to the next subtree."""
    if wanted and height > 0:
        return passed, height - 1
    passed += 1 << height
    while (passed >> height) & 1 == 0:
        height += 1
    return passed, height


@device_function
def coordinate_at(points: Array, first: int, axis: int) -> Lanes:
    return load(points[first >> LEAF_BITS, axis], first & (LEAF - 1))


@device_function
def add_gap(total: Lanes, lower: Lanes, upper: Lanes, at: Lanes) -> Lanes:
    """Add the square of how far a coordinate lies outside a range."""
    gap = at - max(lower, min(at, upper))
    return fma(gap, gap, total)


@device_function
def add_box_gap(total: Lanes, trees: Trees, entry: int, node: int, axis: int, at: Lanes) -> Lanes:
    return add_gap(total, trees.lower[entry, node, axis], trees.upper[entry, node, axis], at)


@device_function
def box_distance_along(
    trees: Trees, entry: int, node: int, queries: Array, first: int, axes: int
) -> Lanes:
    """`box_distance` in the first `axes` alone, which is no greater."""
    total = each_lane(f32(0))
    for axis in unrolled(axes):
        total = add_box_gap(total, trees, entry, node, axis, coordinate_at(queries, first, axis))
    return total


@device_function
def box_distance(trees: Trees, entry: int, node: int, queries: Array, first: int) -> Lanes:
    """Squared. It rounds as `leaf_distances` does, so it never exceeds one of them."""
    return box_distance_along(trees, entry, node, queries, first, queries.shape[1])


@device_function
def leaf_distances(
    trees: Trees, entry: int, node: int, queries: Array, first: int, distances: Array
) -> None:
    """Fill in the squared distance from each lane's query to each point of a leaf."""
    leaf = node - trees.leaves
    points, start = trees.points[entry, leaf], leaf * LEAF
    for few in range(0, LEAF, IN_REGISTERS):
        totals = local(IN_REGISTERS, each_lane(f32(0)))
        for axis in unrolled(points.shape[0]):
            query = coordinate_at(queries, first, axis)
            for member in range(IN_REGISTERS):
                delta = query - points[axis, few + member]
                totals[member] = fma(delta, delta, totals[member])
        for member in range(IN_REGISTERS):
            filler = start + few + member >= trees.size
            distances[few + member] = each_lane(INFINITY) if filler else totals[member]


@device_function
def distances_from(queries: Array, place: int, points: Array, first: int) -> Lanes:
    """Squared, from one query to a point in each lane. It rounds as `leaf_distances` does."""
    total, query = each_lane(f32(0)), queries[place >> LEAF_BITS]
    for axis in unrolled(points.shape[1]):
        delta = coordinate_at(points, first, axis) - query[axis, place & (LEAF - 1)]
        total = fma(delta, delta, total)
    return total
