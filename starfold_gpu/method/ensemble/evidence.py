"""What the refits say about the emitted groups."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.method.ensemble.refits import Refit
from starfold_gpu.method.ensemble.support import (
    ClusterComposition,
    Overlaps,
    count_overlaps,
    find_composition,
    multiply_out,
    unresolved_and_own_support,
)
from starfold_gpu.method.scoring.agreement import ABSENT, compare

BAND = (5, 95)
ROWS_AT_ONCE = 65_536


@dataclass(frozen=True, repr=False)
class WorldEvidence:
    """What the refits say about the groups. A *world* is one refit, on a random subset of the rows.

    A *band* is the 5th and the 95th percentile over the refits.

    Attributes
    ----------
    world_labels : ndarray of int, shape (refits, rows)
        Each refit's own clusters; -1 is noise, and -2 a row that it did not draw.
    n_sampled : ndarray of int
        The refits that drew each row.
    support : ndarray of float, shape (rows, groups)
        The mean share of a row's refit clusters that lies in each group; NaN if no refit drew it.
        It is built when first asked for, and `sparse_support` takes less memory.
    own_support : ndarray of float
        Each row's support for its own group; also NaN for noise.
    unresolved : ndarray of float
        The share that lies in no group.
    unresolved_mass : float
        Its mean over the rows.
    group_recurrence, group_recurrence_band : ndarray of float
        Each group's best Jaccard index with a refit's clusters: its mean, and its band.
    count_values : ndarray of int
        The number of clusters in each refit.
    count_interval : tuple of int
        Its band.
    count_reference : int
        The number of the run's groups.
    property_median, property_band : ndarray of float
        By group and column, the column's median in a refit: its median over the refits, and its
        band.
    property_propagated : bool
        Whether the refits drew new values from measurement errors.
    world_agreement : ndarray of float
        Each refit's agreement with the groups, times its coverage.
    world_seeds : tuple of int
        Each refit's seed.
    world_errors : tuple of str
        Why each refit failed, or "".
    n_fits : int
        The number of refits.
    seconds : float
        The time that they took.
    composition : ClusterComposition or None
        The share of each refit's clusters in each group, from which `support` is built.
    saved_support : ndarray of float or None
        In its place, the support itself, in a run by the CPU Starfold.

    Examples
    --------
    With the ``result`` of a run on three blobs:

    >>> (result.worlds.group_recurrence > 0.9).tolist()
    [True, True, True]
    """

    world_labels: np.ndarray
    n_sampled: np.ndarray
    unresolved: np.ndarray
    own_support: np.ndarray
    unresolved_mass: float
    group_recurrence: np.ndarray
    group_recurrence_band: np.ndarray
    count_values: np.ndarray
    count_interval: tuple[int, int]
    count_reference: int
    property_median: np.ndarray
    property_band: np.ndarray
    property_propagated: bool
    world_agreement: np.ndarray
    world_seeds: tuple[int, ...]
    world_errors: tuple[str, ...]
    n_fits: int
    seconds: float
    composition: ClusterComposition | None = None
    saved_support: np.ndarray | None = None

    def __repr__(self) -> str:
        fewest, most = self.count_interval
        return f"<WorldEvidence: {self.n_fits} refits with {fewest} to {most} groups>"

    def sparse_support(self, rows: Any = slice(None)) -> Any:
        """The support of some rows, by default all, as a SciPy `csr_array` with no NaN."""
        if self.composition is not None:
            return multiply_out(self.composition, self.world_labels[:, rows], self.count_reference)
        from scipy.sparse import csr_array

        return csr_array(np.nan_to_num(self.support[rows]))

    @cached_property
    def support(self) -> np.ndarray:
        """Float32 (row, group), built when first asked for."""
        if self.saved_support is not None:
            return self.saved_support
        dense = np.empty((len(self.n_sampled), self.count_reference), np.float32)
        for first in range(0, len(dense), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            dense[rows] = self.sparse_support(rows).toarray()
        dense[self.n_sampled == 0] = np.nan
        return dense

    def spread(self, owners: np.ndarray) -> "WorldEvidence":
        """With an item for each row, taken from the fitted row that `owners` names."""
        return replace(
            self,
            world_labels=np.ascontiguousarray(self.world_labels[:, owners]),
            n_sampled=self.n_sampled[owners],
            unresolved=self.unresolved[owners],
            own_support=self.own_support[owners],
        )


def _best_matches(cells: Overlaps, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's best Jaccard index (NaN if not drawn), and the cluster that has it, or noise."""
    cluster_sizes = np.bincount(cells.clusters - NOISE, cells.counts)[1:]
    group_sizes = np.bincount(cells.groups - NOISE, cells.counts, groups + 1)[1:]
    real = (cells.clusters != NOISE) & (cells.groups != NOISE)
    cluster, group, shared = (column[real] for column in cells)
    jaccard = shared / (cluster_sizes[cluster] + group_sizes[group] - shared)
    best_first = np.argsort(-jaccard, kind="stable")
    matched, first = np.unique(group[best_first], return_index=True)
    scores = np.where(group_sizes > 0, 0.0, np.nan)
    scores[matched] = jaccard[best_first[first]]
    clusters = np.full(groups, NOISE)
    clusters[matched] = cluster[best_first[first]]
    return scores, clusters


