"""When one Gaussian should be two, and when two are parts of one clump."""

import numpy as np

from starfold_gpu.method.clumps.profiles import Gaussian, moments
from starfold_gpu.method.clumps.small_algebra import log_density, share_between

FEWEST_MEMBERS = 5
NEGLIGIBLE = 0.01  # a row with a lower probability has no say in a shape
APART = 4.0  # centres farther than this, in the root sum square of their widths, never join
BIN = 0.2  # half the width in which rows are counted, as a share of the way between two centres
VALLEY, VALLEY_SIGMAS = 0.6, 2.5  # its depth as a share of the lower peak, and its significance
UNLIKE = 30.0  # a ratio of densities at which one clump lies in another, and is no part of it
SPLITTING_STEPS = 8


def _separation(first: Gaussian, second: Gaussian) -> tuple[float, np.ndarray]:
    """The squared distance, and Fisher's discriminant."""
    offset = second.centre - first.centre
    direction = np.linalg.solve(first.scatter + second.scatter, offset)
    return float(offset @ direction), direction


def are_near(first: Gaussian, second: Gaussian) -> bool:
    return _separation(first, second)[0] < APART**2


def has_valley(first: Gaussian, second: Gaussian, points: np.ndarray, weights: np.ndarray) -> bool:
    """Whether the rows thin out on the way from one centre to the other."""
    squared, direction = _separation(first, second)
    along = np.einsum("ri,i->r", points - first.centre, direction)
    stops = np.array([0, 1, 0.3, 0.4, 0.5, 0.6, 0.7]) * squared
    counts = np.einsum("sr,r->s", np.abs(along - stops[:, None]) < BIN * squared, weights)
    peak, valley = counts[:2].min(), counts[2:].min()
    return valley < VALLEY * peak and peak - valley > VALLEY_SIGMAS * np.sqrt(peak + valley)


def _best_cut(points: np.ndarray, weights: np.ndarray, whole: Gaussian) -> np.ndarray:
    """One side of the cut, across a column or a principal axis, that explains most variance."""
    directions = np.hstack([np.eye(len(whole.centre)), np.linalg.eigh(whole.scatter)[1]])
    along = np.einsum("ri,id->dr", points - whole.centre, directions)
    order = np.argsort(along, axis=1, kind="stable")
    ascending, shares = np.take_along_axis(along, order, axis=1), weights[order] / weights.sum()
    below, moment = shares.cumsum(axis=1)[:, :-1], (shares * ascending).cumsum(axis=1)[:, :-1]
    variances = (shares * ascending**2).sum(axis=1, keepdims=True)
    explained = moment**2 / (below * (1 - below) * variances)
    explained[np.minimum(below, 1 - below) * weights.sum() < FEWEST_MEMBERS] = 0
    direction, place = np.unravel_index(explained.argmax(), explained.shape)
    return along[direction] > ascending[direction, place]


def halves(points: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Two sets of weights if a valley or the Bayesian information criterion asks for two."""
    used = weights > NEGLIGIBLE
    points, own = points[used], weights[used]
    count, axes = own.sum(), points.shape[1]
    if count < 3 * FEWEST_MEMBERS:
        return []
    whole = moments(points, own)
    side = _best_cut(points, own, whole)
    parts = own * np.array([side, ~side])
    for _ in range(SPLITTING_STEPS):
        if parts.sum(axis=1).min() < FEWEST_MEMBERS:
            return []
        gaussians, either = share_between(points, own, parts)
    first, second = map(Gaussian._make, gaussians)
    gain = (own * (either - log_density(*whole, points))).sum()
    better = gain > (axes + 1) * (axes + 2) / 4 * np.log(count)
    # A core in a halo is one profile.
    side_by_side = _separation(first, second)[0] > 1
    if not ((better and side_by_side) or has_valley(first, second, points, own)):
        return []
    split = np.zeros((2, len(weights)))
    split[:, used] = parts
    return list(split)
