"""Agreement and coverage between pairs of labellings, from exact integer counts."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, I64, atomic_add, i64, kernel
from starfold_gpu.fitting.primitives.arithmetic import NO_KEY, first_at_least

ABSENT = -2  # in the first labelling: the row takes no part
BYTES_PER_ROW = 96  # that a comparison works in

_PRESENT, _JOINT, _TIED = 0, 1, 2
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
    counts: Annotated[I64, "pair count"],
) -> None:
    """The first step of the adjusted Rand index: keys whose sort gives the contingency table.

    A row with labels a, b >= 0 gets the keys a, b and (a, b), and any other row sorts last. For the
    coverage, it also counts those rows, and the rows that are present.
    """
    a, b = i64(first[pair, row]), i64(second[pair, row])
    joint = a >= 0 and b >= 0
    keys[pair, 0, row] = a if joint else NO_KEY
    keys[pair, 1, row] = b if joint else NO_KEY
    keys[pair, 2, row] = (a << 32) | b if joint else NO_KEY
    atomic_add(counts[pair], _PRESENT, i64(a != ABSENT))
    atomic_add(counts[pair], _JOINT, i64(joint))


@kernel()
def count_ties(
    pair: int,
    place: int,
    keys: Annotated[I64, "pair view row"],
    counts: Annotated[I64, "pair count"],
) -> None:
    """The pair counts of the adjusted Rand index: the sum of n (n - 1) / 2 over sorted keys.

    Here n is the length of a run of equal keys, and the last key of each run adds its term.
    """
    for view in range(_VIEWS):
        key = keys[pair, view, place]
        if key != NO_KEY and (place + 1 == keys.shape[2] or keys[pair, view, place + 1] != key):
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
    engine.launch(key_labels, (pairs, rows), first, second, keys, counts)
    engine.sort(keys)
    engine.launch(count_ties, (pairs, rows), keys, counts)
    return [_from_counts(*row) for row in engine.download(counts).tolist()]


def compare(engine: Engine, first: np.ndarray, second: np.ndarray) -> list[Agreement]:
    """Labellings on the host, one per row of each array; `second` may be one for all."""
    second = np.broadcast_to(second, first.shape)

    def work(batch: Any) -> list[Agreement]:
        sides = (engine.upload(side[batch], np.int32) for side in (first, second))
        return compare_on_device(engine, *sides)

    return engine.in_batches(work, range(len(first)), BYTES_PER_ROW * max(first.shape[1], 1))
