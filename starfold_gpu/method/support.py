"""How each row's refit clusters fall on the emitted groups."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, F64, I32, I64, f32, f64, kernel
from starfold_gpu.fitting.groups import NOISE
from starfold_gpu.method.agreement import ABSENT

ROWS_PER_BLOCK = 2048


class Overlaps(NamedTuple):
    """The non-empty cells of a refit's clusters by the emitted groups, sorted. Both hold noise."""

    clusters: np.ndarray
    groups: np.ndarray
    counts: np.ndarray


def count_overlaps(clusters: np.ndarray, groups: np.ndarray) -> Overlaps:
    keys = (clusters.astype(np.int64) - NOISE) << 32 | (groups - NOISE)
    cells, counts = np.unique(keys, return_counts=True)
    return Overlaps((cells >> 32) + NOISE, (cells & 0xFFFFFFFF) + NOISE, counts)


class MakeUp(NamedTuple):
    """Each refit cluster's cells: a share of the cluster, and its column of the support."""

    first_cell: Annotated[I64, "world boundary"]
    columns: Annotated[I32, "cell"]
    shares: Annotated[F64, "cell"]


@kernel()
def spread_rows(
    _: int,
    row: int,
    world_labels: Annotated[I32, "world row"],
    make_up: MakeUp,
    totals: Annotated[F64, "row column"],
    means: Annotated[F32, "row column"],
) -> None:
    """Column 0 is the unresolved share, and column `g + 1` the support for group `g`."""
    draws = 0
    for world in range(world_labels.shape[0]):
        cluster = world_labels[world, row]
        if cluster == NOISE:
            totals[row, 0] += 1.0
        elif cluster != ABSENT:
            for cell in range(
                make_up.first_cell[world, cluster], make_up.first_cell[world, cluster + 1]
            ):
                totals[row, make_up.columns[cell]] += make_up.shares[cell]
        if cluster != ABSENT:
            draws += 1
    for column in range(totals.shape[1]):
        means[row, column] = f32(totals[row, column] / f64(max(draws, 1)))


def _make_up(engine: Engine, overlaps: Sequence[Overlaps]) -> MakeUp:
    boundaries = np.arange(max(cells.clusters[-1] for cells in overlaps) + 2)
    offsets = np.cumsum([0, *(len(cells.counts) for cells in overlaps[:-1])])
    first = [np.searchsorted(cells.clusters, boundaries) for cells in overlaps]
    shares = [
        counts / np.bincount(clusters - NOISE, counts)[clusters - NOISE]
        for clusters, _, counts in overlaps
    ]
    return MakeUp(
        engine.upload(first + offsets[:, None], np.int64),
        engine.upload(np.concatenate([cells.groups for cells in overlaps]) - NOISE, np.int32),
        engine.upload(np.concatenate(shares), np.float64),
    )


def find_support(
    engine: Engine, world_labels: np.ndarray, overlaps: Sequence[Overlaps], groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """The support (row, group) and the unresolved shares; NaN for a row that no refit drew."""
    make_up, (worlds, rows) = _make_up(engine, overlaps), world_labels.shape
    support, unresolved = np.empty((rows, groups), np.float32), np.empty(rows, np.float32)

    def work(firsts: Sequence[int]) -> Sequence[int]:
        span = slice(firsts[0], firsts[-1] + ROWS_PER_BLOCK)
        labels = engine.upload(world_labels[:, span], np.int32)
        shape = labels.shape[1], groups + 1
        totals, means = engine.full(shape, 0, np.float64), engine.empty(shape, np.float32)
        engine.launch(spread_rows, (1, shape[0]), labels, make_up, totals, means)
        found = engine.download(means)
        unresolved[span], support[span] = found[:, 0], found[:, 1:]
        return firsts

    bytes_each = ROWS_PER_BLOCK * (4 * worlds + 12 * (groups + 1))
    engine.in_batches(work, range(0, rows, ROWS_PER_BLOCK), bytes_each)
    never_drawn = (world_labels == ABSENT).all(axis=0)
    support[never_drawn] = unresolved[never_drawn] = np.nan
    return support, unresolved
