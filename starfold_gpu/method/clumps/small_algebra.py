"""Sums over one clump's rows, as compiled loops.

Most are too small to repay a call of NumPy. Their order, unlike BLAS's, does not depend on threads.
"""

import numpy as np

from starfold_gpu.engines.host_code import host_function


@host_function
def squared_lengths(vectors: np.ndarray, metric: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(vectors))
    for row in range(len(vectors)):
        for i in range(len(metric)):
            product = 0.0
            for j in range(len(metric)):
                product += metric[i, j] * vectors[row, j]
            squares[row] += product * vectors[row, i]
    return squares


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
