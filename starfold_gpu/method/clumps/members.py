"""From the mixture's components to clumps: which belong together, and what each measures."""

from typing import NamedTuple

import numpy as np

from starfold_gpu.method.clumps.measurements import Measurements
from starfold_gpu.method.clumps.mixture import Component, Windowed
from starfold_gpu.method.clumps.profiles import deconvolve, mean_of, moments, residuals
from starfold_gpu.method.clumps.shapes import NEGLIGIBLE, UNLIKE, are_near, has_valley

DECONVOLUTION_STEPS = 60


class Members(NamedTuple):
    """The rows that may be in a clump."""

    rows: np.ndarray
    probability: np.ndarray


class Moments(NamedTuple):
    centre: np.ndarray
    centre_error: np.ndarray
    spread: np.ndarray
    spread_error: np.ndarray


def _pooled(windows: list[Windowed]) -> Members:
    rows, places = np.unique(np.concatenate([own.rows for own in windows]), return_inverse=True)
    total = np.bincount(places, np.concatenate([own.probability for own in windows]))
    return Members(rows, np.minimum(total, 1))


def _log_density(component: Component) -> float:
    return np.log(component.count) - np.linalg.slogdet(component.extent.scatter)[1] / 2


def _touch(first: Windowed, second: Windowed, points: np.ndarray) -> bool:
    extents = first.component.extent, second.component.extent
    unlike = abs(_log_density(first.component) - _log_density(second.component)) > np.log(UNLIKE)
    if not are_near(*extents) or (unlike and first.component.source != second.component.source):
        return False
    both = _pooled([first, second])
    return not has_valley(*extents, points[both.rows], both.probability)


def join_components(windows: list[Windowed], points: np.ndarray) -> list[Members]:
    """Components that no valley parts are one clump. Only those that share rows are compared."""
    from scipy.sparse import csr_array, triu
    from scipy.sparse.csgraph import connected_components

    def by_row(lists: list[np.ndarray]) -> csr_array:
        starts = np.cumsum([0, *map(len, lists)])
        return csr_array((np.ones(starts[-1]), np.concatenate(lists), starts), (count, len(points)))

    if not (count := len(windows)):
        return []
    seen = by_row([own.rows for own in windows])
    held = by_row([own.rows[own.probability > NEGLIGIBLE] for own in windows])
    overlaps = seen @ held.T
    links = triu(overlaps + overlaps.T, 1, "coo")
    pairs = zip(links.row, links.col, strict=True)
    links.data[:] = [_touch(windows[a], windows[b], points) for a, b in pairs]
    links.eliminate_zeros()
    clumps: dict[int, list[Windowed]] = {}
    for clump, window in zip(connected_components(links, directed=False)[1], windows, strict=True):
        clumps.setdefault(clump, []).append(window)
    return list(map(_pooled, clumps.values()))


def measure(members: Members, table: Measurements) -> Moments:
    """The mean and standard deviation, less the rows' errors if known, with their own errors."""
    used = members.probability > NEGLIGIBLE
    rows, weights = members.rows[used], members.probability[used]
    points, errors, count = table.points[rows], table.covariances(rows), weights.sum()
    profile = moments(points, weights)
    for _ in range(0 if errors is None else DECONVOLUTION_STEPS):
        (profile,) = deconvolve([profile], [residuals(profile, points, errors)], weights[None])
    precisions, variances = residuals(profile, points, errors).precisions, np.diag(profile.scatter)
    centre_variances = np.diag(np.linalg.inv(mean_of(precisions, weights))) / count
    alone = variances[None] + (0 if errors is None else np.einsum("rii->ri", errors))
    variance_errors = np.sqrt(2 / (count * mean_of(alone**-2.0, weights)))
    spread = np.sqrt(variances)
    # A difference, not a derivative, so that it stays finite where the spread is unresolved.
    spread_error = np.sqrt(variances + variance_errors) - spread
    return Moments(profile.centre, np.sqrt(centre_variances), spread, spread_error)
