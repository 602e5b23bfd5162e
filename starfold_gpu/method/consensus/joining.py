"""Parts join into groups across their weakest border, again and again, until one is left."""

import heapq
import itertools
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.hdbscan.condensed_tree import Dendrogram
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.method.consensus.borders import Border
from starfold_gpu.method.consensus.weighing import Evidence, Weigher

# The evidence that keeps two groups apart. The strongest border in one smooth cloud has less, in
# most tables; the test of each group is there for the others.
APART = 4.25


class Joins(NamedTuple):
    """Parts are the first nodes, and join `i` makes node `parts + i`."""

    nodes: np.ndarray  # (join, side)
    borders: np.ndarray  # (join, field of `Evidence`)
    group_evidence: np.ndarray  # by node
    n_groups: int


class _Group:
    def __init__(self, node: int, parts: set[int]) -> None:
        self.node, self.parts = node, parts
        self.borders: dict[_Group, _Link] = {}


class _Link(NamedTuple):
    """Links sort weakest first, and then by age."""

    evidence: Evidence
    number: int
    ends: list[_Group]
    border: Border  # its sides follow `ends`


class _Agglomeration:
    def __init__(self, weigher: Weigher, borders: Iterable[Border]) -> None:
        self._weigher, self._numbers = weigher, itertools.count()
        self._n_parts, self._heap = len(weigher.sizes), list[_Link]()
        parts = [_Group(part, {part}) for part in range(self._n_parts)]
        self.groups = dict.fromkeys(parts)  # a set that keeps its order
        self.joins: list[tuple[int, int, Evidence]] = []
        self._connect([([parts[min(side)] for side in own.sides], own) for own in borders])

    def _connect(self, new: list[tuple[list[_Group], Border]]) -> None:
        """All are weighed in one call, during which other threads may run."""
        weighed = self._weigher.weigh([border for _, border in new])
        for (ends, border), evidence in zip(new, weighed, strict=True):
            link = _Link(evidence, next(self._numbers), ends, border)
            ends[0].borders[ends[1]] = ends[1].borders[ends[0]] = link
            heapq.heappush(self._heap, link)

    def join_below(self, bar: float) -> None:
        while self._heap and self._heap[0].evidence.total < bar:
            link = heapq.heappop(self._heap)
            if link.ends[0].borders.get(link.ends[1]) is link:  # or else it is out of date
                self.join(link.ends[0], link.ends[1], link.evidence)

    def join(self, a: _Group, b: _Group, evidence: Evidence) -> _Group:
        """The one with more borders takes in the other. Only borders that fuse are weighed anew."""
        self.joins.append((a.node, b.node, evidence))
        kept, gone = (a, b) if len(a.borders) >= len(b.borders) else (b, a)
        kept.node = self._n_parts + len(self.joins) - 1
        fewer, kept.parts = sorted((a.parts, b.parts), key=len)
        kept.parts |= fewer
        del self.groups[gone]
        kept.borders.pop(gone, None)
        fused = []
        for other, link in gone.borders.items():
            if other is not kept:
                del other.borders[gone]
                link.ends[link.ends.index(gone)] = kept
                if twin := kept.borders.get(other):
                    fused.append((list(link.ends), _fused(link, twin)))
                else:
                    kept.borders[other] = other.borders[kept] = link
        gone.borders = {}
        self._connect(fused)
        return kept

    def evidence_for(self, group: _Group) -> float:
        """The mean over its borders, by their edges. With none, it is an island."""
        if links := list(group.borders.values()):
            return fmean([own.evidence.total for own in links], [own.border.edges for own in links])
        return self._weigher.weigh_island(group.parts).total


def _fused(link: _Link, twin: _Link) -> Border:
    ours, theirs = link.border, twin.border
    sides = theirs.sides if twin.ends == link.ends else theirs.sides[::-1]
    both = ours.sides[0] | sides[0], ours.sides[1] | sides[1]
    return Border(both, ours.edges + theirs.edges, ours.together + theirs.together)


def _join_islands(engine: Engine, weigher: Weigher, state: _Agglomeration) -> None:
    """Groups that share no edge join by single linkage on their centres."""
    groups = list(state.groups)
    centres = engine.upload([[weigher.centre(group.parts) for group in groups]], np.float32)
    (tree,) = spanning_trees(engine, centres, [1])
    for a, b in Dendrogram.from_squared(tree).children.tolist():
        smaller = min(groups[a].parts, groups[b].parts, key=weigher.rows)
        groups.append(state.join(groups[a], groups[b], weigher.weigh_island(smaller)))


def join_parts(engine: Engine, weigher: Weigher, borders: Iterable[Border]) -> Joins:
    """A node's evidence is that of the border by which it is joined, which is its weakest.

    For the groups of the answer it is the mean over all their borders instead, so that one small
    neighbour cannot decide it.
    """
    state = _Agglomeration(weigher, borders)
    state.join_below(APART)
    n_groups = len(state.groups)
    answer = {g.node: state.evidence_for(g) for g in state.groups} if n_groups > 1 else {}
    state.join_below(np.inf)
    if len(state.groups) > 1:
        _join_islands(engine, weigher, state)
    nodes = np.array([join[:2] for join in state.joins], np.int32).reshape(-1, 2)
    evidence = np.array([join[2] for join in state.joins]).reshape(-1, len(Evidence._fields))
    by_node = np.zeros(2 * len(nodes) + 1)
    by_node[nodes] = evidence[:, :1]
    by_node[list(answer)] = list(answer.values())
    return Joins(nodes, evidence, by_node, n_groups)
