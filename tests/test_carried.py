"""Carried columns and the user's panels: in a result, its files and the commands."""

import dataclasses

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from astropy.table import MaskedColumn, Table

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.results.panels import with_panels
from starfold_gpu.tables.kept import keep_rows
from tests.helpers import QUICK, blobs, run_command

HOSTILE = "=<b>\x1b[2J"


def field():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(400, 5))
    values[:40, :4] = 0.5 + 0.02 * values[:40, :4]
    table = Table(values, names=["a", "b", "c", "Gmag", "BP-RP"], units={"Gmag": "mag"})
    table["a"][50], table["Gmag"][60], table["BP-RP"][70] = np.nan, np.nan, -9999
    table["source"] = MaskedColumn(2**62 + np.arange(400), mask=np.arange(400) == 3)
    table["Clump"] = ["007", "", HOSTILE, "é"] * 100
    return table


@pytest.fixture(scope="module")
def found():
    options = {"carry": ["gmag", "source", "Clump"], "plot": [("BP-RP", "Gmag"), ("A", "a-b")]}
    return starfold.find_clumps(field(), columns=list("abc"), missing=-9999, **options)


def test_carrying_changes_no_bit_of_the_answer(result):
    x, classes = blobs()
    ages = np.where(np.arange(150) % 7, classes, np.nan) * u.Gyr
    model = starfold.Starfold(QUICK, engine="cpu", carry={"age": ages}, plot=[("x0", "age")])
    carrying = model.fit(x).result_
    without = dataclasses.replace(carrying, carried_columns=(), panels=())
    assert first_difference(without, result) is None
    assert carrying.panels == (("x0", "age"),) and carrying.groups()["age_median"].unit == "Gyr"
    assert "that is independent evidence" in " ".join(starfold.summary(carrying).split())


def test_members_have_them_for_every_input_row(found):
    members, table = found.members(), field()
    assert list(found.carried) == ["Gmag", "source", "Clump", "BP-RP", "a-b"]
    assert found.panels == (("BP-RP", "Gmag"), ("a", "a-b"))
    assert found.kept_rows.tolist() == [row for row in range(400) if row != 50]
    assert np.flatnonzero(found.carried["BP-RP"].mask).tolist() == [69]
    assert members["Gmag"].unit == "mag" and members["Gmag"][50] == table["Gmag"][50]
    assert members["source"].tolist() == table["source"].tolist()
    assert members["input_Clump"][:4].tolist() == ["007", None, HOSTILE, "é"]
    explained = found.explain(0)
    explained.add_index("column")
    assert explained.loc["Gmag"]["unit"] == "mag" and explained.loc["Gmag"]["p_value"] < 1e-9
    assert [explained.loc[name]["follows"] for name in ("Gmag", "a-b")] == ["", "a"]


def test_they_are_saved_whole(found, tmp_path):
    loaded = starfold.load(starfold.save(found, tmp_path))
    assert first_difference(found, loaded) is None and loaded.panels == found.panels
    assert loaded.members().pformat(-1, -1) == found.members().pformat(-1, -1)


def test_pandas_types_are_carried_exactly():
    frame = pd.DataFrame(blobs()[0], columns=list("abcd"))
    frame["n"] = pd.array([2**60 + 1, None] * 75, "Int64")
    frame["kind"] = pd.Categorical(["giant", None] * 75)
    frame["day"] = pd.to_datetime(["2020-01-02", None] * 75)
    frame["flag"], frame["x"] = [True, False] * 75, pd.Series([1.5, None] * 75, dtype=object)
    kept = keep_rows(frame, carry=["n", "kind", "day", "flag", "x"], plot=[("a", "b")])
    n, kind, day, flag, x = (own.masked[:2].tolist() for own in kept.carried)
    assert kept.names == list("abcd") and day[0].startswith("2020-01-02") and day[1] is None
    assert (n, kind, flag, x) == ([2**60 + 1, None], ["giant", None], [True, False], [1.5, None])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"carry": "Gmag"}, "list of names"),
        ({"carry": ["Gmga"]}, "nearest names are 'Gmag'"),
        ({"carry": ["BP-RP"]}, "placeholder"),
        ({"carry": {"a": np.ones(400)}}, "has such a column"),
        ({"carry": {"z": np.ones(3)}}, "each of the 400 rows"),
        ({"plot": ("a", "b")}, r"list of \(x, y\)"),
        ({"plot": [("a", "Clump")]}, "cannot be plotted"),
        ({"carry": ["Gmag*2"], "periodic": {"Gmag": 360}}, "part of an expression"),
    ],
)
def test_refusals(options, words):
    with pytest.raises((InputError, InputTypeError), match=words):
        keep_rows(field(), columns=list("abc"), **options)


def test_a_finished_run_takes_further_panels(found):
    more = with_panels(found, [("b", "gmag"), ("'BP-RP'+c", "Gmag"), ("BP-RP", "Gmag")])
    assert more.panels == (*found.panels, ("b", "Gmag"), ("'BP-RP'+c", "Gmag"))
    assert list(more.carried) == [*found.carried, "'BP-RP'+c"]
    assert (
        more.carried["'BP-RP'+c"].tolist() == (found.carried["BP-RP"] + found.table[:, 2]).tolist()
    )


def test_the_commands(found, tmp_path):
    table = field()
    table.rename_column("Gmag", HOSTILE)
    table["code"] = ["007", "", "12", "9" * 30] * 100
    table.write(path := tmp_path / "field.csv")
    options = [
        "--carry",
        "source,Clump,CODE",
        "--plot",
        f"BP-RP:{HOSTILE}",
        "--plot",
        "hypot(a,b):c",
    ]
    options += ["--missing=-9999", "--format", "csv", "-o", folder := tmp_path / "run"]
    done = run_command("clumps", path, "--columns", "a,b,c", *options)
    assert "no fit saw" in " ".join(done.output.split()) and "\x1b" not in done.output, done.errors
    loaded = starfold.load(folder)
    assert np.array_equal(loaded.probability, found.probability)
    assert loaded.panels == (("BP-RP", HOSTILE), ("hypot(a,b)", "c"))
    assert loaded.carried["BP-RP"].count() == 398 and "<b>\x1b" not in loaded._repr_html_()
    assert loaded.carried["code"][:4].tolist() == ["007", None, "12", "9" * 30]
    assert "not compared: Clump, code." in done.output
    members = pd.read_csv(folder / "members.csv")
    assert f"'{HOSTILE}" in members and members["input_Clump"][2] == f"'{HOSTILE}"
    assert run_command("report", folder, "--plot", "a:BP-RP").code == 0
    for panel, words in (
        ("a:Gmag", "no column 'Gmag'"),
        ("a", "x:y"),
        ('"a-b"*2:c', "single quotes"),
    ):
        refused = run_command("report", folder, "--plot", panel)
        assert refused.code == 2 and words in refused.errors
