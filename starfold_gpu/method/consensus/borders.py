"""Where parts touch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, I64, i64, kernel
from starfold_gpu.fitting.primitives.arithmetic import key_row

NO_BORDER = -1


@kernel()
def list_crossings(
    _: int,
    row: int,
    keys: Annotated[I64, "one row rank"],
    labels: Annotated[I32, "row fit"],
    parts: Annotated[I32, "row"],
    pairs: Annotated[I64, "row rank"],
    together: Annotated[I32, "row rank"],
) -> None:
    """For each edge between two parts: those parts, and how many fits keep its ends together."""
    for rank in range(keys.shape[2]):
        other = key_row(keys[0, row, rank])
        low, high = i64(min(parts[row], parts[other])), i64(max(parts[row], parts[other]))
        pair, count = i64(NO_BORDER), 0
        if low >= 0 and low != high:
            pair = (low << 32) | high
            for fit in range(labels.shape[1]):
                count += i64(labels[row, fit] == labels[other, fit])
        pairs[row, rank] = pair
        together[row, rank] = count


@dataclass
class Border:
    """Where two sets of parts touch."""

    sides: tuple[set[int], set[int]]  # the parts of each that lie on it
    edges: int = 0
    together: float = 0.0  # summed over the edges


def find_borders(engine: Engine, keys: Any, labels: Any, parts: np.ndarray) -> Iterator[Border]:
    """One for each pair of parts that share a neighbour edge. `labels` are (row, fit)."""
    shape = keys.shape[1:]
    pairs, together = engine.empty(shape, np.int64), engine.empty(shape, np.int32)
    own = engine.upload(parts, np.int32)
    engine.launch(list_crossings, (1, len(parts)), keys, labels, own, pairs, together)
    pairs, together = engine.download(pairs), engine.download(together)
    crossing = pairs != NO_BORDER
    found, which, edges = np.unique(pairs[crossing], return_inverse=True, return_counts=True)
    sums = np.bincount(which, together[crossing]) / max(labels.shape[1], 1)
    for pair, count, total in zip(found.tolist(), edges.tolist(), sums.tolist(), strict=True):
        yield Border(({pair >> 32}, {pair & 0xFFFFFFFF}), count, total)
