"""The dip in the density of rows between two sets of points.

A consensus weighs hundreds of borders, a few after each join, so all this is compiled, and
leaves the interpreter to other threads.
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
def _count_in_windows(places: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(PLACES))
    for window, centre in enumerate(PLACES):
        low, high, count = centre - HALF_WIDTH, centre + HALF_WIDTH, 0
        for row in range(len(places)):
            count += (places[row] >= low) & (places[row] < high)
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


@host_function
def _tube_radius(offsets: np.ndarray) -> float:
    """The quantile `IN_TUBE`."""
    position = IN_TUBE * (len(offsets) - 1)
    rank = int(position)
    parted = np.partition(offsets, rank)
    above = parted[min(rank + 1, len(offsets) - 1) :].min()
    return parted[rank] + position % 1 * (above - parted[rank])


@host_function
def _mean_and_scatter(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, centred = np.empty(len(points)), np.empty_like(points)
    for column, values in enumerate(points):
        mean[column] = values.mean()
        for row in range(len(values)):
            centred[column, row] = values[row] - mean[column]
    return mean, centred @ centred.T


@host_function
def valley(a: np.ndarray, weight_a: float, b: np.ndarray, weight_b: float) -> float:
    """The deepest dip in the count of rows along Fisher's discriminant, in Poisson sigmas.

    The two sides are (column, point). Each point of a side stands for its weight in rows.
    """
    (origin, scatter_a), (end, scatter_b) = _mean_and_scatter(a), _mean_and_scatter(b)
    step, columns, rows = end - origin, len(a), a.shape[1] + b.shape[1]
    # Shrunk towards a sphere, or with few rows some direction would always separate the two.
    covariance, shrinkage = (scatter_a + scatter_b) / rows, min(1, 0.05 + 2 * columns / rows)
    sphere = (shrinkage * np.trace(covariance) / columns + 1e-12) * np.eye(columns)
    normal = np.linalg.solve((1 - shrinkage) * covariance + sphere, step)
    length = step @ normal
    if not length > 0:
        return 0.0
    places_a, offsets_a = _project(a, origin, step, normal / length)
    places_b, offsets_b = _project(b, origin, step, normal / length)
    radius = max(_tube_radius(offsets_a), _tube_radius(offsets_b))
    in_a = weight_a * _count_in_windows(places_a[offsets_a <= radius])
    in_b = weight_b * _count_in_windows(places_b[offsets_b <= radius])
    return _deepest_dip(in_a + in_b, weight_a * in_a + weight_b * in_b)
