"""Whether a carried column merely follows the fitted ones.

Across the findings, any real trait of theirs goes with the fitted columns. So dependence is
measured within them and within the rest, where a trait of its own shows none.
"""

from typing import NamedTuple

import numpy as np

SAMPLE_ROWS = 20_000
NEIGHBOUR_ROWS = 3_000
MOST_TERMS = 12
BEYOND_CHANCE = 3.0  # standard errors of a correlation
FARTHEST = 8.0  # half-widths of the central 98%, so that no wild value sets a slope


class Dependence(NamedTuple):
    column: int | None  # the fitted column that it follows most, if one stands out
    share: float  # of its variance within findings that the fitted columns account for
    residuals: np.ndarray  # without its trend in them, and in a scale of their own
    unseen_slopes: np.ndarray  # of the residuals in each fitted column: the most that may be missed


def _middle_and_width(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99], axis=0, method="nearest")
    return middle, np.where(high > low, high / 2 - low / 2, 1)


def _scaled(values: np.ndarray, middle: np.ndarray, width: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return ((values - middle) / width).clip(-FARTHEST, FARTHEST)


def _within(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each column less its mean in the row's own finding."""
    sets, sizes = np.unique(labels, return_inverse=True, return_counts=True)[1:]
    means = np.zeros((len(sizes), *values.shape[1:]))
    np.add.at(means, sets, values)
    return values - (means.T / sizes).T[sets]


def _correlations(terms: np.ndarray, target: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(terms, axis=0) * np.linalg.norm(target)
    return target @ terms / np.where(norms > 1e-12, norms, np.inf)


def _neighbour_share(points: np.ndarray, values: np.ndarray, labels: np.ndarray) -> float:
    """How alike the ranks of neighbouring rows are, which shows a relation of any shape."""
    from scipy.spatial import KDTree
    from scipy.stats import rankdata

    ranks = _within(rankdata(values), labels)
    nearest = KDTree(points).query(points, 2)[1]
    other = np.where(nearest[:, 0] == np.arange(len(points)), nearest[:, 1], nearest[:, 0])
    share = float(_correlations(ranks[other, None], ranks)[0])
    return share if share * np.sqrt(len(points) / 2) > BEYOND_CHANCE else 0.0


def _trend(terms: np.ndarray, target: np.ndarray) -> tuple[list[int], np.ndarray, np.ndarray]:
    """The terms that stand out, one by one, with their slopes and what they leave."""
    chosen, slopes, left = list[int](), np.zeros(0), target
    while len(chosen) < MOST_TERMS and left @ left > 1e-12 * (target @ target):
        strengths = np.abs(_correlations(terms, left)) * np.sqrt(len(target))
        # Within a narrow finding a square is nearly a line, but the two part ways between them.
        lines = strengths[: len(strengths) // 2]
        among = lines if lines.max() > BEYOND_CHANCE else strengths
        if among.max() <= BEYOND_CHANCE:
            break
        chosen.append(int(among.argmax()))
        slopes = np.linalg.lstsq(terms[:, chosen], target)[0]
        left = target - terms[:, chosen] @ slopes
    return chosen, slopes, left


def find_dependence(table: np.ndarray, values: np.ndarray, labels: np.ndarray) -> Dependence:
    """The trend is a sum of the fitted columns and their squares, as far as each stands out."""
    present, count = np.flatnonzero(np.isfinite(values)), table.shape[1]
    if len(present) < 3:
        return Dependence(None, 0.0, values, np.zeros(count))
    sample = np.random.default_rng(0).permutation(present)[:SAMPLE_ROWS]
    own, (middles, widths) = labels[sample], _middle_and_width(table[sample])
    points = _scaled(table[sample], middles, widths)
    residuals = _scaled(values, *_middle_and_width(values[sample]))
    terms, target = _within(np.hstack([points, points**2]), own), _within(residuals[sample], own)
    chosen, slopes, left = _trend(terms, target)
    for term, slope in zip(chosen, slopes, strict=True):
        power, index = divmod(term, count)
        residuals -= slope * _scaled(table[:, index], middles[index], widths[index]) ** (power + 1)
    few = slice(NEIGHBOUR_ROWS)
    share = _neighbour_share(points[few], values[sample[few]], own[few])
    if chosen:
        share = max(share, 1 - float(left @ left / (target @ target)))
    extents = np.linalg.norm(terms[:, :count], axis=0)
    errors = left.std() / np.where(extents > 1e-9, extents, np.inf) / widths
    return Dependence(
        chosen[0] % count if chosen else None, share, residuals, BEYOND_CHANCE * errors
    )
