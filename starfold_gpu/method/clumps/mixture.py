"""Membership, from a mixture of the field and of components that start at the candidates.

A component sees only a *window* of rows around it. It splits if two would do better, so a curved
stream becomes a chain and a close pair of clusters becomes two.
"""

from functools import partial

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.primitives.wide_tree import WideTrees
from starfold_gpu.method.clumps.candidates import Candidate, in_any, without_repeats
from starfold_gpu.method.clumps.ellipsoids import Ellipsoids, find_metrics
from starfold_gpu.method.clumps.nearest_rows import distances_of, nearest_rows, rows_of
from starfold_gpu.method.clumps.profiles import Gaussian, Profile, moments
from starfold_gpu.method.clumps.settling import Component, Windowed, settle
from starfold_gpu.method.clumps.shapes import halves
from starfold_gpu.method.clumps.windows import DeviceTable

# A wider window smooths over the field's own peaks, and a clump on one then claims its stars.
WINDOW_PER_MEMBER, WINDOW_BEYOND = 4, 200
TAPERED = 0.01  # the share of a flat field's tapered weight that falls outside the window
CYCLES = 8  # the most times that windows are found
OUTGROWN = 1.15  # a component that gains this much gets a new window


def _component(source: int, points: np.ndarray, weights: np.ndarray) -> Component:
    extent = moments(points, weights)
    return Component(source, weights.sum(), Profile.around(extent), extent)


def _windowed(component: Component, keys: np.ndarray) -> Windowed:
    from scipy.special import chdtri

    squares, (centre, scatter) = distances_of(keys), component.extent
    width = max(squares[-1] / chdtri(len(centre), TAPERED), 1.0)
    taper, depths = Gaussian(centre, width * scatter), squares / width / 2
    return Windowed(component, component.count, rows_of(keys), taper, depths, np.zeros(len(keys)))


def _open_windows(engine: Engine, trees: WideTrees, components: list[Component]) -> list[Windowed]:
    """Lengths are rounded up to a power of the root of two, so that few launches find them all."""
    wanted = np.array([WINDOW_PER_MEMBER * own.count + WINDOW_BEYOND for own in components])
    lengths, windows = (2 ** (np.ceil(2 * np.log2(wanted)) / 2)).astype(int), list[Windowed]()
    for length in np.unique(lengths):
        alike = [components[i] for i in np.flatnonzero(lengths == length)]
        ellipsoids = Ellipsoids(
            engine.full((len(alike),), 0, np.int32),
            engine.upload([own.extent.centre for own in alike], np.float32),
            engine.upload([own.extent.scatter for own in alike], np.float64),
        )
        keys = nearest_rows(engine, trees, ellipsoids, find_metrics(engine, ellipsoids), length)
        windows += map(_windowed, alike, engine.download(keys))
    return windows


def _successors(table: np.ndarray, window: Windowed) -> list[Component]:
    """What needs a new window in its place: its halves, itself if it has grown, or nothing."""
    own, points, weights = window.component, table.take(window.rows, 0), window.probability
    own.extent = moments(points, weights)
    if parts := halves(points, weights):
        return [_component(own.source, points, part) for part in parts]
    return [own] if own.count > OUTGROWN * window.first_count else []


def fit_mixture(
    engine: Engine, trees: WideTrees, table: DeviceTable, candidates: list[Candidate]
) -> list[Windowed]:
    points, windows = table.on_host, list[Windowed]()
    # Where no core reaches, components would go on to take the field for themselves, bit by bit.
    eligible = in_any((own.with_outskirts for own in candidates), len(points))
    cores = [own.rows for own in without_repeats(candidates, len(points))]
    new = [_component(i, points[rows], np.ones(len(rows))) for i, rows in enumerate(cores)]
    membership = engine.empty(eligible.shape, np.float64)
    engine.copy(membership, engine.upload(in_any(cores, len(points)), np.float64))
    for cycle in range(1, CYCLES + 1):
        if not new:
            break
        windows += _open_windows(engine, trees, new)
        settle(engine, table, windows, eligible, membership)
        windows = [own for own in windows if own.component.count]
        successors = engine.map_on_host(partial(_successors, points), windows)
        new = [component for own in successors for component in own]
        if cycle < CYCLES:
            windows = [own for own, after in zip(windows, successors, strict=True) if not after]
    return windows
