"""The order in which a layout stores its rows.

A row's *position* is its shuffled index. A fixed offset from it then gives a random row, while
neighbouring lanes or threads read neighbouring memory. Positions past the last row repeat the
first rows, so that those reads need not wrap round.

A table too large for a CPU's cache is cut into *blocks* of nearby rows, along its k-d tree, and
shuffled within each. Most of a row's neighbours are then in its own block, which stays in cache.
"""

import functools
from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, kernel, round_up
from starfold_gpu.fitting.umap.sampling import NEGATIVES, STRIP, Shuffle

BLOCKS_FROM_ROWS, BLOCK_ROWS = 2**17, 2**15  # the latter at most


def count_positions(rows: int) -> int:
    return round_up(rows + STRIP + NEGATIVES, STRIP)


def count_blocks(rows: int) -> int:
    return -(-rows // BLOCK_ROWS) if rows >= BLOCKS_FROM_ROWS else 1


def empty_shuffle(engine: Engine, count: int, rows: int) -> Shuffle:
    return Shuffle(*(engine.empty((count, n), np.int32) for n in (count_positions(rows), rows)))


@functools.lru_cache(maxsize=2)
def _shuffled_places(rows: int, blocks: int) -> np.ndarray:
    generator = np.random.default_rng(0)
    places = [generator.permutation(own) for own in np.array_split(np.arange(rows), blocks)]
    return np.resize(np.concatenate(places).astype(np.int32), count_positions(rows))


@kernel()
def assign_positions(
    subset: int,
    position: int,
    order: Annotated[I32, "subset place"],
    places: Annotated[I32, "position"],
    shuffle: Shuffle,
) -> None:
    """row_at[position] = order[places[position]], and `position_of` is its inverse."""
    row = order[subset, places[position]]
    shuffle.row_at[subset, position] = row
    if position < shuffle.position_of.shape[1]:
        shuffle.position_of[subset, row] = position


def shuffle_rows(engine: Engine, order: Any, shuffle: Shuffle) -> None:
    """Fill in `shuffle`. `order` (subset, place) lists the rows so that near ones come together."""
    count, rows = shuffle.position_of.shape
    places = engine.upload(_shuffled_places(rows, count_blocks(rows)), np.int32)
    engine.launch(assign_positions, (count, count_positions(rows)), order, places, shuffle)
