"""A k-d tree taken four levels at a time, so that a node has a child for each lane.

The children of node `j` are then the *block* of nodes from `BLOCK * j` on. A packet with one query
bounds its distance to all of them at once, and visits the nearest first. The bounds wait in
`pending`, which has a block of them for each level of the walk.
"""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    LANES,
    Array,
    Lanes,
    device_function,
    each_lane,
    f32,
    float_bits,
    i32,
    i64,
    kernel,
    lane_numbers,
    least_lane,
    load,
    store,
    unrolled,
    where,
)
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import INFINITY
from starfold_gpu.fitting.primitives.kdtree import LEAF, LEAF_BITS, Trees, add_gap, coordinate_at

BLOCK_HEIGHT = LEAF_BITS
BLOCK = 1 << BLOCK_HEIGHT
MOST_PENDING = BLOCK * 32 // BLOCK_HEIGHT  # for as many rows as an int32 counts
_PASSED = np.int32(2**31 - 1)


class WideTrees(NamedTuple):
    """As `Trees`, but with the boxes by block."""

    rows: Annotated[I32, "entry place"]
    points: Annotated[F32, f"entry leaf axis member={LEAF}"]
    lower: Annotated[F32, f"entry block axis child={BLOCK}"]
    upper: Annotated[F32, f"entry block axis child={BLOCK}"]
    size: int
    leaves: int


class Boxes(NamedTuple):
    lower: Annotated[F32, f"entry block leading_axis child={BLOCK}"]
    upper: Annotated[F32, f"entry block leading_axis child={BLOCK}"]


@kernel()
def transpose_boxes(entry: int, index: int, trees: Trees, first: int, boxes: Boxes) -> None:
    """Store the nodes' boxes by block and axis. Empty ones fill up a block."""
    block, child = split(index, BLOCK)
    node = first + index
    for axis in range(boxes.lower.shape[2]):
        lower, upper = INFINITY, -INFINITY
        if node > 0 and node < 2 * trees.leaves:
            lower, upper = trees.lower[entry, node, axis], trees.upper[entry, node, axis]
        boxes.lower[entry, block, axis, child] = lower
        boxes.upper[entry, block, axis, child] = upper


def boxes_by_block(engine: Engine, trees: Trees, first: int, axes: int) -> Boxes:
    """Of the nodes from `first` on, along the first `axes` alone."""
    count, blocks = trees.rows.shape[0], -(-(2 * trees.leaves - first) // BLOCK)
    boxes = Boxes(*(engine.empty((count, blocks, axes, BLOCK), np.float32) for _ in range(2)))
    engine.launch(transpose_boxes, (count, blocks * BLOCK), trees, first, boxes)
    return boxes


def widen(engine: Engine, trees: Trees) -> WideTrees:
    lower, upper = boxes_by_block(engine, trees, 0, trees.points.shape[2])
    return WideTrees(trees.rows, trees.points, lower, upper, trees.size, trees.leaves)


@device_function
def block_distances(lower: Array, upper: Array, first: int, packet: Array, member: int) -> Lanes:
    """`box_distance_along` from one query to a box in each lane, from the box `first` on."""
    total = each_lane(f32(0))
    for axis in unrolled(lower.shape[1]):
        low, high = coordinate_at(lower, first, axis), coordinate_at(upper, first, axis)
        total = add_gap(total, low, high, packet[axis, member])
    return total


@device_function
def put_pending(pending: Array, trees: WideTrees, level: int, first: int, bounds: Lanes) -> None:
    """Note the bounds of the nodes from `first` on. A bound's last bits give way to its child.

    A walk starts at node 0, whose block has the top four levels. Only one is level with the leaves.
    """
    nodes, top = lane_numbers() + i32(first), trees.leaves
    keys = (float_bits(bounds) & i32(-BLOCK)) | (nodes & i32(BLOCK - 1))
    if level == 0:
        while top >= BLOCK:
            top >>= BLOCK_HEIGHT
        keys = where((nodes >= i32(top)) & (nodes < i32(2 * top)), keys, _PASSED)
    store(pending, level * BLOCK + (first & (BLOCK - 1)), keys)


@device_function
def next_node(pending: Array, parent: int, level: int, radius: float) -> tuple[int, int]:
    """The nearest child within the squared radius that `parent` has left, or else an ancestor.

    Returns it with its level, which is -1 at the end of the walk.
    """
    while level >= 0:
        least = load(pending, level * BLOCK)
        for first in range(LANES, BLOCK, LANES):
            least = min(least, load(pending, level * BLOCK + first))
        nearest = least_lane(least)
        if nearest & i32(-BLOCK) <= float_bits(radius):
            child = i64(nearest) & (BLOCK - 1)
            first = level * BLOCK + (child & -LANES)
            keys = load(pending, first)
            store(pending, first, where(keys == nearest, _PASSED, keys))
            return parent * BLOCK + child, level + 1
        parent, level = parent >> BLOCK_HEIGHT, level - 1
    return 0, -1
