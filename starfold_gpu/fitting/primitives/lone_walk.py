"""The steps of one query's traversal of a k-d tree, for a packet that has no other.

The CPU tests one node at a time. In a warp that would leave every thread repeating the others, so
there the lanes test `LEAF` cousins at once, and the walk moves `LEAF_BITS` levels at a time. Both
reach the leaves in the order of `node_at`.
"""

from starfold_gpu.engines.language import (
    IN_WARP,
    any_lane,
    device_function,
    first_lane,
    in_lane,
    lane_numbers,
)
from starfold_gpu.fitting.primitives.kdtree import LEAF, LEAF_BITS, Trees, advance, node_at


@device_function
def _cousin(passed: int, height: int, lane: int) -> int:
    return (((passed >> height) & -LEAF) + lane) << height


@device_function
def node_to_test(trees: Trees, home: int, passed: int, height: int) -> tuple[int, bool]:
    """A node, and whether the walk has yet to pass it."""
    if IN_WARP:
        own = _cousin(passed, height, lane_numbers())
        node = node_at(trees, home, own & (trees.leaves - 1), height)
        return node, own >= passed and own < trees.leaves
    return node_at(trees, home, passed, height), True


@device_function
def first_wanted(node: int, wanted: bool) -> int:
    if IN_WARP:
        return in_lane(node, first_lane(wanted))
    return node


@device_function
def move_on(passed: int, height: int, wanted: bool) -> tuple[int, int]:
    """As `advance`. At a leaf, none may still be wanted."""
    if IN_WARP:
        if any_lane(wanted):
            return _cousin(passed, height, first_lane(wanted)), height - LEAF_BITS
        passed = _cousin(passed, height, LEAF)
        while (passed >> height) & (LEAF - 1) == 0:
            height += LEAF_BITS
        return passed, height
    return advance(passed, height, wanted)
