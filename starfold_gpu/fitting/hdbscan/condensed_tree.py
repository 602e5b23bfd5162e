"""From a spanning tree to HDBSCAN's groups. These steps are sequential, and run on the host."""

from typing import NamedTuple, Self

import numpy as np

from starfold_gpu.engines.host_code import host_function
from starfold_gpu.fitting.hdbscan.boruvka import SpanningTree

NOISE = -1
SMALLEST_DISTANCE = 1e-30  # keeps the density of repeated points finite


@host_function
def find_root(ancestors: np.ndarray, node: int) -> int:
    """Of a union-find forest, with path halving."""
    while ancestors[node] != node:
        ancestors[node] = ancestors[ancestors[node]]
        node = ancestors[node]
    return node


@host_function
def _merge(lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The dendrogram: the two nodes that each edge joins into node `n + edge`, and all sizes."""
    rows = len(lows) + 1
    children = np.empty((rows - 1, 2), np.int64)
    sizes = np.ones(2 * rows - 1, np.int64)
    ancestors = np.arange(2 * rows - 1)
    for edge in range(rows - 1):
        for side in range(2):
            node = find_root(ancestors, highs[edge] if side else lows[edge])
            children[edge, side] = node
            ancestors[node] = rows + edge
        sizes[rows + edge] = sizes[children[edge, 0]] + sizes[children[edge, 1]]
    return children, sizes


@host_function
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


@host_function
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


@host_function
def _flood(lows: np.ndarray, highs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    ancestors = np.arange(len(labels))
    for edge in range(len(lows)):
        low, high = lows[edge], highs[edge]
        if labels[low] == NOISE or labels[high] == NOISE:
            low, high = find_root(ancestors, low), find_root(ancestors, high)
            if labels[low] == NOISE:
                ancestors[low] = high
            elif labels[high] == NOISE:
                ancestors[high] = low
    return labels[np.array([find_root(ancestors, row) for row in range(len(labels))])]


def sorted_edges(tree: SpanningTree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lower rows, higher rows and float64 weights, in the order that made the tree unique."""
    by_ends = np.argsort(tree.ends)[1:]
    keys = tree.weights[by_ends].view(np.int32).astype(np.int64) << 32 | np.arange(len(by_ends))
    order = by_ends[np.sort(keys) & 0xFFFFFFFF]
    ends = tree.ends[order]
    return ends >> 32, ends & 0xFFFFFFFF, tree.weights[order].astype(np.float64)


class CondensedTree(NamedTuple):
    """The clusters of at least some size. Cluster 0 is the root, and parents precede children."""

    parents: np.ndarray
    stabilities: np.ndarray
    peaks: np.ndarray  # the highest density in each cluster
    homes: np.ndarray  # by row: the last cluster that holds it
    exits: np.ndarray  # and the density at which it leaves

    def labels(self, method: str) -> np.ndarray:
        """By row, its selected cluster less one, so that noise is -1. They are not consecutive."""
        return _select(self.parents, self.stabilities, method == "leaf")[self.homes] - 1

    def strengths(self, labels: np.ndarray) -> np.ndarray:
        """A row's density as a share of its cluster's peak, and 0 for noise."""
        peaks = np.append(self.peaks[1:], np.inf)
        return np.minimum(self.exits / peaks[labels], 1).astype(np.float32)


class Dendrogram(NamedTuple):
    """Single linkage: edge `i` joins two nodes into node `rows + i`. Rows are the first nodes."""

    children: np.ndarray
    sizes: np.ndarray  # by node
    densities: np.ndarray  # by edge: 1 over its length
    lows: np.ndarray  # by edge: the rows at its ends
    highs: np.ndarray

    @classmethod
    def from_edges(cls, lows: np.ndarray, highs: np.ndarray, distances: np.ndarray) -> Self:
        """From a spanning tree's edges in rising order."""
        children, sizes = _merge(lows, highs)
        return cls(children, sizes, 1 / np.maximum(distances, SMALLEST_DISTANCE), lows, highs)

    @classmethod
    def from_squared(cls, tree: SpanningTree) -> Self:
        """From a tree whose weights are squared distances."""
        lows, highs, squared = sorted_edges(tree)
        return cls.from_edges(lows, highs, np.sqrt(squared))

    def condense(self, min_size: int) -> CondensedTree:
        size = min(min_size, len(self.sizes) + 1)
        return CondensedTree(*_condense(self.children, self.sizes, self.densities, size))

    def flood(self, labels: np.ndarray) -> np.ndarray:
        """Each noise row joins the cluster that the rising edges connect it to first."""
        return _flood(self.lows, self.highs, labels)


def by_size(labels: np.ndarray) -> np.ndarray:
    """The same partition with int32 labels from 0, the largest group first."""
    sizes = np.bincount(labels - NOISE)[1:]
    names = np.full(len(sizes) + 1, NOISE, np.int32)  # the spare last one is what NOISE indexes
    names[np.argsort(-sizes, kind="stable")] = np.arange(len(sizes))
    return names[labels]
