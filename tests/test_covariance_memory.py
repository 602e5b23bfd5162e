"""Correlated errors take memory by the square of the columns."""

import numpy as np
import pytest
from astropy.table import Table

import starfold_gpu as starfold
from starfold_gpu.tables import covariances
from starfold_gpu.tables.kept import keep_rows

NAMES = [f"x{i}" for i in range(40)]
ERRORS = dict.fromkeys(NAMES, 0.1)


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(covariances, "free_host_bytes", lambda: 2**20)
    return Table(np.random.default_rng(0).normal(size=(100, 40)), names=NAMES)


@pytest.mark.parametrize(
    "options",
    [{"columns": ["x0 - x1", *NAMES[1:]]}, {"correlations": {("x0", "x1"): 0.5}}],
    ids=["expressions", "correlations"],
)
def test_covariances_beyond_the_free_memory_are_refused(table, options):
    with pytest.raises(MemoryError, match="100 rows has a covariance of 40 x 40"):
        starfold.recover(table, errors=ERRORS, **options)


def test_an_error_of_the_whole_expression_needs_no_covariance(table):
    columns = ["x0 - x1", *NAMES[1:]]
    kept = keep_rows(table, columns=columns, errors=dict.fromkeys(columns, 0.1))
    assert np.array_equal(kept.errors, np.full((100, 40), 0.1))
