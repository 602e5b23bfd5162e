"""Agreement and coverage between pairs of labellings, from exact integer counts."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, I64, atomic_add, i64, kernel
from starfold_gpu.fitting.neighbours.graph import ROW_BITS
from starfold_gpu.fitting.primitives.arithmetic import first_at_least

ABSENT = -2  # in the first labelling: the row takes no part
BYTES_PER_ROW = 96  # that a comparison works in

_PRESENT, _JOINT, _TIED = 0, 1, 2
_NOT_JOINT = 1 << 2 * ROW_BITS  # above the key of any pair of labels
_VIEWS = 3  # pairs of rows are counted as tied in the first labelling, the second, and both


class Agreement(NamedTuple):
    agreement: float
    coverage: float

    @property
    def product(self) -> float:
        return self.agreement * self.coverage


@kernel()
def key_labels(
    pair: int,
    row: int,
    first: Annotated[I32, "pair row"],
    second: Annotated[I32, "pair row"],
    keys: Annotated[I64, "pair view row"],
) -> None:
    """The first step of the adjusted Rand index: keys whose sort gives the contingency table.

    A row with labels a, b >= 0 gets the keys a, b and (a, b). Other rows sort after those, and
    absent ones last.
    """
    a, b = i64(first[pair, row]), i64(second[pair, row])
    joint, other = a >= 0 and b >= 0, _NOT_JOINT + i64(a == ABSENT)
    keys[pair, 0, row] = a if joint else other
    keys[pair, 1, row] = b if joint else other
    keys[pair, 2, row] = (a << ROW_BITS) | b if joint else other


@kernel()
def count_ties(
    pair: int,
    place: int,
    keys: Annotated[I64, "pair view row"],
    counts: Annotated[I64, "pair count"],
) -> None:
    """The pair counts of the adjusted Rand index: the sum of n (n - 1) / 2 over sorted keys.

    Here n is the length of a run of equal keys, and the last key of each run adds its term. For the
    coverage, it also counts the rows that have both labels, and those that are present.
    """
    if place == 0:
        counts[pair, _JOINT] = first_at_least(keys[pair, 0], _NOT_JOINT)
        counts[pair, _PRESENT] = first_at_least(keys[pair, 0], _NOT_JOINT + 1)
    for view in range(_VIEWS):
        key = keys[pair, view, place]
        if key < _NOT_JOINT and (place + 1 == keys.shape[2] or keys[pair, view, place + 1] != key):
            others = place - first_at_least(keys[pair, view], key)
            atomic_add(counts[pair], _TIED + view, (others * (others + 1)) >> 1)


def _from_counts(present: int, joint: int, first: int, second: int, both: int) -> Agreement:
    """The adjusted Rand index, in Python's integers because these products pass 64 bits."""
    pairs = joint * (joint - 1) // 2
    coverage = joint / present if present else 0.0
    if pairs in (first, second):  # a side shows fewer than two groups
        return Agreement(0.0, coverage)
    if first == second == both:
        return Agreement(1.0, coverage)
    index = 2 * (both * pairs - first * second) / ((first + second) * pairs - 2 * first * second)
    return Agreement(max(index, 0.0), coverage)


def compare_on_device(engine: Engine, first: Any, second: Any) -> list[Agreement]:
    pairs, rows = first.shape
    keys = engine.empty((pairs, _VIEWS, rows), np.int64)
    counts = engine.full((pairs, _TIED + _VIEWS), 0, np.int64)
    engine.launch(key_labels, (pairs, rows), first, second, keys)
    engine.sort(keys, bits=_NOT_JOINT.bit_length())
    engine.launch(count_ties, (pairs, rows), keys, counts)
    return [_from_counts(*row) for row in engine.download(counts).tolist()]


def compare(engine: Engine, first: np.ndarray, second: np.ndarray) -> list[Agreement]:
    """Labellings on the host, one per row of each array; `second` may be one for all."""
    second = np.broadcast_to(second, first.shape)

    def work(batch: Any) -> list[Agreement]:
        sides = (engine.upload(side[batch], np.int32) for side in (first, second))
        return compare_on_device(engine, *sides)

    return engine.in_batches(
        work, range(len(first)), BYTES_PER_ROW * max(first.shape[1], 1), alike=True
    )
