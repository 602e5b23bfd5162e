"""The evidence that a border is more than a cut through a single group.

    evidence = valley - weight * ln(together + 0.01)

`valley` is the dip in the rows' density across the border, in Poisson sigmas. `together` is the
share of the fits that keep the two ends of its neighbour edges in one cluster. `weight` rises with
the local dimension: in a plane any cut recurs, so there only a valley counts.
"""

import math
from collections.abc import Collection, Sequence
from itertools import chain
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
def _rows(starts: np.ndarray, parts: np.ndarray) -> int:
    return (starts[parts + 1] - starts[parts]).sum()


@host_function
def _dimension(starts: np.ndarray, inverse_dimensions: np.ndarray, parts: np.ndarray) -> float:
    total = inverse_dimensions[parts].sum()
    return max(_rows(starts, parts) / total, 1.0) if total else 1.0


@host_function
def _measure_borders(
    points: np.ndarray,
    starts: np.ndarray,
    inverse_dimensions: np.ndarray,
    parts: np.ndarray,
    firsts: np.ndarray,
    edges: np.ndarray,
) -> np.ndarray:
    """Each one's dip and dimension. Their sides lie end to end in `parts`, from `firsts` on."""
    found = np.empty((len(edges), 2))
    for border in range(len(edges)):
        first, middle, end = firsts[2 * border], firsts[2 * border + 1], firsts[2 * border + 2]
        a, b = parts[first:middle], parts[middle:end]
        rows = min(_rows(starts, a), _rows(starts, b))
        dimension = _dimension(starts, inverse_dimensions, parts[first:end])
        through_one = NEIGHBOURS * NEIGHBOURS ** (1 / dimension) * rows ** (1 - 1 / dimension)
        rim, filled = min(rows, SIDE_ROWS), edges[border] / (BARELY_TOUCHING * through_one)
        deepest = valley(*(_sample(points, starts, a) + _sample(points, starts, b)))
        found[border] = max(sigmas(float(rim), rim * filled), deepest), dimension
    return found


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

    def weigh(self, borders: Sequence[Border]) -> list[Evidence]:
        """Only the parts on a border count: a long, bent group has no one direction."""
        sides = [sorted(side) for border in borders for side in border.sides]
        parts, firsts = np.fromiter(chain(*sides), np.int64), np.cumsum([0, *map(len, sides)])
        edges = np.array([border.edges for border in borders], np.int64)
        table = self._points, self._starts, self._inverse_dimensions
        measured = _measure_borders(*table, parts, firsts, edges).tolist()
        return [
            _evidence(dip, border.together / border.edges, dimension)
            for border, (dip, dimension) in zip(borders, measured, strict=True)
        ]

    def weigh_island(self, parts: Collection[int]) -> Evidence:
        """Of parts that share no edge with any others."""
        rim = min(self.rows(parts), self._grouped - self.rows(parts), SIDE_ROWS)
        dimension = _dimension(self._starts, self._inverse_dimensions, np.array(sorted(parts)))
        return _evidence(sigmas(float(rim), 0.0), 0.0, dimension)
