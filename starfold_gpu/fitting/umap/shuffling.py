"""The order in which a layout stores its rows, and the pool that gives its negative samples.

A row's *position* is where it is stored. Positions past the last row repeat the first rows, so that
reads need not wrap round. Negative samples are runs of consecutive *slots* of a pool, so that
neighbouring lanes or threads read neighbouring memory. The pool must therefore be in random order.

A table that fits in a CPU's cache is shuffled, and is its own pool. A larger one keeps the order
of its k-d tree, so that a row's neighbours are in cache. Each strip of its rows has one slot, at
random, and its rows take turns to fill it: a stratified sample that is new in every epoch.
"""

import functools
from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, kernel, round_up
from starfold_gpu.fitting.umap.sampling import NEGATIVES, STRIP, Shuffle


def count_positions(rows: int) -> int:
    return round_up(rows + STRIP + NEGATIVES, STRIP)


def empty_shuffle(engine: Engine, count: int, rows: int) -> Shuffle:
    return Shuffle(*(engine.empty((count, n), np.int32) for n in (count_positions(rows), rows)))


@functools.lru_cache(maxsize=4)
def random_order(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count).astype(np.int32)


@kernel()
def assign_positions(
    subset: int,
    position: int,
    order: Annotated[I32, "subset place"],
    places: Annotated[I32, "row"],
    shuffle: Shuffle,
) -> None:
    """row_at[position] = order[places[position mod rows]], and `position_of` is its inverse."""
    row = order[subset, places[position % places.shape[0]]]
    shuffle.row_at[subset, position] = row
    if position < places.shape[0]:
        shuffle.position_of[subset, row] = position


def shuffle_rows(engine: Engine, order: Any, shuffle: Shuffle, keep_order: bool) -> None:
    """Fill in `shuffle`. `order` (subset, place) lists the rows so that near ones come together."""
    count, rows = shuffle.position_of.shape
    places = engine.upload(np.arange(rows) if keep_order else random_order(rows), np.int32)
    engine.launch(assign_positions, (count, count_positions(rows)), order, places, shuffle)
