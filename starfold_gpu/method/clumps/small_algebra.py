"""Sums over a window's rows, and inverses of a few columns, as compiled loops.

A mixture takes tens of thousands of these, each too small to repay a call of NumPy. Their order,
unlike BLAS's, does not depend on threads.
"""

import numpy as np

from starfold_gpu.engines.host_code import host_function
from starfold_gpu.method.clumps.ellipsoids import LEAST_VARIANCE


@host_function
def invert(scatters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each one's inverse and ln |determinant|, by Gauss-Jordan: a scatter needs no pivoting."""
    inverses, logs, size = scatters.copy(), np.zeros(len(scatters)), scatters.shape[1]
    for index, own in enumerate(inverses):
        for step in range(size):
            pivot, own[step, step] = own[step, step], 1.0
            logs[index] += np.log(abs(pivot))
            for column in range(size):
                own[step, column] /= pivot
            for row in range(size):
                if row != step:
                    factor, own[row, step] = own[row, step], 0.0
                    for column in range(size):
                        own[row, column] -= factor * own[step, column]
    return inverses, logs


@host_function
def apply(matrices: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """M v and v.M v for each row. One matrix, or one vector, may stand for all."""
    rows, size = max(len(matrices), len(vectors)), vectors.shape[1]
    products, squares = np.zeros((rows, size)), np.zeros(rows)
    for row in range(rows):
        matrix, vector = min(row, len(matrices) - 1), min(row, len(vectors) - 1)
        for i in range(size):
            for j in range(size):
                products[row, i] += matrices[matrix, i, j] * vectors[vector, j]
            squares[row] += products[row, i] * vectors[vector, i]
    return products, squares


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
def steadied(scatter: np.ndarray, count: float) -> np.ndarray:
    """Few rows show correlations by chance, and would flatten a Gaussian onto themselves."""
    doubt, steady = min(max((len(scatter) / count) ** 2, 1e-9), 1.0), np.empty(scatter.shape)
    for i in range(len(scatter)):
        for j in range(len(scatter)):
            steady[i, j] = (1 - doubt) * (scatter[i, j] + scatter[j, i]) / 2
        steady[i, i] += doubt * scatter[i, i] + LEAST_VARIANCE
    return steady
