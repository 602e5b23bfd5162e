"""Membership, from a mixture of the field and of components that start at the candidates.

A component sees only a *window* of rows around it. It splits if two would do better, so a curved
stream becomes a chain and a close pair of clusters becomes two.
"""

from dataclasses import dataclass

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.primitives.kdtree import Trees
from starfold_gpu.method.clumps.candidates import Candidate, in_any, without_repeats
from starfold_gpu.method.clumps.ellipsoids import (
    Ellipsoids,
    distances_of,
    find_metrics,
    nearest_rows,
    rows_of,
)
from starfold_gpu.method.clumps.measurements import Measurements
from starfold_gpu.method.clumps.profiles import (
    Gaussian,
    Profile,
    field_density,
    moments,
    residuals,
)
from starfold_gpu.method.clumps.shapes import FEWEST_MEMBERS, halves

# A wider window smooths over the field's own peaks, and a clump on one then claims its stars.
WINDOW_PER_MEMBER, WINDOW_BEYOND = 4, 200
TAPERED = 0.01  # the share of a flat field's tapered weight that falls outside the window
CYCLES, STEPS = 8, 30  # the most times that windows are found, and the most steps in each
SETTLED = 2e-3  # the largest change in a probability
OUTGROWN = 1.15  # a component that gains this much gets a new window
SPARSEST = 1e-200


@dataclass
class Component:
    source: int  # the candidate that it came from
    count: float
    profile: Profile
    extent: Gaussian  # the moments of its rows as measured, errors and all


def _component(source: int, points: np.ndarray, weights: np.ndarray) -> Component:
    extent = moments(points, weights)
    return Component(source, weights.sum(), Profile(extent), extent)


class Windowed:
    """A component with its window, and its density and probability at each row there."""

    def __init__(
        self, component: Component, keys: np.ndarray, table: Measurements, eligible: np.ndarray
    ) -> None:
        from scipy.special import chdtri

        self.component, self.rows, self.first_count = component, rows_of(keys), component.count
        self.points, self.errors = table.points[self.rows], table.covariances(self.rows)
        self._eligible = eligible[self.rows]
        squares, (centre, scatter) = distances_of(keys), component.extent
        width = max(squares[-1] / chdtri(len(centre), TAPERED), 1.0)
        self._taper = Gaussian(centre, width * scatter), squares / width
        self.probability, self.settled = np.zeros(len(keys)), False
        self._evaluate()

    def _evaluate(self) -> None:
        profile = self.component.profile
        self._residuals = [residuals(part, self.points, self.errors) for part in profile.parts]
        self._parts = profile.densities(self._residuals) * self._eligible * self.component.count
        self.density = self._parts.sum(axis=0)

    def step(self, all_clumps: np.ndarray, membership: np.ndarray) -> None:
        """Given each row's density of clumps, and its probability of being in any."""
        field = field_density(self.points, 1 - membership[self.rows], *self._taper)
        by_part = self._parts / (field + all_clumps[self.rows] + SPARSEST)
        probability = by_part.sum(axis=0)
        self.settled = np.abs(probability - self.probability).max() < SETTLED
        self.probability, own = probability, self.component
        own.count = probability.sum()
        if own.count < FEWEST_MEMBERS / 2:  # the field, or another component, has its rows
            self.settled, own.count = True, 0.0
            self.probability = self.density = np.zeros(len(self.rows))
        elif not self.settled:
            own.profile = own.profile.improved(self._residuals, by_part + SPARSEST)
            self._evaluate()


def _open_windows(
    engine: Engine,
    trees: Trees,
    components: list[Component],
    table: Measurements,
    eligible: np.ndarray,
) -> list[Windowed]:
    """Lengths are rounded up to a power of the root of two, so that few launches find them all."""
    wanted = np.array([WINDOW_PER_MEMBER * own.count + WINDOW_BEYOND for own in components])
    lengths, windows = (2 ** (np.ceil(2 * np.log2(wanted)) / 2)).astype(int), []
    for length in np.unique(lengths):
        alike = [components[i] for i in np.flatnonzero(lengths == length)]
        ellipsoids = Ellipsoids(
            engine.full((len(alike),), 0, np.int32),
            engine.upload([own.extent.centre for own in alike], np.float32),
            engine.upload([own.extent.scatter for own in alike], np.float64),
        )
        keys = nearest_rows(engine, trees, ellipsoids, find_metrics(engine, ellipsoids), length)
        windows += [
            Windowed(*own, table, eligible)
            for own in zip(alike, engine.download(keys), strict=True)
        ]
    return windows


def _sum_by_row(windows: list[Windowed], values: list[np.ndarray], rows: int) -> np.ndarray:
    return np.bincount(np.concatenate([own.rows for own in windows]), np.concatenate(values), rows)


def _settle(windows: list[Windowed], membership: np.ndarray) -> np.ndarray:
    """Expectation and maximisation. Returns each row's probability of being in any clump."""
    for own in windows:
        own.settled = False
    for _ in range(STEPS):
        moving = [own for own in windows if not own.settled]
        if not moving:
            break
        all_clumps = _sum_by_row(windows, [own.density for own in windows], len(membership))
        for own in moving:
            own.step(all_clumps, membership)
        total = _sum_by_row(windows, [own.probability for own in windows], len(membership))
        membership = np.minimum(total, 1)
    return membership


def _successors(window: Windowed) -> list[Component]:
    """What needs a new window in its place: its halves, itself if it has grown, or nothing."""
    own, points, weights = window.component, window.points, window.probability
    if parts := halves(points, weights):
        return [_component(own.source, points, part) for part in parts]
    return [own] if own.count > OUTGROWN * window.first_count else []


def fit_mixture(
    engine: Engine, trees: Trees, table: Measurements, candidates: list[Candidate]
) -> list[Windowed]:
    membership, windows, new = np.zeros(len(table.points)), list[Windowed](), []
    # Where no core reaches, components would go on to take the field for themselves, bit by bit.
    eligible = in_any((own.with_outskirts for own in candidates), len(membership))
    for source, (_, rows, _) in enumerate(without_repeats(candidates, len(membership))):
        membership[rows] = 1
        new.append(_component(source, table.points[rows], np.ones(len(rows))))
    for cycle in range(1, CYCLES + 1):
        windows += _open_windows(engine, trees, new, table, eligible)
        membership = _settle(windows, membership)
        windows = [own for own in windows if own.component.count]
        for own in windows:
            own.component.extent = moments(own.points, own.probability)
        successors = [_successors(own) for own in windows]
        new = [component for own in successors for component in own]
        if not new or cycle == CYCLES:
            break
        windows = [own for own, replaced in zip(windows, successors, strict=True) if not replaced]
    return windows
