"""A max-heap that keeps the least keys offered to it. It starts full of `NO_KEY`.

A node has two children, or in a warp one for each lane, which makes the heap a quarter as deep.
"""

from starfold_gpu.engines.language import (
    IN_WARP,
    LANES,
    Array,
    device_function,
    first_lane,
    i32,
    i64,
    lane_numbers,
    least_lane,
    sync_lanes,
    where,
)
from starfold_gpu.fitting.primitives.arithmetic import key_value


@device_function
def _largest_child(heap: Array, first: int, last: int) -> tuple[int, int]:
    """Its place and its key."""
    if IN_WARP:
        # A warp finds only the least of 32-bit numbers, so this inverts each half of the keys.
        inverse = ~heap[min(first + lane_numbers(), last)]
        high = least_lane(i32(inverse >> 32))
        low = least_lane(where(i32(inverse >> 32) == high, i32(inverse), i32(0)))
        least = (i64(high) << 32) | (i64(low) & 0xFFFFFFFF)
        return first + first_lane(inverse == least), ~least
    child = first + i64(heap[min(first + 1, last)] > heap[first])
    return child, heap[child]


@device_function
def _sift_down(heap: Array, key: int, place: int) -> None:
    parent, children = place, 2
    if IN_WARP:
        children = LANES
    first, last = children * parent + 1, heap.shape[0] - 1
    while first <= last:
        child, largest = _largest_child(heap, first, last)
        if largest <= key:
            break
        sync_lanes()
        heap[parent] = largest
        parent, first = child, children * child + 1
    sync_lanes()
    heap[parent] = key


@device_function
def heap_insert(heap: Array, key: int, vacant: Array, lane: int) -> float:
    """Keep `key` if it is among the smallest. Returns the squared radius that is left to search.

    The heap fills from its end, where keys have least far to sift. Then they replace its root.
    """
    if key < heap[0]:
        vacant[lane] = max(vacant[lane] - 1, 0)
        _sift_down(heap, key, vacant[lane])
    return key_value(heap[0])
