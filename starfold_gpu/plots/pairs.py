"""The columns, and the pairs of them, in which findings stand apart."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from starfold_gpu.method.nulls.copies import normal_scores
from starfold_gpu.plots.axes import Axis
from starfold_gpu.plots.conventions import is_latitude, is_longitude, is_magnitude
from starfold_gpu.plots.sampling import sample_rows

JUDGED_ROWS, JUDGED_FINDINGS, JUDGED_COLUMNS = 4000, 30, 12
NEIGHBOURS = 10
REPEAT = 0.85  # what is left of a pair's worth, for each time that a column of it has been shown

Pair = tuple[int, int]


def _judged(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sample of rows, and their labels among the first findings."""
    labels = np.where(labels < JUDGED_FINDINGS, labels, -1)
    rows = sample_rows(len(labels), [labels], JUDGED_ROWS)
    return rows, labels[rows]


def telling_columns(table: np.ndarray, labels: np.ndarray) -> list[int]:
    """From the one in which the findings are tightest, in normal scores, against all rows."""
    rows, labels = _judged(labels)
    scores = normal_scores(table[rows])
    members = (scores[labels == own] for own in np.unique(labels[labels >= 0]))
    within = sum(len(own) * own.var(axis=0) for own in members)
    varies = np.ptp(scores, axis=0) > 0
    looseness = np.divide(within, scores.var(axis=0), np.full(len(varies), np.inf), where=varies)
    return np.argsort(looseness.round(9), kind="stable").tolist()


def _separation(points: np.ndarray, labels: np.ndarray) -> float:
    """The share of a member's nearest points that are of its finding, as a mean over findings."""
    from scipy.spatial import KDTree

    if not len(own := labels[labels >= 0]):
        return 1.0  # any pair is as good as another
    nearest = KDTree(points).query(points[labels >= 0], min(NEIGHBOURS + 1, len(points)))[1]
    alike = (labels[nearest] == own[:, None]).mean(axis=1)
    return float(np.average(alike, weights=1 / np.bincount(own)[own]))


def _keeping_the_sky_whole(pairs: Sequence[Pair], axis: Callable[[int], Axis]) -> list[Pair]:
    """A longitude and a latitude are drawn against each other, and against nothing else."""

    def is_sky(pair: Pair) -> bool:
        x, y = (axis(index).column for index in pair)
        return is_longitude(x.name, x.unit) and is_latitude(y.name, y.unit)

    on_sky = set(itertools.chain(*filter(is_sky, pairs)))
    kept = [pair for pair in pairs if is_sky(pair) or on_sky.isdisjoint(pair)]
    shown = set(itertools.chain(*kept))
    return kept + [pair for pair in pairs if not shown.issuperset(pair)]


def _oriented(pair: Sequence[int], axis: Callable[[int], Axis]) -> Pair:
    """In the table's order, but with a longitude across and a magnitude upright."""

    def uprightness(index: int) -> tuple[int, int]:
        name, unit, *_ = axis(index).column
        return is_magnitude(name, unit) - is_longitude(name, unit), index

    x, y = sorted(pair, key=uprightness)
    return x, y


def telling_pairs(
    columns: Sequence[int], axis: Callable[[int], Axis], labels: np.ndarray
) -> list[Pair]:
    """Pairs of the first `columns`, best first, with a preference for columns not yet shown."""
    rows, labels = _judged(labels)
    columns = columns[:JUDGED_COLUMNS]
    shares = {i: axis(i).share(axis(i).values[rows]).clip(-1, 2) for i in columns}
    pairs = [_oriented(pair, axis) for pair in itertools.combinations(columns, 2)]
    worth = {
        pair: _separation(np.column_stack([shares[i] for i in pair]), labels)
        for pair in _keeping_the_sky_whole(pairs, axis)
    }
    ranked = []
    while worth:
        ranked.append(best := max(worth, key=worth.__getitem__))
        del worth[best]
        for pair in worth:
            worth[pair] *= REPEAT ** len({*pair} & {*best})
    return ranked
