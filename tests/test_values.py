"""Errors, identifiers and options mean what they say, or are refused."""

import astropy.units as u
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from astropy.table import QTable, Table

import starfold_gpu as starfold
from starfold_gpu.tables.frames import Frame
from starfold_gpu.tables.kept import keep_rows
from tests.helpers import QUICK, assert_close, blobs

X = blobs(columns=3)[0]
NAMES = ["a", "b", "c"]
FRAME = pd.DataFrame(X, columns=NAMES)
ERRORS = np.broadcast_to([0.1, 0.2, 0.3], X.shape)
LONG = 4_295_806_720_000_000_000 + np.random.default_rng(0).integers(2**60, size=len(X))


def with_units(unit, error_unit):
    columns = {"a": X[:, 0], "b": X[:, 1], "e_a": np.full(len(X), 300.0)}
    units = {"a": unit, "b": "", "e_a": error_unit}
    fields = [pa.field(name, pa.float64(), metadata={"unit": units[name]}) for name in columns]
    return pa.table(columns, pa.schema(fields))


@pytest.mark.parametrize(
    ("unit", "error_unit", "expected"),
    [
        ("arcsec", "mas", 0.3),
        ("mas.yr**-1", "arcsec/yr", 3e5),
        ("mag(AB)", "mmag", 0.3),
        ("[cm/s2]", "dex", 300),
        ("furlongs", "furlongs", 300),
        ("arcsec", "", 300),
    ],
)
def test_errors_are_converted_to_their_columns_unit(unit, error_unit, expected):
    kept = keep_rows(with_units(unit, error_unit), errors=["e_a", None])
    assert_close(kept.errors[0], [expected, 0], "float64")


@pytest.mark.parametrize("error_unit", ["km/s", "%", "furlongs"])
def test_errors_that_cannot_be_converted_are_refused(error_unit):
    with pytest.raises(ValueError, match=f"column 'a' is in arcsec and its error in {error_unit}"):
        starfold.recover(with_units("arcsec", error_unit), errors=["e_a", None])


def test_x_err_is_converted_too():
    table = Table(X, names=NAMES, units=["arcsec"] * 3)
    in_mas = ERRORS * 1000 * u.mas
    for x in (table, X * u.arcsec):
        for errors in (in_mas, QTable(list(in_mas.T), names=NAMES)):
            assert_close(keep_rows(x, x_err=errors).errors, ERRORS, "float64")


def test_a_placeholder_is_known_before_its_error_is_converted():
    table = Table(with_units("", "").to_pydict(), units={"a": "arcsec", "e_a": "mas"})
    table["e_a"][3] = -999
    assert 3 not in keep_rows(table, errors=["e_a", None], missing=-999).rows


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["c", "a", "b"], [0.2, 0.3, 0.1]),
        (["C", "A", "B"], [0.2, 0.3, 0.1]),
        (["e_c", "a_error", "bErr"], [0.2, 0.3, 0.1]),
        (["e_a", "second", "third"], [0.1, 0.2, 0.3]),
        ([0, 1, 2], [0.1, 0.2, 0.3]),
    ],
)
def test_x_err_is_matched_by_name_where_names_tell(names, expected):
    kept = keep_rows(FRAME, x_err=pd.DataFrame(ERRORS, columns=names))
    assert kept.errors[0].tolist() == expected


def test_x_err_follows_the_order_of_the_chosen_columns():
    errors = pd.DataFrame(ERRORS, columns=NAMES)
    kept = keep_rows(FRAME, columns=["c", "b", "a"], x_err=errors)
    assert kept.errors[0].tolist() == [0.3, 0.2, 0.1]


def test_x_err_whose_names_contradict_its_order_is_refused():
    with pytest.raises(ValueError, match="X_err has 'b' in the place of another"):
        starfold.recover(FRAME, X_err=pd.DataFrame(ERRORS, columns=["b", "a", "other"]))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("source_id", LONG),
        ("Source", LONG.astype(np.uint64)),
        ("Source", LONG.astype(object)),
        ("Source", pd.array([None, *LONG[1:]], "Int64")),
        ("source_id", np.append(np.nan, LONG[1:])),
        ("objID", LONG % 10**6),
        ("Unnamed: 0", np.arange(len(X))),
    ],
)
def test_an_identifier_is_not_fitted_unasked(name, values):
    frame = FRAME.assign(**{name: values})
    with pytest.raises(ValueError, match=f"ids='{name}'"):
        starfold.recover(frame)
    assert keep_rows(frame, not_fitted=[name]).names == NAMES
    assert keep_rows(frame, columns=["a", name]).names == ["a", name]


def test_measurements_are_not_taken_for_identifiers():
    frame = FRAME.assign(luminosity=1e33 * X[:, 0], grid=LONG % 7, line_id=X[:, 1])
    assert keep_rows(frame).names == list(frame)


def test_too_many_columns_are_refused_before_any_is_read():
    names = [f"flux_{index}" for index in range(5000)]
    frame = Frame((100, 5000), lambda _: pytest.fail("a column was read"), names)
    for columns in (None, names):
        with pytest.raises(ValueError, match="5,000 columns would be fitted"):
            starfold.recover(frame, columns=columns)


@pytest.mark.parametrize("name", ["n_confirm", "n_resamples", "n_null_rescore", "n_explore"])
def test_counts_that_could_never_finish_are_refused(name):
    with pytest.raises(ValueError, match=f"{name} must be an integer from"):
        starfold.Config(**{"n_trials": 2**31, name: 2**30})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"resample_fraction": 0.999}, "resample_fraction=0.999 holds out 0 of 240"),
        ({"resample_fraction": 0.95, "search_rows": 60}, "holds out 3 of 60"),
        ({"resample_fraction": 0.03}, "resample_fraction=0.03 leaves 7 of 240"),
        ({"world_fraction": 0.001}, "world_fraction=0.001 leaves 0"),
        ({"space": starfold.Space(min_cluster_size=(97, 200))}, "min_cluster_size starts at 97"),
        (
            {"space": starfold.Space(n_components=(60, 70)), "search_rows": 60},
            "n_components starts at 60",
        ),
    ],
)
def test_options_that_cannot_work_on_the_table_are_refused(options, words):
    config = starfold.Config(**options)
    with pytest.raises(ValueError, match=words):
        starfold.recover(blobs(240)[0], config=config)


def test_the_defaults_work_on_the_smallest_table():
    for config in (starfold.Config(), QUICK):
        config.check_for(50)
        with pytest.raises(ValueError, match="holds out 4 of 20"):
            config.check_for(20)
