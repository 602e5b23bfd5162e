"""Parts: sets of rows that nearly all the fits keep together.

This is average linkage on co-association, the share of the fits that put two rows in one cluster.
It runs along neighbour edges, and knows a set by its commonest cluster in each fit, so it needs no
matrix of pairs: the mean co-association of two sets is nearly

    sum over fits of [their commonest clusters are the same] * share_a * share_b / fits.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.host_code import host_function
from starfold_gpu.engines.language import F32, I32, Array, device_function, f32, i64, kernel
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE, find_root

# Falling bars, so that the closest sets join first. The last is what makes a part.
TOGETHER = np.array([1, 0.95, 0.9, 0.85, 0.8])
FEWEST_ROWS = 5
# Of its median cluster. A smaller set is a sliver between two borders, at any size of table.
SMALLEST_SHARE = 0.1


class Cores(NamedTuple):
    """The sets that are large enough to be parts."""

    clusters: Annotated[I32, "core fit"]  # the commonest in each fit
    shares: Annotated[F32, "core fit"]  # of the core's rows that are in it
    of_row: Annotated[I32, "row"]  # or NOISE
    of_cluster: Annotated[I32, "fit cluster"]  # the core with the most rows there, or NOISE


@host_function
def _link(
    labels: np.ndarray, neighbours: np.ndarray, bars: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's root, and each root's commonest clusters and their counts (row, fit)."""
    rows, fits = labels.shape
    clusters, counts = labels.copy(), (labels != NOISE).astype(np.int32)
    ancestors, sizes = np.arange(rows, dtype=np.int32), np.ones(rows, np.int64)
    between = neighbours.copy()  # an edge within a set becomes a loop, which takes no far read
    for bar in bars:
        for ends in between:
            for row in range(rows):
                if ends[row] == row:
                    continue
                a, b = find_root(ancestors, row), find_root(ancestors, int(ends[row]))
                if a == b:
                    ends[row] = row
                    continue
                alike = 0
                for fit in range(fits):
                    alike += clusters[a, fit] == clusters[b, fit]
                if alike < bar * fits - 0.01:  # most edges end here, with no read of the counts
                    continue
                pairs = 0
                for fit in range(fits):
                    same = clusters[a, fit] == clusters[b, fit]
                    pairs += same * np.int64(counts[a, fit]) * counts[b, fit]
                if pairs < bar * fits * sizes[a] * sizes[b]:
                    continue
                if sizes[a] < sizes[b]:
                    a, b = b, a
                ancestors[b] = a
                sizes[a] += sizes[b]
                for fit in range(fits):
                    if clusters[a, fit] == clusters[b, fit]:
                        counts[a, fit] += counts[b, fit]
                    elif counts[a, fit] < counts[b, fit]:
                        clusters[a, fit], counts[a, fit] = clusters[b, fit], counts[b, fit]
    return np.array([find_root(ancestors, row) for row in range(rows)]), clusters, counts


@host_function
def _main_sets(sets: np.ndarray, clusters: np.ndarray, counts: np.ndarray, most: int) -> np.ndarray:
    """For each (fit, cluster), which of `sets` has the most rows in it, or NOISE."""
    main = np.full((clusters.shape[1], most), NOISE)
    held = np.zeros(main.shape, np.int32)
    for place, own in enumerate(sets):
        for fit, cluster in enumerate(clusters[own]):
            if counts[own, fit] > held[fit, cluster]:
                main[fit, cluster], held[fit, cluster] = place, counts[own, fit]
    return main


def _find_cores(labels: np.ndarray, neighbours: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fields of `Cores`, from labels (row, fit) and neighbours (rank, row)."""
    most = labels.max() + 1
    narrow = labels.astype(np.min_scalar_type(-1 - most))  # so that they stay in cache
    root_of, clusters, counts = _link(narrow, neighbours, TOGETHER)
    sizes = np.bincount(root_of, minlength=len(labels))
    roots, fits = np.flatnonzero(sizes >= FEWEST_ROWS), np.arange(labels.shape[1])
    cluster_sizes = np.array([np.bincount(own - NOISE, minlength=most + 1) for own in labels.T])
    usual = np.median(cluster_sizes[fits, clusters[roots] - NOISE], axis=1)
    # Where the fits agree on little every set is small, and the largest there must stand for it.
    main = _main_sets(every_root := np.flatnonzero(sizes), clusters, counts, most)
    leading = every_root[
        np.bincount(main[main != NOISE], minlength=len(every_root)) > len(fits) / 2
    ]
    roots = np.union1d(roots[sizes[roots] >= SMALLEST_SHARE * usual], leading)
    of_root = np.full(len(labels), NOISE)
    of_root[roots] = np.arange(len(roots))
    shares = counts[roots] / sizes[roots, None]
    return clusters[roots], shares, of_root[root_of], _main_sets(roots, clusters, counts, most)


@host_function
def _adopt_strays(parts: np.ndarray, neighbours: np.ndarray) -> None:
    """A row that shares no cluster with any core takes the part of its nearest row that has one."""
    strays, before = np.flatnonzero(parts == NOISE), len(parts) + 1
    while len(strays) < before:
        for row in strays:
            for other in neighbours[:, row]:
                if parts[row] == NOISE:
                    parts[row] = parts[other]
        strays, before = strays[parts[strays] == NOISE], len(strays)


@device_function
def _association(cores: Cores, core: int, labels: Array) -> float:
    total = f32(0)
    for fit in range(labels.shape[0]):
        if cores.clusters[core, fit] == labels[fit]:
            total += cores.shares[core, fit]
    return total


@kernel()
def assign_rows(
    _: int, row: int, labels: Annotated[I32, "row fit"], cores: Cores, parts: Annotated[I32, "row"]
) -> None:
    """A row joins the core with which it has the highest mean co-association.

    The candidates are its own core, and the main core of each of its clusters.
    """
    best, highest, last = i64(cores.of_row[row]), f32(0), i64(NOISE)
    if best != NOISE:
        highest = _association(cores, best, labels[row])
    for fit in range(labels.shape[1]):
        core = i64(NOISE)
        if labels[row, fit] != NOISE:
            core = i64(cores.of_cluster[fit, labels[row, fit]])
        if core != NOISE and core != best and core != last:
            association, last = _association(cores, core, labels[row]), core
            if association > highest:
                best, highest = core, association
    parts[row] = best


def find_parts(engine: Engine, labels: np.ndarray, on_device: Any, keys: Any) -> np.ndarray:
    """By row, its part or noise. `labels` (row, fit) are also given on the device.

    If the fits agree on nothing, the table is one part.
    """
    neighbours = np.ascontiguousarray(engine.download(keys)[0].T, np.int32)  # a key's low half
    fields = _find_cores(labels, neighbours) if labels.size else [np.empty(0)]
    if not len(fields[0]):
        return np.zeros(len(labels), np.int32)
    cores = Cores(*map(engine.upload, fields, ("i4", "f4", "i4", "i4")))
    parts = engine.empty((len(labels),), np.int32)
    engine.launch(assign_rows, (1, len(labels)), on_device, cores, parts)
    _adopt_strays(found := engine.download(parts), neighbours)
    return found