def _percentiles(values: np.ndarray, percents: Sequence[int]) -> np.ndarray:
    """Along the first axis, skipping NaN. `np.nanpercentile` would loop in Python, and warn."""
    ascending = np.moveaxis(np.sort(values, axis=0), 0, -1)
    last = np.maximum((~np.isnan(ascending)).sum(axis=-1, keepdims=True) - 1, 0)
    position = last * np.array(percents) / 100
    below, above = (
        np.take_along_axis(ascending, index.astype(int), axis=-1)
        for index in (np.floor(position), np.ceil(position))
    )
    share = position % 1
    return np.clip((1 - share) * below + share * above, below, above)


def _label_matrix(refits: Sequence[Refit], rows: int) -> np.ndarray:
    narrow = max(refit.labels.max() for refit in refits) < np.iinfo(np.int16).max
    world_labels = np.full((len(refits), rows), ABSENT, np.int16 if narrow else np.int32)
    for own, refit in zip(world_labels, refits, strict=True):
        own[refit.rows] = refit.labels
    return world_labels


def weigh_refits(
    engine: Engine,
    labels: np.ndarray,
    refits: Sequence[Refit],
    *,
    measured: bool,
    began: float,
    by_group: bool = False,
) -> WorldEvidence:
    """`by_group` says that the refits' medians are of the groups, not of their own clusters."""
    groups, world_labels = int(labels.max()) + 1, _label_matrix(refits, len(labels))
    overlaps = [count_overlaps(refit.labels, labels[refit.rows]) for refit in refits]
    composition = find_composition(overlaps)
    unresolved, own_support = unresolved_and_own_support(engine, labels, world_labels, composition)
    jaccard, matches = map(
        np.array, zip(*(_best_matches(own, groups) for own in overlaps), strict=True)
    )
    unmatched = np.full((1, refits[0].medians.shape[1]), np.nan)  # the row that noise indexes
    medians = np.array(
        [
            refit.medians if by_group else np.vstack([refit.medians, unmatched])[clusters]
            for refit, clusters in zip(refits, matches, strict=True)
        ]
    )
    counts = np.array([refit.labels.max() + 1 for refit in refits], world_labels.dtype)
    fewest, most = np.percentile(counts, BAND)
    agreements = compare(engine, world_labels, labels)
    return WorldEvidence(
        world_labels=world_labels,
        n_sampled=(world_labels != ABSENT).sum(axis=0, dtype=np.uint16),
        unresolved=unresolved,
        own_support=own_support,
        unresolved_mass=float(np.nanmean(unresolved, dtype=np.float64)),
        group_recurrence=np.ma.masked_invalid(jaccard).mean(axis=0).filled(np.nan).astype("f4"),
        group_recurrence_band=_percentiles(jaccard, BAND).astype(np.float32),
        count_values=counts,
        count_interval=(math.floor(fewest), math.ceil(most)),
        count_reference=groups,
        property_median=_percentiles(medians, [50])[..., 0],
        property_band=_percentiles(medians, BAND),
        property_propagated=measured,
        world_agreement=np.array([pair.product for pair in agreements], np.float32),
        world_seeds=tuple(refit.seed for refit in refits),
        world_errors=tuple(refit.error for refit in refits),
        n_fits=len(refits),
        seconds=time.perf_counter() - began,
        composition=composition,
    )
