"""Groups against known classes. Each group is taken to stand for its commonest class."""

from dataclasses import dataclass

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.method.ensemble.support import count_overlaps
from starfold_gpu.method.scoring.agreement import compare

Z = 1.959963984540054  # 95% of a normal law lies within it


@dataclass(frozen=True, repr=False)
class LabelComparison:
    """Arrays follow `classes`. Intervals are Wilson's 95%, counting each unit once."""

    classes: tuple[str, ...]
    n_rows: int  # with a known class
    ari: float  # on the rows that have a group
    recovery: float
    accuracy: float  # noise counts as wrong
    majority_accuracy: float  # of one group for all the rows
    recall: np.ndarray
    recall_interval: np.ndarray
    precision: np.ndarray  # NaN if no group stands for the class
    precision_interval: np.ndarray
    cells: np.ndarray  # the confusion table's non-empty (class, group, rows)
    n_groups: int
    row_classes: np.ndarray | None = None  # by kept row, its place in `classes` or -1

    def __repr__(self) -> str:
        return f"<LabelComparison: recovery {self.recovery:.2f} of {len(self.classes)} classes>"

    @property
    def confusion(self) -> np.ndarray:
        """Rows by (class, group); the last column is noise."""
        table = np.zeros((len(self.classes), self.n_groups + 1), np.int64)
        table[self.cells[:, 0], self.cells[:, 1]] = self.cells[:, 2]
        return table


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


def compare_with_classes(
    engine: Engine, labels: np.ndarray, truth: np.ma.MaskedArray, units: np.ndarray
) -> LabelComparison:
    known, n_groups = ~np.ma.getmaskarray(truth), int(labels.max()) + 1
    names, classes = np.unique(truth.data[known], return_inverse=True)
    row_classes = np.full(len(labels), NOISE, np.int32)
    row_classes[known] = classes
    labels, units = labels[known], units[known]
    cells = np.column_stack(count_overlaps(classes, labels))
    stands_for = np.full(n_groups + 1, NOISE)
    for own_class, group, _ in cells[np.lexsort((-cells[:, 0], cells[:, 2]))]:  # the commonest last
        stands_for[group] = own_class
    grouped = labels != NOISE
    right = grouped & (stands_for[labels] == classes)
    recall = _rates(classes, right, units, len(names))
    precision = _rates(stands_for[labels[grouped]], right[grouped], units[grouped], len(names))
    (pair,) = compare(engine, labels[None], classes)
    return LabelComparison(
        classes=tuple(map(str, names.tolist())),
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
        row_classes=row_classes,
    )
