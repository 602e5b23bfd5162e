"""Sorted lists that keep the least keys offered to them, one list for each query of a packet.

A list is a run of vectors in a `local` array, filled with `NO_KEY` at first. An insertion passes
over the whole list with no branch. Up to a few hundred keys that is quicker than a heap.
"""

from starfold_gpu.engines.language import (
    LANES,
    Array,
    device_function,
    each_lane,
    i64,
    in_lane,
    shift_lanes,
    store,
)
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import key_value

SHORT, LONGEST = 128, 1024


def list_capacity(k: int) -> int:
    """The size of that array. It is compiled in, and a GPU reserves it for every thread."""
    return SHORT if k <= SHORT else LONGEST


@device_function
def _start(query: int, k: int) -> int:
    return query * ((k + LANES - 1) // LANES)


@device_function
def insert_key(lists: Array, query: int, k: int, key: int) -> None:
    """keys[i] = max(keys[i - 1], min(keys[i], key)), which moves the greater keys up by one."""
    before = each_lane(i64(0))
    for vector in range(_start(query, k), _start(query + 1, k)):
        own = lists[vector]
        lists[vector] = max(shift_lanes(before, own), min(own, key))
        before = own


@device_function
def kth_value(lists: Array, query: int, k: int) -> float:
    vector, lane = split(k - 1, LANES)
    return in_lane(key_value(lists[_start(query, k) + vector]), lane)


@device_function
def copy_list(lists: Array, query: int, keys: Array) -> None:
    start, k = _start(query, keys.shape[0]), keys.shape[0]
    whole, rest = split(k, LANES)
    for vector in range(whole):
        store(keys, vector * LANES, lists[start + vector])
    for lane in range(rest):
        keys[k - rest + lane] = in_lane(lists[start + whole], lane)
