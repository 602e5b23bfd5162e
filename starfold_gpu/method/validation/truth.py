"""Groups or clumps against known classes. Each is taken to stand for its commonest class."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.method.ensemble.support import count_overlaps
from starfold_gpu.method.scoring.agreement import compare

Z = 1.959963984540054  # 95% of a normal law lies within it


@dataclass(frozen=True, repr=False)
class LabelComparison:
    """Groups or clumps against known classes. Each is taken to stand for its commonest class.

    If a class is named as the `background`, the rows in no group or clump stand for it, and count
    as one more group. A clump never stands for the background, but for the commonest other class.

    Arrays follow `classes`. Intervals are Wilson's at 95%, and count rows that are not independent
    once.

    Attributes
    ----------
    classes : tuple of str
        The classes, sorted.
    n_rows : int
        The rows with a known class.
    ari : float
        The adjusted Rand index of groups and classes, on the rows that have a group.
    recovery : float
        That, times the share of those rows.
    accuracy : float
        The share of rows whose group stands for their class. Noise is right only for the
        background.
    majority_accuracy : float
        The accuracy of one group for all the rows.
    recall, recall_interval : ndarray of float
        The share of a class's rows that are in groups which stand for it.
    precision, precision_interval : ndarray of float
        The share of those groups' rows that are of the class; NaN if no group stands for it.
    completeness, purity : ndarray of float
        `recall` and `precision`, under the names that astronomers give them.
    f1 : ndarray of float
        Their harmonic mean; 0 if no group stands for the class.
    background : str or None
        The class of the field, if one was named.
    confusion : ndarray of int, shape (classes, n_groups + 1)
        The rows of each class in each group. The last column is noise.
    cells : ndarray of int, shape (cells, 3)
        Its non-empty cells, as class, group and rows.
    n_groups : int
        The number of groups.
    row_classes : ndarray of int or None
        For each kept row, its place in `classes`, or -1. None in a run of version 0.1.

    Examples
    --------
    With the ``result`` of a run on 150 rows that come from three blobs in turn:

    >>> import starfold_gpu as starfold
    >>> compared = starfold.compare_labels(result, ["disc", "disc", "halo"] * 50)
    >>> compared.classes, compared.recall.tolist(), compared.confusion.shape
    (('disc', 'halo'), [1.0, 1.0], (2, 4))
    """

    classes: tuple[str, ...]
    n_rows: int
    ari: float
    recovery: float
    accuracy: float
    majority_accuracy: float
    recall: np.ndarray
    recall_interval: np.ndarray
    precision: np.ndarray
    precision_interval: np.ndarray
    cells: np.ndarray
    n_groups: int
    row_classes: np.ndarray | None = None
    background: str | None = None

    def __repr__(self) -> str:
        return f"<LabelComparison: recovery {self.recovery:.2f} of {len(self.classes)} classes>"

    @property
    def completeness(self) -> np.ndarray:
        return self.recall

    @property
    def purity(self) -> np.ndarray:
        return self.precision

    @property
    def f1(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(2 * self.recall * self.precision / (self.recall + self.precision))

    @property
    def confusion(self) -> np.ndarray:
        """Rows by (class, group); the last column is noise."""
        table = np.zeros((len(self.classes), self.n_groups + 1), np.int64)
        table[self.cells[:, 0], self.cells[:, 1]] = self.cells[:, 2]
        return table


class Classes(NamedTuple):
    names: tuple[str, ...]
    by_row: np.ndarray  # a place among the names, or NOISE for a row with no class
    background: str | None


def _rates(
    owners: np.ndarray, right: np.ndarray, units: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """By class in `owners`, the share of rows that are right, and its interval."""
    tries = np.bincount(np.unique(owners.astype(np.int64) << 32 | units) >> 32, minlength=count)
    with np.errstate(divide="ignore", invalid="ignore"):
        rate = np.bincount(owners, right, count) / np.bincount(owners, minlength=count)
        reach = Z * np.sqrt(tries * rate * (1 - rate) + Z**2 / 4)
        bounds = (tries * rate + Z**2 / 2 + np.outer([-1, 1], reach)) / (tries + Z**2)
    return rate, np.clip(bounds.T, 0, 1)


def _stands_for(cells: np.ndarray, n_groups: int) -> np.ndarray:
    """Each group's commonest class among those cells, or NOISE. The last item is for noise."""
    stands_for = np.full(n_groups + 1, NOISE)
    for own_class, group, _ in cells[np.lexsort((-cells[:, 0], cells[:, 2]))]:  # the commonest last
        stands_for[group] = own_class
    return stands_for


def compare_with_classes(
    engine: Engine, labels: np.ndarray, truth: Classes, units: np.ndarray, *, clumps: bool = False
) -> LabelComparison:
    names, known, n_groups = truth.names, truth.by_row != NOISE, int(labels.max()) + 1
    background = NOISE if truth.background is None else names.index(truth.background)
    classes, labels, units = truth.by_row[known], labels[known], units[known]
    cells = np.column_stack(count_overlaps(classes, labels))
    stands_for = _stands_for(cells[cells[:, 0] != background] if clumps else cells, n_groups)
    stands_for[NOISE] = background
    claimed = stands_for[labels]
    right, named = claimed == classes, claimed != NOISE
    recall = _rates(classes, right, units, len(names))
    precision = _rates(claimed[named], right[named], units[named], len(names))
    if truth.background is not None:
        labels = np.where(labels == NOISE, n_groups, labels)
    (pair,) = compare(engine, labels[None], classes)
    return LabelComparison(
        classes=names,
        n_rows=len(labels),
        ari=pair.agreement,
        recovery=pair.product,
        accuracy=float(right.mean()),
        majority_accuracy=float(np.bincount(classes).max() / len(classes)),
        recall=recall[0],
        recall_interval=recall[1],
        precision=precision[0],
        precision_interval=precision[1],
        cells=cells,
        n_groups=n_groups,
        row_classes=truth.by_row,
        background=truth.background,
    )
