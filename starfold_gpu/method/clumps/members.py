"""From the mixture's components to clumps: which belong together, and what each measures."""

from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.method.clumps.profiles import Gaussian, deconvolve, diagonal, moments
from starfold_gpu.method.clumps.settling import Component, Windowed
from starfold_gpu.method.clumps.shapes import NEGLIGIBLE, UNLIKE, are_near, has_valley
from starfold_gpu.method.clumps.small_algebra import mean_row
from starfold_gpu.method.clumps.windows import DeviceTable, Windows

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


def _may_touch(first: Windowed, second: Windowed) -> bool:
    extents = first.component.extent, second.component.extent
    unlike = abs(_log_density(first.component) - _log_density(second.component)) > np.log(UNLIKE)
    return are_near(*extents) and (not unlike or first.component.source == second.component.source)


def _has_valley_between(points: np.ndarray, pair: list[Windowed]) -> bool:
    both, (first, second) = _pooled(pair), (own.component.extent for own in pair)
    return has_valley(first, second, points.take(both.rows, 0), both.probability)


def join_components(engine: Engine, windows: list[Windowed], points: np.ndarray) -> list[Members]:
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
    pairs = [[windows[a], windows[b]] for a, b in zip(links.row, links.col, strict=True)]
    links.data[:] = near = [_may_touch(*pair) for pair in pairs]
    parted = engine.map_on_host(partial(_has_valley_between, points), compress(pairs, near))
    links.data[np.flatnonzero(near)] = np.logical_not(parted)
    links.eliminate_zeros()
    clumps: dict[int, list[Windowed]] = {}
    for clump, window in zip(connected_components(links, directed=False)[1], windows, strict=True):
        clumps.setdefault(clump, []).append(window)
    return engine.map_on_host(_pooled, clumps.values())


def measure(engine: Engine, table: DeviceTable, clumps: list[Members]) -> Moments:
    """Each one's mean and standard deviation, less the rows' errors, with their own errors."""
    used = [own.probability > NEGLIGIBLE for own in clumps]
    rows = [own.rows[kept] for own, kept in zip(clumps, used, strict=True)]
    weights = [own.probability[kept] for own, kept in zip(clumps, used, strict=True)]
    measured = engine.map_on_host(moments, (table.on_host[own] for own in rows), weights)
    profiles = Gaussian(*(np.array([field]) for field in zip(*measured, strict=True)))
    windows, has_errors = Windows(engine, table, rows), table.variances.size > 0
    chunks, by_slot = (
        windows.choose(np.arange(len(rows))),
        windows.upload(weights, 0).reshape(1, -1),
    )
    for _ in range(DECONVOLUTION_STEPS * has_errors):
        profiles = deconvolve(profiles, windows.residuals(chunks, profiles, by_slot))
    found, variances = windows.residuals(chunks, profiles, by_slot), diagonal(profiles.scatter[0])
    information = variances**-2.0
    for clump in range(len(rows) * has_errors):
        seen = variances[clump] + table.variances[rows[clump]]
        information[clump] = mean_row(seen**-2.0, weights[clump])
    counts, spread = found.weight[0, :, None], np.sqrt(variances)
    centre_error = np.sqrt(diagonal(np.linalg.inv(found.precision[0])) / counts)
    # A difference, not a derivative, so that it stays finite where the spread is unresolved.
    spread_error = np.sqrt(variances + np.sqrt(2 / (counts * information))) - spread
    return Moments(profiles.centre[0], centre_error, spread, spread_error)
