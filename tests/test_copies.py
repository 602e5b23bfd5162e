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


def single_peaked_copy(column):
    other = np.random.default_rng(1).normal(size=len(column))
    return starfold.generate_null(np.column_stack([column, other]), "unimodal_copula", 0)[:, 0]


@pytest.mark.parametrize("law", [stats.norm, stats.lognorm(1), stats.t(2), stats.expon])
def test_a_single_peak_keeps_its_skew_and_tails(law):
    column = law.rvs(size=5000, random_state=0)
    copy = single_peaked_copy(column)
    assert stats.ks_2samp(copy, column).statistic < 0.02
    tails = np.quantile(np.abs([copy, column]), 0.995, axis=1)
    assert tails[0] == pytest.approx(tails[1], rel=0.15)


def test_a_valley_is_filled():
    column = np.random.default_rng(0).normal(size=6000) + 12 * (np.arange(6000) % 2)
    counts = np.histogram(single_peaked_copy(column), np.arange(0, 13, 2))[0]
    assert counts[1:-1].min() > 0.8 * min(counts[0], counts[-1]) > 0


def test_a_rounded_column_keeps_its_grid():
    column = np.random.default_rng(0).normal(size=3000) + 8 * (np.arange(3000) % 2)
    copy = single_peaked_copy(np.round(2 * column) / 2)
    assert np.abs(2 * copy - np.round(2 * copy)).max() < 1e-9 and (np.abs(copy - 4) < 0.1).any()


def test_single_peaked_copies_keep_the_dependence():
    x = dependent_table()
    copy = starfold.generate_null(x, "unimodal_copula", 0)
    np.testing.assert_allclose(stats.spearmanr(copy)[0], stats.spearmanr(x)[0], atol=0.025)
