"""Structureless copies keep what they should, and nothing else."""

import numpy as np
import pytest
from scipy import stats

import starfold_gpu as starfold


def dependent_table(rows=20_000):
    correlation = [[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]]
    latent = np.random.default_rng(0).multivariate_normal(np.zeros(3), correlation, rows)
    return np.column_stack([np.exp(latent[:, 0]), latent[:, 1] ** 3, latent[:, 2].round(1)])


@pytest.mark.parametrize("family", ["gaussian_copula", "independent_marginals"])
def test_a_copy_keeps_each_columns_values(family):
    x = dependent_table()
    copy = starfold.generate_null(x, family, 3)
    assert np.array_equal(np.sort(copy, axis=0), np.sort(x, axis=0))
    assert np.array_equal(copy, starfold.generate_null(x, family, 3))
    assert not np.array_equal(copy, starfold.generate_null(x, family, 4))
    expected = stats.spearmanr(x).statistic if family == "gaussian_copula" else np.eye(3)
    np.testing.assert_allclose(stats.spearmanr(copy).statistic, expected, atol=0.025)
    assert abs(stats.spearmanr(copy[:, 0], x[:, 0]).statistic) < 0.025


def test_a_copy_needs_a_complete_table_and_a_family():
    with pytest.raises(ValueError, match="row 1"):
        starfold.generate_null([[1, 2], [np.nan, 3], [4, 5]], "gaussian_copula", 0)
    with pytest.raises(ValueError, match="family"):
        starfold.generate_null(np.eye(3), "uniform", 0)
