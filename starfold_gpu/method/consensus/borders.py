"""Borders between parts, and the evidence that one is more than a cut through a single group.

    evidence = valley - weight * ln(together + 0.01)

`valley` is the dip in the rows' density across the border, in Poisson sigmas. `together` is the
share of the fits that keep the two ends of its neighbour edges in one cluster. `weight` rises with
the local dimension: in a plane any cut recurs, so there only a valley counts.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import I32, I64, i64, kernel
from starfold_gpu.fitting.primitives.arithmetic import key_row
from starfold_gpu.method.consensus.neighbourhoods import NEIGHBOURS

NO_BORDER = -1
SIDE_ROWS = 4096  # at most so many rows of each side are looked at, so evidence stops growing there
# Windows along the line from one side's mean (0) to the other's (1).
PLACES, HALF_WIDTH = np.linspace(-0.3, 1.3, 33), 0.17
BETWEEN = (PLACES > 0.05) & (PLACES < 0.95)
IN_TUBE = 0.9  # of each side, at least. Rows far from that line would fill the valley
FLAT, WEIGHT_PER_DIMENSION, HEAVIEST = 2.5, 1.5, 3.0
NEVER_TOGETHER = 0.01
# A border with less than this share of the edges that a cut through one group would cross is an
# empty valley, whatever its shape. Chance cuts have about 0.2.
BARELY_TOUCHING = 0.025


@kernel()
def list_crossings(
    _: int,
    row: int,
    keys: Annotated[I64, "one row rank"],
    labels: Annotated[I32, "row fit"],
    parts: Annotated[I32, "row"],
    pairs: Annotated[I64, "row rank"],
    together: Annotated[I32, "row rank"],
) -> None:
    """For each edge between two parts: those parts, and how many fits keep its ends together."""
    for rank in range(keys.shape[2]):
        other = key_row(keys[0, row, rank])
        low, high = i64(min(parts[row], parts[other])), i64(max(parts[row], parts[other]))
        pair, count = i64(NO_BORDER), 0
        if low >= 0 and low != high:
            pair = (low << 32) | high
            for fit in range(labels.shape[1]):
                count += i64(labels[row, fit] == labels[other, fit])
        pairs[row, rank] = pair
        together[row, rank] = count


@dataclass
class Border:
    """Where two sets of parts touch."""

    sides: tuple[set[int], set[int]]  # the parts of each that lie on it
    edges: int = 0
    together: float = 0.0  # summed over the edges


def find_borders(engine: Engine, keys: Any, labels: Any, parts: np.ndarray) -> Iterator[Border]:
    """One for each pair of parts that share a neighbour edge. `labels` are (row, fit)."""
    shape = keys.shape[1:]
    pairs, together = engine.empty(shape, np.int64), engine.empty(shape, np.int32)
    own = engine.upload(parts, np.int32)
    engine.launch(list_crossings, (1, len(parts)), keys, labels, own, pairs, together)
    pairs, together = engine.download(pairs), engine.download(together)
    crossing = pairs != NO_BORDER
    found, which, edges = np.unique(pairs[crossing], return_inverse=True, return_counts=True)
    sums = np.bincount(which, together[crossing]) / max(labels.shape[1], 1)
    for pair, count, total in zip(found.tolist(), edges.tolist(), sums.tolist(), strict=True):
        yield Border(({pair >> 32}, {pair & 0xFFFFFFFF}), count, total)


def _sigmas(high: Any, low: Any) -> Any:
    """How far apart two Poisson counts are, after Anscombe's transform."""
    return np.sqrt(2 * high + 0.75) - np.sqrt(2 * low + 0.75)


