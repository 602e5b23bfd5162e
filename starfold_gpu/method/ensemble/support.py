"""How each row's refit clusters fall on the emitted groups.

The support of a row is the mean composition of the clusters that it was in. It is held as those
two factors, the refits' labels and their clusters' composition: the product has a number for every
row and group, and even its zeros vanish if one refit merges many groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, F64, I32, I64, f32, f64, kernel
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.fitting.primitives.arithmetic import first_at_least
from starfold_gpu.method.scoring.agreement import ABSENT


class Overlaps(NamedTuple):
    """The non-empty cells of a refit's clusters by the emitted groups, sorted. Both hold noise."""

    clusters: np.ndarray
    groups: np.ndarray
    counts: np.ndarray


def count_overlaps(clusters: np.ndarray, groups: np.ndarray) -> Overlaps:
    keys = (clusters.astype(np.int64) - NOISE) << 32 | (groups - NOISE)
    cells, counts = np.unique(keys, return_counts=True)
    return Overlaps((cells >> 32) + NOISE, (cells & 0xFFFFFFFF) + NOISE, counts)


@dataclass(frozen=True)
class ClusterComposition:
    """Each cell is the share of one refit's cluster that lies in one group, or in noise.

    A cell's key is `(first_cluster[world] + cluster) << 32 | group + 1`, and the keys ascend.
    """

    first_cluster: np.ndarray
    keys: np.ndarray
    shares: np.ndarray


def find_composition(overlaps: Sequence[Overlaps]) -> ClusterComposition:
    firsts = np.cumsum([0, *(cells.clusters[-1] + 1 for cells in overlaps[:-1])], dtype=np.int64)
    keys, shares = [], []
    for first, (clusters, groups, counts) in zip(firsts, overlaps, strict=True):
        real = clusters != NOISE
        keys.append((first + clusters[real]) << 32 | groups[real] - NOISE)
        shares.append(counts[real] / np.bincount(clusters[real], counts[real])[clusters[real]])
    return ClusterComposition(firsts, np.concatenate(keys), np.concatenate(shares))


@kernel()
def average_shares(
    side: int,
    row: int,
    world_labels: Annotated[I32, "world row"],
    labels: Annotated[I32, "row"],
    first_cluster: Annotated[I64, "world"],
    keys: Annotated[I64, "cell"],
    shares: Annotated[F64, "cell"],
    means: Annotated[F32, "side row"],
) -> None:
    """Each row's support: the mean composition of the refits' clusters that it was in.

        support(i, g) = mean of |C and g| / |C| over the refits that drew i, C being i's cluster

    Side 0 takes noise for g, which gives the unresolved share; a refit that calls i noise adds 1 to
    that. Side 1 takes the row's own group.
    """
    column, total, draws = side * (labels[row] + 1), 0.0, 0
    for world in range(world_labels.shape[0]):
        cluster = world_labels[world, row]
        if cluster == NOISE:
            total += f64(column == 0)
        elif cluster != ABSENT:
            key = ((first_cluster[world] + cluster) << 32) | column
            cell = first_at_least(keys, key)
            if cell < keys.shape[0] and keys[cell] == key:
                total += shares[cell]
        if cluster != ABSENT:
            draws += 1
    means[side, row] = f32(total / f64(max(draws, 1)))


def unresolved_and_own_support(
    engine: Engine, labels: np.ndarray, world_labels: np.ndarray, composition: ClusterComposition
) -> tuple[np.ndarray, np.ndarray]:
    """NaN for a row that no refit drew, and for the own support of noise."""

    def work(_: Any) -> Any:
        means = engine.empty((2, len(labels)), np.float32)
        both = [engine.upload(part, np.int32) for part in (world_labels, labels)]
        cells = [engine.upload(part, part.dtype) for part in vars(composition).values()]
        engine.launch(average_shares, means.shape, *both, *cells, means)
        return [engine.download(means)]

    (means,) = engine.in_groups(work, [None], 4 * world_labels.size)
    means[:, (world_labels == ABSENT).all(axis=0)] = means[1, labels == NOISE] = np.nan
    return means[0], means[1]


def multiply_out(composition: ClusterComposition, world_labels: np.ndarray, groups: int) -> Any:
    """The support as a SciPy `csr_array` (row, group). A row that no refit drew is empty."""
    from scipy.sparse import csr_array

    cluster, column = composition.keys >> 32, composition.keys & 0xFFFFFFFF
    clusters = int(cluster.max(initial=0)) + 1
    shares = csr_array((composition.shares, (cluster, column)), shape=(clusters, groups + 1))[:, 1:]
    rows, worlds = np.nonzero(world_labels.T >= 0)
    visits = rows, composition.first_cluster[worlds] + world_labels[worlds, rows]
    totals = csr_array((np.ones(len(rows)), visits), (world_labels.shape[1], clusters)) @ shares
    totals.data /= np.repeat((world_labels != ABSENT).sum(axis=0), np.diff(totals.indptr))
    return totals.astype(np.float32)
