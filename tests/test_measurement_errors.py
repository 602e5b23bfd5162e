"""Constant and correlated errors, and a sampler's way to its input rows."""

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.cli.arguments import make_parser
from starfold_gpu.cli.reading import read_arguments
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.ensemble.refits import gaussian_errors, with_input_rows
from starfold_gpu.tables.kept import keep_rows
from starfold_gpu.tables.left_out import LeftOut
from tests.helpers import blobs, quick

X = blobs(60, 3)[0]
SHORT = quick(n_trials=3, n_explore=2, n_confirm=0)
COVARIANCE = np.array([[4, 0, 0], [0, 1, -0.25], [0, -0.25, 0.25]])
NAMED = {"errors": [2, "e_b", "e_c"], "correlations": {("c", "b"): "r"}}


def stars():
    table = Table(X, names=list("abc"), units=["mas", None, None])
    table["e_b"], table["e_c"], table["r"] = 1.0, 0.5, -0.5
    table["a"][:2] = np.nan
    return table


def stack(**cells):
    matrices = np.tile(COVARIANCE, (len(X), 1, 1))
    matrices[:2] = np.nan  # in rows that are left out
    for name, value in cells.items():
        matrices[7, "abc".index(name[0]), "abc".index(name[1])] = value
    return matrices


@pytest.mark.parametrize(
    "options",
    [
        NAMED,
        {"columns": list("abc"), "x_err": stack()},
        {"columns": list("abc"), "x_err": stack().tolist()},
        {"columns": list("abc"), "x_err": [[2, 1, 0.5]] * 60, "correlations": {(1, 2): -0.5}},
        NAMED | {"errors": [0.002 * u.arcsec, "e_b", "e_c"]},
        NAMED | {"missing": [2, -0.5]},  # no placeholder blanks a constant, or a true correlation
    ],
)
def test_each_way_to_give_a_covariance(options):
    kept = keep_rows(stars(), **options)
    assert kept.names == list("abc")
    np.testing.assert_allclose(kept.errors, np.tile(COVARIANCE, (58, 1, 1)), rtol=1e-12)


def test_a_row_that_lacks_its_correlation_is_left_out():
    table = stars()
    table["r"][[5, 6]] = np.nan, -9999
    kept = keep_rows(table, **NAMED, missing=-9999)
    assert np.flatnonzero(kept.left_out == LeftOut.MISSING_ERROR).tolist() == [5, 6]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"x_err": stack(bc=0.1)}, "row 7 are not a symmetric"),
        ({"x_err": stack(aa=-1)}, "row 7 include a negative"),
        ({"x_err": stack(bc=1, cb=1)}, "row 7 have correlations that no covariance"),
        ({"x_err": stack(aa=np.inf)}, "row 7 are not all finite"),
        ({"x_err": stack()[:, :2]}, r"shape \(60, 3, 3\)"),
        ({"x_err": stack() * u.mas}, "plain numbers"),
        ({"x_err": stack(), "correlations": {("a", "b"): 0}}, "takes no correlations"),
        ({"correlations": {("a", "b"): "r"}}, "errors too"),
        ({"errors": [-1, 1, 1]}, "constant error"),
        ({"errors": [np.nan, 1, 1]}, "constant error"),
        ({"errors": [True, 1, 1]}, "constant error"),
        ({"errors": 0.1}, "one item for each"),
        (NAMED | {"correlations": ["r"]}, "must map pairs"),
        (NAMED | {"correlations": {"bc": "r"}}, "pair of columns"),
        (NAMED | {"correlations": {("b", "B"): "r"}}, "with itself"),
        (NAMED | {"correlations": {("b", "e_b"): "r"}}, "no column 'e_b'"),
        (NAMED | {"correlations": {("b", "c"): "r", ("c", "b"): 0}}, "given twice"),
        (NAMED | {"correlations": {("b", "c"): np.arange(60)}}, "is 2 in row 2"),
        (NAMED | {"correlations": {(0, 1): 0.9, (1, 2): 0.9, (0, 2): -0.9}}, "row 2 have corr"),
    ],
)
def test_bad_errors_are_refused_by_their_input_row(options, words):
    with pytest.raises((InputError, InputTypeError), match=words):
        keep_rows(stars(), columns=list("abc"), **options)


@pytest.mark.parametrize(
    "covariance", [COVARIANCE, np.array([[0, 0, 0], [0, 1, 2], [0, 2, 4.0]])], ids=["full", "flat"]
)
def test_refits_draw_with_each_rows_covariance(covariance):
    sample = gaussian_errors(np.stack([np.eye(3), covariance]))
    drawn = sample(np.zeros((100_000, 3)), np.ones(100_000, int), np.random.default_rng(0))
    np.testing.assert_allclose(np.cov(drawn.T), covariance, atol=0.01, rtol=0.02)


def test_diagonal_covariances_give_the_refits_of_deviations():
    deviations = np.random.default_rng(0).uniform(0, 1, X.shape) * [0, 1, 2]
    diagonal = np.square(deviations)[:, None] * np.eye(3)
    first, second = (starfold.recover(X, X_err=e, config=SHORT) for e in (deviations, diagonal))
    assert first.worlds.property_propagated and first_difference(first, second) is None


def test_correlations_reach_the_clumps():
    """Two stars lie equally far from a cluster: one along its error ellipse, and one across."""
    x = np.random.default_rng(0).normal(size=(400, 3))
    x[:40] = 0.5 + 0.02 * x[:40]
    x[40:42], errors = [[0.5, 0.7, 0.7], [0.5, 0.7, 0.3]], np.full(x.shape, 0.005)
    errors[40:42, 1:] = 0.15
    found = starfold.find_clumps(x, X_err=errors, correlations={(1, 2): 0.95})
    assert found.probability[40] > 0.9 and found.probability[41] < 0.1


def test_a_sampler_is_told_its_input_rows():
    table, agreed = stars(), []

    def sampler(rows, indices, rng, *, input_rows):
        agreed.append(np.array_equal(rows[:, 1], table["b"][input_rows]))
        assert np.array_equal(indices + 2, input_rows)
        return rows

    starfold.recover(table, columns=list("abc"), measurement_sampler=sampler, config=SHORT)
    assert agreed == [True] * SHORT.n_worlds


@pytest.mark.parametrize(
    "sampler",
    [lambda a, b, c: a, lambda a, b, c, **more: a, lambda a, input_rows, c: a, max],
)
def test_any_other_sampler_is_called_as_it_is(sampler):
    assert with_input_rows(sampler, np.arange(3)) is sampler


def test_the_commands_errors_are_columns_if_the_file_has_them_and_else_constants(tmp_path):
    table = stars()
    table.rename_columns(["e_b", "r"], ["7", "r,=1"])
    table.write(file := tmp_path / "stars.csv")
    line = "--columns", "a,b,c", "--errors", "2,7,e_c", "--correlation", 'b,c,"r,=1"', "-o", "out"
    read, given = read_arguments(make_parser().parse_args(["clumps", str(file), *line]))
    assert given["errors"] == [2.0, "7", "e_c"]
    kept = keep_rows(read, errors=given["errors"], correlations=given["correlations"])
    np.testing.assert_allclose(kept.errors[0], COVARIANCE)
