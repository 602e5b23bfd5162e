"""The evidence that a border is more than a cut through a single group.

    evidence = valley - weight * ln(together + 0.01)

`valley` is the dip in the rows' density across the border, in Poisson sigmas. `together` is the
share of the fits that keep the two ends of its neighbour edges in one cluster. `weight` rises with
the local dimension: in a plane any cut recurs, so there only a valley counts.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.host_code import host_function
from starfold_gpu.method.consensus.borders import Border
from starfold_gpu.method.consensus.neighbourhoods import NEIGHBOURS
from starfold_gpu.method.consensus.valleys import sigmas, valley

SIDE_ROWS = 4096  # at most so many rows of each side are looked at, so evidence stops growing there
FLAT, WEIGHT_PER_DIMENSION, HEAVIEST = 2.5, 1.5, 3.0
NEVER_TOGETHER = 0.01
# A border with less than this share of the edges that a cut through one group would cross is an
# empty valley, whatever its shape. Chance cuts have about 0.2.
BARELY_TOUCHING = 0.025


class Evidence(NamedTuple):
    total: float
    valley: float
    together: float


def _evidence(dip: float, together: float, dimension: float) -> Evidence:
    weight = min(max(WEIGHT_PER_DIMENSION * (dimension - FLAT), 0), HEAVIEST)
    total = dip - weight * math.log(together + NEVER_TOGETHER)
    # The last digits vary with the host's maths library.
    return Evidence(round(float(total), 9), round(float(dip), 9), together)


@host_function
def _sample(points: np.ndarray, starts: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, float]:
    """Some points of those parts (column, point), and the rows that each stands for."""
    sizes = starts[parts + 1] - starts[parts]
    counts = np.ceil(sizes * min(1, SIDE_ROWS / sizes.sum())).astype(np.int64)
    sample = np.empty((len(points), counts.sum()))
    for column, values in enumerate(points):
        place = 0
        for index, part in enumerate(parts):
            for row in range(starts[part], starts[part] + counts[index]):
                sample[column, place] = values[row]
                place += 1
    return sample, sizes.sum() / counts.sum()


@host_function
def _valley_between(points: np.ndarray, starts: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    return valley(*(_sample(points, starts, a) + _sample(points, starts, b)))


class Weigher:
    """Weighs borders between the parts of one table."""

    def __init__(
        self, points: np.ndarray, parts: np.ndarray, inverse_dimensions: np.ndarray
    ) -> None:
        grouped = np.random.default_rng(0).permutation(np.flatnonzero(parts >= 0))
        self.sizes, self._grouped = np.bincount(parts[grouped]), len(grouped)
        # Shuffled, so that the first rows of a part are a sample of it.
        by_part = grouped[np.argsort(parts[grouped], kind="stable")]
        self._points = np.ascontiguousarray(points[by_part].T)
        self._starts = np.append(0, self.sizes.cumsum())
        self._inverse_dimensions = np.bincount(parts[grouped], inverse_dimensions[grouped])

    def rows(self, parts: Collection[int]) -> int:
        return int(self.sizes[list(parts)].sum())

    def centre(self, parts: Collection[int]) -> np.ndarray:
        return _sample(self._points, self._starts, np.array(sorted(parts)))[0].mean(axis=1)

    def weigh(self, border: Border) -> Evidence:
        """Only the parts on the border count: a long, bent group has no one direction."""
        sides = [sorted(side) for side in border.sides]
        rows, dimension = min(map(self.rows, sides)), self._dimension(sides[0] + sides[1])
        through_one = NEIGHBOURS * NEIGHBOURS ** (1 / dimension) * rows ** (1 - 1 / dimension)
        rim, filled = min(rows, SIDE_ROWS), border.edges / (BARELY_TOUCHING * through_one)
        deepest = _valley_between(self._points, self._starts, *map(np.array, sides))
        dip = max(sigmas(float(rim), rim * filled), deepest)
        return _evidence(dip, border.together / border.edges, dimension)

    def weigh_island(self, parts: Collection[int]) -> Evidence:
        """Of parts that share no edge with any others."""
        rim = min(self.rows(parts), self._grouped - self.rows(parts), SIDE_ROWS)
        return _evidence(sigmas(float(rim), 0.0), 0.0, self._dimension(sorted(parts)))

    def _dimension(self, parts: list[int]) -> float:
        total = float(self._inverse_dimensions[parts].sum())
        return max(self.rows(parts) / total, 1) if total else 1
