"""The dip in the density of rows between two sets of points.

A consensus weighs hundreds of borders, each after the last join, so these loops are compiled.
"""

import numpy as np

from starfold_gpu.engines.host_code import host_function

# Windows along the line from one side's mean (0) to the other's (1).
PLACES, HALF_WIDTH = np.linspace(-0.3, 1.3, 33), 0.17
BETWEEN = np.flatnonzero((PLACES > 0.05) & (PLACES < 0.95))  # those in which a valley may lie
IN_TUBE = 0.9  # of each side, at least. Rows far from that line would fill the valley


@host_function
def sigmas(high: float, low: float) -> float:
    """How far apart two Poisson counts are, after Anscombe's transform."""
    return np.sqrt(2 * high + 0.75) - np.sqrt(2 * low + 0.75)


@host_function
def _project(
    points: np.ndarray, origin: np.ndarray, step: np.ndarray, normal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each point's place along the line, and its squared offset from the line there."""
    places, offsets = np.zeros(points.shape[1]), np.zeros(points.shape[1])
    for column, values in enumerate(points):
        for row in range(len(values)):
            places[row] += (values[row] - origin[column]) * normal[column]
    for column, values in enumerate(points):
        for row in range(len(values)):
            offsets[row] += (values[row] - origin[column] - places[row] * step[column]) ** 2
    return places, offsets


@host_function
def _count_in_windows(places: np.ndarray, offsets: np.ndarray, radius: float) -> np.ndarray:
    counts = np.zeros(len(PLACES))
    for window, centre in enumerate(PLACES):
        low, high, count = centre - HALF_WIDTH, centre + HALF_WIDTH, 0
        for row in range(len(places)):
            count += (offsets[row] <= radius) & (places[row] >= low) & (places[row] < high)
        counts[window] = count
    return counts


@host_function
def _deepest_dip(counts: np.ndarray, variances: np.ndarray) -> float:
    """A window's rim is the lesser of the fullest windows on either hand."""
    deepest = 0.0
    for window in BETWEEN:
        left = right = int(window)
        for other in range(window - 1, -1, -1):
            left = other if counts[other] > counts[left] else left
        for other in range(window + 1, len(counts)):
            right = other if counts[other] > counts[right] else right
        rim = left if counts[left] <= counts[right] else right
        unit = max((variances[window] + variances[rim]) / max(counts[window] + counts[rim], 1), 1)
        deepest = max(deepest, sigmas(counts[rim] / unit, counts[window] / unit))
    return deepest


def _tube_radius(offsets: np.ndarray) -> float:
    """`np.quantile(offsets, IN_TUBE)`, whose own overhead would be most of a valley's time."""
    ascending, position = np.sort(offsets), IN_TUBE * (len(offsets) - 1)
    below, above = ascending[int(position)], ascending[min(int(position) + 1, len(offsets) - 1)]
    return below + position % 1 * (above - below)


def valley(a: np.ndarray, b: np.ndarray, weights: tuple[float, float] = (1, 1)) -> float:
    """The deepest dip in the count of rows along Fisher's discriminant, in Poisson sigmas.

    The two sides are (column, point). Each point of a side stands for its weight in rows.
    """
    means = a.mean(axis=1), b.mean(axis=1)
    origin, step = means[0], means[1] - means[0]
    within = np.hstack([a - means[0][:, None], b - means[1][:, None]])
    columns, rows = within.shape
    # Shrunk towards a sphere, or with few rows some direction would always separate the two.
    covariance, shrinkage = within @ within.T / rows, min(1, 0.05 + 2 * columns / rows)
    sphere = (shrinkage * covariance.trace() / columns + 1e-12) * np.eye(columns)
    normal = np.linalg.solve((1 - shrinkage) * covariance + sphere, step)
    if not (length := step @ normal) > 0:
        return 0.0
    sides = [_project(points, origin, step, normal / length) for points in (a, b)]
    radius = max(_tube_radius(offsets) for _, offsets in sides)
    counts = np.array([_count_in_windows(*side, radius) for side in sides])
    return _deepest_dip(np.dot(weights, counts), np.dot(np.square(weights), counts))
