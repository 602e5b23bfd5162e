"""Sums over one clump's rows, as compiled loops.

Most are too small to repay a call of NumPy. Their order, unlike BLAS's, does not depend on threads.
"""

import numpy as np

from starfold_gpu.engines.host_code import host_function
from starfold_gpu.method.clumps.ellipsoids import LEAST_VARIANCE


@host_function
def log_density(centre: np.ndarray, scatter: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Of a Gaussian."""
    precision, offsets = np.linalg.inv(scatter), points - centre
    logs = np.full(len(points), -np.linalg.slogdet(2 * np.pi * scatter)[1] / 2)
    for row in range(len(points)):
        for i in range(len(centre)):
            pull = 0.0
            for j in range(len(centre)):
                pull += precision[i, j] * offsets[row, j]
            logs[row] -= pull * offsets[row, i] / 2
    return logs


@host_function
def mean_row(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    mean, total = np.zeros(vectors.shape[1]), weights.sum()
    for row in range(len(vectors)):
        for i in range(len(mean)):
            mean[i] += weights[row] / total * vectors[row, i]
    return mean


@host_function
def mean_square(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    size, total = vectors.shape[1], weights.sum()
    mean = np.zeros((size, size))
    for row in range(len(vectors)):
        for i in range(size):
            weighted = weights[row] / total * vectors[row, i]
            for j in range(size):
                mean[i, j] += weighted * vectors[row, j]
    return mean


@host_function
def steadied(scatters: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Few rows show correlations by chance, and would flatten a Gaussian onto themselves."""
    steady, axes = np.empty(scatters.shape), scatters.shape[1]
    for own, scatter in enumerate(scatters):
        doubt = max((axes / max(counts[own], axes)) ** 2, 1e-9)
        for i in range(axes):
            for j in range(axes):
                steady[own, i, j] = (1 - doubt) * (scatter[i, j] + scatter[j, i]) / 2
            steady[own, i, i] += doubt * scatter[i, i] + LEAST_VARIANCE
    return steady


@host_function
def centre_and_scatter(points: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = mean_row(points, weights)
    scatter = mean_square(points - centre, weights)
    return centre, steadied(scatter[None], np.full(1, weights.sum()))[0]


@host_function
def share_between(
    points: np.ndarray, weights: np.ndarray, parts: np.ndarray
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """One step of EM for two Gaussians, which updates their weights `parts`.

    Returns the two, and the log density of their mixture.
    """
    logs, gaussians = np.empty_like(parts), [centre_and_scatter(points, part) for part in parts]
    for index, (centre, scatter) in enumerate(gaussians):
        share = parts[index].sum() / weights.sum()
        logs[index] = log_density(centre, scatter, points) + np.log(share)
    either = np.logaddexp(logs[0], logs[1])
    for index in range(2):
        for row in range(len(points)):
            parts[index, row] = weights[row] * np.exp(logs[index, row] - either[row])
    return gaussians, either
