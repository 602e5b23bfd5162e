"""The fitted constants of `fitting/umap/forces.py`, derived again."""

import numpy as np
from scipy.optimize import linprog

from starfold_gpu.fitting.umap import forces

MANTISSAS = np.linspace(2, 4, 2001)


def minimax(degree, target, tolerance):
    """The polynomial p, lowest power first, and the least e with |p - target| <= e * tolerance."""
    powers = np.vander(MANTISSAS, degree + 1, increasing=True)
    rows = [np.column_stack([sign * powers, -tolerance]) for sign in (1, -1)]
    cost = [*np.zeros(degree + 1), 1]
    solution = linprog(cost, np.vstack(rows), np.hstack([target, -target]), bounds=(None, None)).x
    return solution[:-1], solution[-1]


def test_the_cubic_that_corrects_log2():
    cubic, error = minimax(3, np.log2(MANTISSAS) - MANTISSAS / 2, np.ones_like(MANTISSAS))
    np.testing.assert_allclose(forces._LOG_CORRECTION, cubic, rtol=1e-5)
    assert error < 0.0007


def test_the_quadratic_that_corrects_exp2():
    ratio = 2 ** (MANTISSAS / 2) / MANTISSAS
    quadratic, error = minimax(2, ratio, ratio)
    ours = forces._SERIES_SCALE * np.array([forces._SERIES_0, forces._SERIES_1, 1])
    np.testing.assert_allclose(ours, quadratic, rtol=1e-5)
    assert error < 0.0035


def test_the_reciprocal_and_its_newton_step():
    x = np.linspace(2, 4, 200_001, dtype="f4")

    def products(bits):
        return (np.int32(bits) - x.view("i4")).view("f4").astype("f8") * x

    ours = forces._RECIPROCAL_BITS
    assert ours == np.float32(2**126.5).view("i4")
    rivals = [products(ours + step) for step in range(-(2**22), 2**22, 2**16) if step]
    t = products(ours)
    assert t.max() / t.min() < min(rival.max() / rival.min() for rival in rivals)
    np.testing.assert_allclose([t.min(), t.max()], [forces._LOW, forces._HIGH], rtol=1e-6)
    errors = t * (t + forces._NEWTON) / forces._NEWTON_SCALE - 1
    np.testing.assert_allclose(errors.max(), -errors.min(), rtol=0.01)
    assert errors.max() < 0.00012
