"""Many cuts of one spanning tree, for little more than the cost of one.

Rows that share a branch of the smallest clusters share a label in every cut. With flooding, so do
the rows that flood into one such cluster. Such a set is a *cell*, and a cut labels only the cells.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.host_code import host_function
from starfold_gpu.engines.language import I32, kernel
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE, Dendrogram, flood, names_by_size
from starfold_gpu.fitting.params import Params


class CutGrid(NamedTuple):
    """HDBSCAN's half of some settings: each of the rising sizes, with each method."""

    min_samples: int
    sizes: tuple[int, ...]
    methods: tuple[str, ...]
    flooded: bool  # whether noise joins the clusters

    def applied(self, params: Params, cut: int = 0) -> Params:
        """That setting's layout, with this cut."""
        size, method = list(itertools.product(self.sizes, self.methods))[cut]
        return replace(
            params, min_samples=self.min_samples, min_cluster_size=size, selection_method=method
        )


class Cuts(NamedTuple):
    """Some labellings of the same rows. Groups count from 0, the largest first; -1 is noise."""

    cells: np.ndarray  # by row
    sizes: np.ndarray  # by cell
    labels: np.ndarray  # (cut, cell)

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        """Just these labels."""
        cells = (labels - NOISE).astype(np.int32)
        sizes = np.bincount(cells)
        return cls(cells, sizes, np.arange(len(sizes), dtype=np.int32)[None] + NOISE)

    def by_row(self, cut: int) -> np.ndarray:
        return self.labels[cut][self.cells]

    def groups_and_noise(self, cut: int) -> tuple[int, float]:
        """The number of groups, and the share of the rows that are in none."""
        labels = self.labels[cut]
        return int(labels.max()) + 1, int(self.sizes[labels == NOISE].sum()) / len(self.cells)


@host_function
def _label_cells(
    by_branch: np.ndarray, lows: np.ndarray, highs: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Flood each cut along those edges between branches. The cells are the branches with rows.

    It is one call for all cuts: many short ones would make a pool's threads queue for the GIL.
    """
    used = np.flatnonzero(sizes)
    labels = np.empty((len(by_branch), len(used)), np.int32)
    for cut in range(len(by_branch)):
        flooded = flood(lows, highs, by_branch[cut])
        totals = np.zeros(flooded.max() + 1, np.int64)
        for branch in used:
            if flooded[branch] != NOISE:
                totals[flooded[branch]] += sizes[branch]
        names = names_by_size(totals)
        for cell, branch in enumerate(used):
            labels[cut, cell] = names[flooded[branch]]
    return labels


def cut_tree(tree: Dendrogram, grid: CutGrid, twins: np.ndarray) -> Cuts:
    """Each row takes the labels of its twin."""
    branches = tree.branches(grid.sizes[0])
    homes, forks = branches.homes, (tree.lows[:0], tree.highs[:0])
    if grid.flooded:
        homes = flood(tree.lows, tree.highs, branches.labels("leaf")) - NOISE
        forks = homes[tree.lows[branches.forks]], homes[tree.highs[branches.forks]]
    sizes = np.bincount(homes := homes[twins], minlength=branches.total)
    labels = _label_cells(branches.cuts(grid.sizes, grid.methods), *forks, sizes)
    return Cuts((np.cumsum(sizes > 0, dtype=np.int32) - 1)[homes], sizes[sizes > 0], labels)


@kernel()
def label_rows(
    labelling: int,
    row: int,
    cells: Annotated[I32, "fit row"],
    sources: Annotated[I32, "labelling end=2"],
    by_cell: Annotated[I32, "place"],
    labels: Annotated[I32, "labelling row"],
) -> None:
    """A row takes its cell's label. A source is a fit, and where its labels start in `by_cell`."""
    labels[labelling, row] = by_cell[sources[labelling, 1] + cells[sources[labelling, 0], row]]


class DeviceCuts:
    """The cuts of some fits of one size. Only their cells go to the device by row."""

    def __init__(self, engine: Engine, fits: Sequence[Cuts]) -> None:
        self._engine, self.fits = engine, fits
        self._cells = engine.upload([own.cells for own in fits], np.int32)

    def labels(self, wanted: Sequence[tuple[int, int]]) -> Any:
        """On the device (labelling, row), for each pair of a fit and one of its cuts."""
        engine, tables = self._engine, [self.fits[fit].labels[cut] for fit, cut in wanted]
        starts = np.cumsum([0, *map(len, tables[:-1])])
        sources = engine.upload(np.column_stack([[fit for fit, _ in wanted], starts]), np.int32)
        by_cell = engine.upload(np.concatenate(tables), np.int32)
        labels = engine.empty((len(wanted), self._cells.shape[1]), np.int32)
        engine.launch(label_rows, labels.shape, self._cells, sources, by_cell, labels)
        return labels
