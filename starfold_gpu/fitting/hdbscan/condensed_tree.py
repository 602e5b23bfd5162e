"""From a spanning tree to HDBSCAN's groups. These steps are sequential, and run on the host."""

import numba
import numpy as np

from starfold_gpu.fitting.hdbscan.boruvka import SpanningTree

NOISE = -1
SMALLEST_DISTANCE = 1e-30  # keeps the density of repeated points finite

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")


@_compiled
def _merge(lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dendrogram: the two nodes that each edge joins into node `n + edge`, and all sizes."""
    rows = len(lows) + 1
    children = np.empty((rows - 1, 2), np.int64)
    sizes = np.ones(2 * rows - 1, np.int64)
    ancestors = np.arange(2 * rows - 1)
    for edge in range(rows - 1):
        for side in range(2):
            node = highs[edge] if side else lows[edge]
            while ancestors[node] != node:
                ancestors[node] = ancestors[ancestors[node]]
                node = ancestors[node]
            children[edge, side] = node
            ancestors[node] = rows + edge
        sizes[rows + edge] = sizes[children[edge, 0]] + sizes[children[edge, 1]]
    return children, sizes


@_compiled
def _condense(
    children: np.ndarray, sizes: np.ndarray, densities: np.ndarray, min_size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Walk down the dendrogram, starting two clusters wherever both sides are large enough.

    Returns each cluster's parent, stability and peak density, then for each row the last cluster
    that it is in and the density at which it leaves. Cluster 0 is the root.
    """
    rows = len(children) + 1
    parents = np.zeros(rows, np.int64)
    births, stabilities, peaks = np.zeros(rows), np.zeros(rows), np.zeros(rows)
    homes, exits = np.zeros(len(sizes), np.int64), np.zeros(len(sizes))
    count = 1
    for edge in range(rows - 2, -1, -1):
        node = rows + edge
        cluster, alive = homes[node], sizes[node] >= min_size
        density = densities[edge] if alive else exits[node]
        splits = min(sizes[children[edge, 0]], sizes[children[edge, 1]]) >= min_size
        for side in range(2):
            child = children[edge, side]
            homes[child], exits[child] = cluster, density
            if alive and (splits or sizes[child] < min_size):
                stabilities[cluster] += (density - births[cluster]) * sizes[child]
                peaks[cluster] = density
            if splits:
                parents[count], births[count], homes[child] = cluster, density, count
                count += 1
    return parents[:count], stabilities[:count], peaks[:count], homes[:rows], exits[:rows]


@_compiled
def _select(parents: np.ndarray, stabilities: np.ndarray, leaves_only: bool) -> np.ndarray:
    """For each cluster, the selected one that holds it, or 0: the root is never a group."""
    best_below = np.zeros(len(parents))
    selected = np.arange(len(parents))
    for cluster in range(len(parents) - 1, 0, -1):
        if best_below[cluster] > stabilities[cluster]:
            selected[cluster] = 0
        if leaves_only:
            selected[parents[cluster]] = 0
        best_below[parents[cluster]] += max(best_below[cluster], stabilities[cluster])
    for cluster in range(1, len(parents)):
        if selected[parents[cluster]]:
            selected[cluster] = selected[parents[cluster]]
    return selected


def sorted_edges(tree: SpanningTree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lower rows, higher rows and float64 weights, in the order that made the tree unique."""
    by_ends = np.argsort(tree.ends)[1:]
    keys = tree.weights[by_ends].view(np.int32).astype(np.int64) << 32 | np.arange(len(by_ends))
    order = by_ends[np.sort(keys) & 0xFFFFFFFF]
    ends = tree.ends[order]
    return ends >> 32, ends & 0xFFFFFFFF, tree.weights[order].astype(np.float64)


def cut_tree(
    lows: np.ndarray, highs: np.ndarray, distances: np.ndarray, min_size: int, method: str
) -> tuple[np.ndarray, np.ndarray]:
    """Labels, not yet consecutive, and float32 strengths from edges in rising order."""
    densities = 1 / np.maximum(distances, SMALLEST_DISTANCE)
    children, sizes = _merge(lows, highs)
    parents, stabilities, peaks, homes, exits = _condense(
        children, sizes, densities, min(min_size, len(sizes) + 1)
    )
    clusters = _select(parents, stabilities, method == "leaf")[homes]
    peaks[0] = np.inf  # so that noise has no strength
    return clusters - 1, np.minimum(exits / peaks[clusters], 1).astype(np.float32)


def by_size(labels: np.ndarray) -> np.ndarray:
    """The same partition with int32 labels from 0, the largest group first."""
    sizes = np.bincount(labels - NOISE)[1:]
    names = np.full(len(sizes) + 1, NOISE, np.int32)  # the spare last one is what NOISE indexes
    names[np.argsort(-sizes, kind="stable")] = np.arange(len(sizes))
    return names[labels]
