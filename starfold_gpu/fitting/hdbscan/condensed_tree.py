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
    children = np.empty((rows - 1, 2), np.int32)
    sizes = np.ones(2 * rows - 1, np.int32)
    ancestors = np.arange(2 * rows - 1, dtype=np.int32)
    for edge in range(rows - 1):
        for side in range(2):
            node = find_root(ancestors, highs[edge] if side else lows[edge])
            children[edge, side] = node
            ancestors[node] = rows + edge
        sizes[rows + edge] = sizes[children[edge, 0]] + sizes[children[edge, 1]]
    return children, sizes


@host_function
def _find_branches(
    children: np.ndarray, sizes: np.ndarray, densities: np.ndarray, min_size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Walk down the dendrogram, starting two branches wherever both sides are large enough.

    Returns the edges within branches, and then the first fields of `Branches`.
    """
    rows = len(children) + 1
    homes, exits = np.zeros(len(sizes), np.int32), np.zeros(len(sizes))
    edges, sides = np.empty(rows, np.int32), np.empty((rows, 3), np.int32)
    steps, count = 0, 1
    for edge in range(rows - 2, -1, -1):
        node, left, right = rows + edge, children[edge, 0], children[edge, 1]
        homes[left] = homes[right] = homes[node]
        exits[left] = exits[right] = densities[edge] if sizes[node] >= min_size else exits[node]
        edges[steps], sides[steps, 0] = edge, homes[node]
        sides[steps, 1], sides[steps, 2] = sizes[left], sizes[right]
        steps += sizes[node] >= min_size
        if min(sizes[left], sizes[right]) >= min_size:
            homes[left], homes[right], count = count, count + 1, count + 2
    return edges[:steps], sides[:steps], densities[edges[:steps]], homes[:rows], exits[:rows]


@host_function
def _condense(
    steps: np.ndarray, densities: np.ndarray, least_size: int, min_size: int, branches: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Walk down the branches, starting two clusters wherever both sides are large enough.

    Returns the fields of `CondensedTree`.
    """
    parents, owners = np.zeros(branches, np.int64), np.zeros(branches, np.int64)
    births, stabilities, peaks = np.zeros(branches), np.zeros(branches), np.zeros(branches)
    count, branch = 1, 1
    for step, density in enumerate(densities):
        cluster, left, right = owners[steps[step, 0]], steps[step, 1], steps[step, 2]
        splits = min(left, right) >= min_size
        for size in (left, right):
            if left + right >= min_size and (splits or size < min_size):
                stabilities[cluster] += (density - births[cluster]) * size
                peaks[cluster] = density
            if min(left, right) >= least_size:
                owners[branch], branch = count if splits else cluster, branch + 1
            if splits:
                parents[count], births[count], count = cluster, density, count + 1
    return parents[:count], stabilities[:count], peaks[:count], owners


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
def flood(lows: np.ndarray, highs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each noise row joins the cluster that the rising edges connect it to first."""
    ancestors = np.arange(len(labels), dtype=np.int32)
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
    owners: np.ndarray  # by branch: the last cluster that holds it

    def labels(self, method: str) -> np.ndarray:
        """By branch, its selected cluster less one, so that noise is -1. They leave gaps."""
        return _select(self.parents, self.stabilities, method == "leaf")[self.owners] - 1


class Branches(NamedTuple):
    """The clusters of at least `least_size`. Larger ones are made of them, and need no more."""

    steps: np.ndarray  # for each edge within one, falling: that branch, and its two sides' sizes
    densities: np.ndarray  # of those edges
    homes: np.ndarray  # by row: the last branch that holds it
    exits: np.ndarray  # and the density at which it leaves
    least_size: int
    forks: np.ndarray  # the edges at which branches start, rising

    def condense(self, min_size: int) -> CondensedTree:
        size, count = min(min_size, len(self.homes) + 1), 2 * len(self.forks) + 1
        return CondensedTree(*_condense(self.steps, self.densities, self.least_size, size, count))

    def labels(self, method: str) -> np.ndarray:
        """By row, at the least size."""
        return self.condense(self.least_size).labels(method)[self.homes]

    def strengths(self, labels: np.ndarray) -> np.ndarray:
        """A row's density as a share of its cluster's peak, and 0 for noise."""
        peaks = np.append(self.condense(self.least_size).peaks[1:], np.inf)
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

    def branches(self, least_size: int) -> Branches:
        size = min(least_size, len(self.lows) + 2)
        edges, steps, densities, homes, exits = _find_branches(
            self.children, self.sizes, self.densities, size
        )
        forks = edges[np.minimum(steps[:, 1], steps[:, 2]) >= size][::-1]
        return Branches(steps, densities, homes, exits, size, forks)


def by_size(labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The same partition with int32 labels from 0, the largest group first."""
    sizes = np.bincount(labels - NOISE, weights)[1:]
    names = np.full(len(sizes) + 1, NOISE, np.int32)  # the spare last one is what NOISE indexes
    names[np.argsort(-sizes, kind="stable")] = np.arange(len(sizes))
    return names[labels]
