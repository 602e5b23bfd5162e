"""What the refits say about the emitted groups."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.groups import NOISE
from starfold_gpu.method.agreement import ABSENT, compare
from starfold_gpu.method.refits import Refit
from starfold_gpu.method.support import Overlaps, count_overlaps, find_support

BAND = (5, 95)
MAX_GROUPS = 32_767  # of a refit, whose labels are int16


@dataclass(frozen=True)
class WorldEvidence:
    """A *world* is one refit. docs/results.md describes each field."""

    world_labels: np.ndarray
    n_sampled: np.ndarray
    support: np.ndarray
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


def _best_matches(refit: Refit, cells: Overlaps, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's best Jaccard index (NaN if not drawn) and that cluster's medians (or NaN)."""
    cluster_sizes = np.bincount(cells.clusters - NOISE, cells.counts)[1:]
    group_sizes = np.bincount(cells.groups - NOISE, cells.counts, groups + 1)[1:]
    real = (cells.clusters != NOISE) & (cells.groups != NOISE)
    cluster, group, shared = (column[real] for column in cells)
    jaccard = shared / (cluster_sizes[cluster] + group_sizes[group] - shared)
    best_first = np.argsort(-jaccard, kind="stable")
    matched, first = np.unique(group[best_first], return_index=True)
    scores = np.where(group_sizes > 0, 0.0, np.nan)
    scores[matched] = jaccard[best_first[first]]
    medians = np.full((groups, refit.medians.shape[1]), np.nan)
    medians[matched] = refit.medians[cluster[best_first[first]]]
    return scores, medians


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
    world_labels = np.full((len(refits), rows), ABSENT, np.int16)
    for own, refit in zip(world_labels, refits, strict=True):
        if len(refit.medians) > MAX_GROUPS:
            raise ValueError(
                f"a refit has {len(refit.medians):,} groups, and a result holds {MAX_GROUPS:,} at "
                "most: raise the low bound of Space.min_cluster_size"
            )
        own[refit.rows] = refit.labels
    return world_labels


def weigh_refits(
    engine: Engine, labels: np.ndarray, refits: Sequence[Refit], *, measured: bool, began: float
) -> WorldEvidence:
    groups, world_labels = int(labels.max()) + 1, _label_matrix(refits, len(labels))
    overlaps = [count_overlaps(refit.labels, labels[refit.rows]) for refit in refits]
    support, unresolved = find_support(engine, world_labels, overlaps, groups)
    own_support = np.full(len(labels), np.nan, np.float32)
    members = np.flatnonzero(labels != NOISE)
    own_support[members] = support[members, labels[members]]
    matches = [_best_matches(*pair, groups) for pair in zip(refits, overlaps, strict=True)]
    jaccard, medians = (np.array(part) for part in zip(*matches, strict=True))
    counts = np.array([len(refit.medians) for refit in refits], np.int16)
    fewest, most = np.percentile(counts, BAND)
    agreements = compare(engine, world_labels, labels)
    return WorldEvidence(
        world_labels=world_labels,
        n_sampled=(world_labels != ABSENT).sum(axis=0, dtype=np.uint16),
        support=support,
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
    )
