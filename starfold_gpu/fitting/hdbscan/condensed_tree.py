"""From a spanning tree to HDBSCAN's groups. These steps are sequential, and run on the host."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from starfold_gpu.engines.host_code import host_function
from starfold_gpu.fitting.hdbscan.boruvka import NOT_AN_EDGE, SpanningTree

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

    Returns each cluster's parent, stability and highest density, and by branch the last cluster
    that holds it. Cluster 0 is the root, and parents precede children.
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
def _select_each(
    steps: np.ndarray,
    densities: np.ndarray,
    least_size: int,
    min_sizes: np.ndarray,
    leaves_only: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Fill in `labels` (size, method, branch)."""
    for index, size in enumerate(min_sizes):
        tree = _condense(steps, densities, least_size, size, labels.shape[2])
        for method, leaves in enumerate(leaves_only):
            selected = _select(tree[0], tree[1], leaves)
            for branch, owner in enumerate(tree[3]):
                labels[index, method, branch] = selected[owner] - 1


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
    return np.array([labels[find_root(ancestors, row)] for row in range(len(labels))])


@host_function
def _edge_keys(ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    edges = np.flatnonzero(ends != NOT_AN_EDGE)
    return weights.view(np.int32)[edges].astype(np.int64) << 32 | edges


@host_function
def _edges_in_order(
    ends: np.ndarray, weights: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From ascending keys of (weight, edge). Edges of equal weight go by their ends."""
    ordered, lengths, first = np.empty_like(keys), np.empty(len(keys)), 0
    for place, key in enumerate(keys):
        ordered[place], lengths[place] = ends[key & 0xFFFFFFFF], weights[key & 0xFFFFFFFF]
        if place + 1 == len(keys) or keys[place + 1] >> 32 != key >> 32:
            if place > first:
                ordered[first : place + 1].sort()
            first = place + 1
    return ordered >> 32, ordered & 0xFFFFFFFF, lengths


def sorted_edges(tree: SpanningTree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lower rows, higher rows and float64 weights, in the order that made the tree unique."""
    return _edges_in_order(*tree, np.sort(_edge_keys(*tree)))


class Branches(NamedTuple):
    """The clusters of at least `least_size`. Larger ones are made of them, and need no more."""

    steps: np.ndarray  # for each edge within one, falling: that branch, and its two sides' sizes
    densities: np.ndarray  # of those edges
    homes: np.ndarray  # by row: the last branch that holds it
    exits: np.ndarray  # and the density at which it leaves
    least_size: int
    forks: np.ndarray  # the edges at which branches start, rising

    @property
    def total(self) -> int:
        return 2 * len(self.forks) + 1

    def cuts(self, min_sizes: Sequence[int], methods: Sequence[str]) -> np.ndarray:
        """For each size and method, by branch: its selected cluster less one, so noise is -1."""
        labels = np.empty((len(min_sizes), len(methods), self.total), np.int64)
        sizes = np.array([min(size, len(self.homes) + 1) for size in min_sizes])
        leaves_only = np.array([method == "leaf" for method in methods])
        _select_each(self.steps, self.densities, self.least_size, sizes, leaves_only, labels)
        return labels.reshape(-1, self.total)

    def labels(self, method: str) -> np.ndarray:
        """By row, at the least size. They leave gaps."""
        return self.cuts([self.least_size], [method])[0][self.homes]

    def strengths(self, labels: np.ndarray) -> np.ndarray:
        """A row's density as a share of its cluster's peak, and 0 for noise."""
        size = self.least_size
        peaks = _condense(self.steps, self.densities, size, size, self.total)[2]
        return np.minimum(self.exits / np.append(peaks[1:], np.inf)[labels], 1).astype(np.float32)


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


@host_function
def names_by_size(sizes: np.ndarray) -> np.ndarray:
    """Each group's int32 label, from 0 for the largest. Noise indexes a spare last one."""
    names = np.full(len(sizes) + 1, NOISE, np.int32)
    for name, group in enumerate(np.argsort(-sizes, kind="mergesort")):
        names[group] = name
    return names


def by_size(labels: np.ndarray) -> np.ndarray:
    """The same partition, with those labels."""
    return names_by_size(np.bincount(labels - NOISE)[1:])[labels]
