"""How a run's parts join into groups, with the evidence for each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.method.consensus.consensus import Consensus
from starfold_gpu.method.nulls.significance import monte_carlo_p


@dataclass(frozen=True, repr=False)
class Hierarchy:
    """How the parts of a result join, weakest border first, until one group is left.

    Parts are *nodes* 0 to ``n_parts - 1``, and join ``i`` makes node ``n_parts + i``, as in
    SciPy's linkage. Making all but the last ``k - 1`` joins leaves ``k`` groups.

    Attributes
    ----------
    sizes : ndarray of int
        The independent rows in each part.
    joins : ndarray of int, shape (n_parts - 1, 2)
        The two nodes of each join.
    evidence : ndarray of float
        For each join, the evidence for the border that it removes. The run stops joining when
        every border has 4.25.
    valley, together : ndarray of float
        What that evidence is made of: the dip in density across the border, in sigmas, and the
        share of the fits that do not cut it.
    group_evidence, p_values : ndarray of float
        For each node as a group: its evidence, and how often a copy's best group has as much.
    copy_evidence : tuple of float
        The evidence of each copy's best group.
    alpha : float
        The p-value up to which a group is significant.
    n_groups : int
        The level at which the run stopped joining.
    n_parts : int
        The number of parts.

    Examples
    --------
    >>> hierarchy = result.hierarchy
    >>> len(hierarchy.joins) == hierarchy.n_parts - 1
    True
    """

    sizes: np.ndarray
    joins: np.ndarray
    evidence: np.ndarray
    valley: np.ndarray
    together: np.ndarray
    group_evidence: np.ndarray
    p_values: np.ndarray
    copy_evidence: tuple[float, ...]
    alpha: float
    n_groups: int

    @classmethod
    def of(cls, found: Consensus, parts: np.ndarray, alpha: float) -> Self:
        """As yet untested. `parts` may be of more rows than the consensus saw."""
        sizes, untested = np.bincount(parts[parts != NOISE]), np.ones(len(found.group_evidence))
        evidence, valley, together = found.borders.T.copy()
        by_node = found.group_evidence, untested
        return cls(
            sizes, found.nodes, evidence, valley, together, *by_node, (), alpha, found.n_groups
        )

    @property
    def n_parts(self) -> int:
        return len(self.sizes)

    def tested(self, copy_evidence: Sequence[float]) -> Self:
        """A copy's *best* group is the rival of every group, which allows for the whole search."""
        rivals = len(copy_evidence) - np.searchsorted(np.sort(copy_evidence), self.group_evidence)
        p_values = monte_carlo_p(rivals, len(copy_evidence))
        return replace(self, p_values=p_values, copy_evidence=tuple(copy_evidence))

    def level(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """With `k` groups, the largest first: each part's group, and each group's node."""
        made = self.n_parts - k
        tops = np.arange(self.n_parts + made)
        for join in reversed(range(made)):
            tops[self.joins[join]] = tops[self.n_parts + join]
        nodes, owners = np.unique(tops[: self.n_parts], return_inverse=True)
        order = np.argsort(-np.bincount(owners, self.sizes), kind="stable")
        return np.argsort(order).astype(np.int32)[owners], nodes[order]

    def labels(self, parts: np.ndarray, k: int) -> np.ndarray:
        """From rows' parts to their groups at that level."""
        return np.append(self.level(k)[0], np.int32(NOISE))[parts]

    def __repr__(self) -> str:
        return f"<Hierarchy: {self.n_parts:,} parts in {self.n_groups:,} groups>"