def valley(a: np.ndarray, b: np.ndarray, weights: tuple[float, float] = (1, 1)) -> float:
    """The deepest dip in the count of rows along Fisher's discriminant of two sets of points.

    Each point of a side stands for its weight in rows.
    """
    origin, step = a.mean(axis=0), b.mean(axis=0) - a.mean(axis=0)
    within = np.vstack([a - origin, b - (origin + step)])
    rows, columns = within.shape
    # Shrunk towards a sphere, or with few rows some direction would always separate the two.
    covariance, shrinkage = within.T @ within / rows, min(1, 0.05 + 2 * columns / rows)
    sphere = (shrinkage * np.trace(covariance) / columns + 1e-12) * np.eye(columns)
    normal = np.linalg.solve((1 - shrinkage) * covariance + sphere, step)
    if not (length := step @ normal) > 0:
        return 0.0
    places = [(points - origin) @ normal / length for points in (a, b)]
    offsets = [
        np.square(points - origin - np.outer(own, step)).sum(axis=1)
        for points, own in zip((a, b), places, strict=True)
    ]
    radius = max(np.quantile(own, IN_TUBE) for own in offsets)
    counts, variances = np.zeros((2, len(PLACES)))
    for own, offset, weight in zip(places, offsets, weights, strict=True):
        along = np.sort(own[offset <= radius])
        inside = along.searchsorted(PLACES + HALF_WIDTH) - along.searchsorted(PLACES - HALF_WIDTH)
        counts, variances = counts + weight * inside, variances + weight**2 * inside
    # For each window, the fullest one on either hand; the lesser of those is the valley's rim.
    left, right = np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1]
    on_left = np.maximum.accumulate(np.where(counts == left, np.arange(len(counts)), 0))
    at_right = np.where(counts == right, np.arange(len(counts)), len(counts) - 1)
    rim = np.where(left <= right, on_left, np.minimum.accumulate(at_right[::-1])[::-1])
    unit = np.maximum((variances + variances[rim]) / np.maximum(counts + counts[rim], 1), 1)
    return float(_sigmas(counts[rim] / unit, counts / unit)[BETWEEN].max())


class Evidence(NamedTuple):
    total: float
    valley: float
    together: float


def _evidence(dip: float, together: float, dimension: float) -> Evidence:
    weight = min(max(WEIGHT_PER_DIMENSION * (dimension - FLAT), 0), HEAVIEST)
    total = dip - weight * math.log(together + NEVER_TOGETHER)
    # The last digits vary with the host's maths library.
    return Evidence(round(float(total), 9), round(float(dip), 9), together)


class Weigher:
    """Weighs borders between the parts of one table."""

    def __init__(
        self, points: np.ndarray, parts: np.ndarray, inverse_dimensions: np.ndarray
    ) -> None:
        grouped = np.random.default_rng(0).permutation(np.flatnonzero(parts >= 0))
        self.sizes, self._grouped = np.bincount(parts[grouped]), len(grouped)
        # Shuffled, so that the first rows of a part are a sample of it.
        by_part = grouped[np.argsort(parts[grouped], kind="stable")]
        self._points = np.split(points[by_part], np.cumsum(self.sizes)[:-1])
        self._inverse_dimensions = np.bincount(parts[grouped], inverse_dimensions[grouped])

    def rows(self, parts: Collection[int]) -> int:
        return int(self.sizes[list(parts)].sum())

    def centre(self, parts: Collection[int]) -> np.ndarray:
        return self._sample(sorted(parts))[0].mean(axis=0)

    def weigh(self, border: Border) -> Evidence:
        """Only the parts on the border count: a long, bent group has no one direction."""
        sides = [sorted(side) for side in border.sides]
        rows, dimension = min(map(self.rows, sides)), self._dimension(sides[0] + sides[1])
        through_one = NEIGHBOURS * NEIGHBOURS ** (1 / dimension) * rows ** (1 - 1 / dimension)
        rim, filled = min(rows, SIDE_ROWS), border.edges / (BARELY_TOUCHING * through_one)
        (a, weight_a), (b, weight_b) = map(self._sample, sides)
        dip = max(_sigmas(rim, rim * filled), valley(a, b, (weight_a, weight_b)))
        return _evidence(dip, border.together / border.edges, dimension)

    def weigh_island(self, parts: Collection[int]) -> Evidence:
        """Of parts that share no edge with any others."""
        rim = min(self.rows(parts), self._grouped - self.rows(parts), SIDE_ROWS)
        return _evidence(_sigmas(rim, 0), 0.0, self._dimension(sorted(parts)))

    def _dimension(self, parts: list[int]) -> float:
        total = float(self._inverse_dimensions[parts].sum())
        return max(self.rows(parts) / total, 1) if total else 1

    def _sample(self, parts: list[int]) -> tuple[np.ndarray, float]:
        """Some points of those parts, and the rows that each stands for."""
        rows = self.sizes[parts].sum()
        counts = np.ceil(self.sizes[parts] * min(1, SIDE_ROWS / rows)).astype(int)
        taken = [self._points[part][:count] for part, count in zip(parts, counts, strict=True)]
        return np.concatenate(taken, dtype=np.float64), rows / counts.sum()
