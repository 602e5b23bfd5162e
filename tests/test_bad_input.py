"""Awkward tables get a right answer, or an error that names the cause."""

import numpy as np
import pandas as pd
import pytest

import starfold_gpu as starfold
from bench.identity import first_difference
from bench.tables import recovery
from tests.helpers import QUICK, blobs, quick

X, CLASSES = blobs()
PLAIN = starfold.Params(min_cluster_size=20)


def changed(index, value, dtype=float):
    x = X.astype(dtype)
    x[index] = value
    return x


@pytest.mark.parametrize(
    ("x", "error", "words"),
    [
        (X[:49], ValueError, "at least 50 rows"),
        (X[:0], ValueError, "at least 50 rows"),
        (X[:, :1], ValueError, "at least 2 columns"),
        (X[:, 0], ValueError, "rows by columns"),
        (None, ValueError, "rows by columns"),
        (X.astype(str), TypeError, "holds text"),
        (X.astype(complex), TypeError, "complex"),
        (changed((3, 1), "x", object), TypeError, "column 1 .* text, such as 'x'"),
        (pd.DataFrame(X).assign(name="a"), TypeError, "column 'name' .* text"),
        (changed((slice(None), 2), np.nan), ValueError, "column 2 is missing .* every row"),
        (np.ones((60, 3)), ValueError, "constant"),
        (np.broadcast_to(0.0, (10**9, 2)), ValueError, "limit"),
        (np.broadcast_to(0.0, (60, 5000)), ValueError, "5,000 columns .* limit is 4,096, since"),
    ],
)
def test_refused_tables(x, error, words):
    with pytest.raises(error, match=words):
        starfold.recover(x, config=QUICK)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"X_err": -np.ones_like(X)}, ValueError, "X_err is negative"),
        ({"X_err": np.ones(4)}, ValueError, "shape"),
        ({"X_err": changed((0, 0), np.nan) ** 2}, ValueError, "X_err is missing"),
        ({"X_err": X**2, "measurement_sampler": max}, ValueError, "not both"),
        ({"measurement_sampler": lambda x, *_: x[1:]}, ValueError, "measurement_sampler"),
        ({"measurement_sampler": lambda x, *_: x * np.nan}, ValueError, "non-finite"),
        ({"random_state": None}, ValueError, "random_state"),
        ({"engine": "tpu"}, ValueError, "engine"),
        ({"n_jobs": 0}, ValueError, "n_jobs"),
    ],
)
def test_refused_arguments(options, error, words):
    with pytest.raises(error, match=words):
        starfold.recover(X, config=QUICK, **options)


@pytest.mark.parametrize(
    "x",
    [
        np.column_stack([X, np.full(len(X), 0.1)]),
        np.column_stack([X, X[:, 0], 2 * X[:, 1] - X[:, 2]]),
        X @ np.random.default_rng(0).normal(size=(4, 400)),
        X * 1e300,
        X * 1e-300,
        X + 1e12,
        X + 1e3 * CLASSES[:, None] * [1, -1, 1, -1],
    ],
    ids=["constant", "collinear", "wide", "huge", "tiny", "offset", "in pieces"],
)
def test_awkward_tables_give_their_groups(x):
    assert recovery(starfold.fit(x, PLAIN).labels, CLASSES) == 1
    result = starfold.recover(x, config=QUICK)
    assert recovery(result.labels, CLASSES) == 1
    worlds = result.worlds
    assert worlds.group_recurrence.min() > 0.9
    numbers = result.embedding, result.strengths, worlds.property_band, result.search.gap_selected
    assert all(np.isfinite(values).all() for values in numbers)


def test_thousands_of_copies_of_one_row_share_a_label():
    x = np.vstack([X, np.tile(X[0], (2000, 1))])
    for found in (starfold.fit(x, PLAIN), starfold.recover(x, config=QUICK)):
        assert (found.labels[150:] == found.labels[0]).all()
        assert np.isfinite(found.embedding).all()
        assert recovery(found.labels[:150][CLASSES > 0], CLASSES[CLASSES > 0]) > 0.9


@pytest.mark.slow
def test_missing_values_of_every_kind_drop_their_row(result):
    padded = np.insert(X, [0, 40], 5.0, axis=0)
    holes = np.zeros(padded.shape, bool)
    holes[0, 1] = holes[41, 3] = True
    frame = pd.DataFrame(padded).astype("Float64").mask(holes)
    for x in (np.ma.array(padded, mask=holes), np.where(holes, np.inf, padded), frame):
        found = starfold.recover(x, config=QUICK)
        assert np.array_equal(found.kept_rows, np.flatnonzero(~holes.any(axis=1)))
        assert first_difference(found.worlds, result.worlds) is None
        assert "rows_rejected_nonfinite" in found.flags


def test_the_callers_arrays_are_not_changed():
    def scribble(rows, indices, _):
        rows += 1
        indices[:] = 0
        return rows

    x, errors = X.copy(), np.full(X.shape, 0.1)
    starfold.recover(x, X_err=errors, config=QUICK)
    found = starfold.recover(x, measurement_sampler=scribble, config=QUICK)
    assert np.array_equal(x, X) and (errors == 0.1).all()
    assert np.array_equal(found.table, X)


def test_errors_reach_the_refits_alone(result):
    exact = starfold.recover(X, X_err=np.zeros_like(X), config=QUICK)
    assert np.array_equal(exact.worlds.world_labels, result.worlds.world_labels)
    blurred = starfold.recover(X, X_err=np.full(X.shape, 30.0), config=QUICK)
    assert np.array_equal(blurred.labels, result.labels) and blurred.worlds.property_propagated
    assert blurred.worlds.group_recurrence.max() < 0.5 < result.worlds.group_recurrence.min()


def test_the_smallest_table():
    assert len(starfold.recover(X[:50, :2], config=quick(space=starfold.Space())).labels) == 50
