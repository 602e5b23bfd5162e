"""Expressions: their values, units and errors against independent oracles, and what is refused."""

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table

import starfold_gpu as starfold
from starfold_gpu.errors import InputError
from starfold_gpu.tables.files import read_file
from starfold_gpu.tables.kept import keep_rows
from starfold_gpu.tables.left_out import LeftOut
from starfold_gpu.tables.readers.request import Request
from tests.helpers import assert_close, blobs, quick, run_command


def stars(**units):
    values = np.random.default_rng(0).uniform(1, 2, (80, 5))
    table = Table(values, names=["g", "r", "i", "BP-RP", "µ"], units=units)
    for name, scale in zip("gri", (0.01, 0.02, 0.03), strict=True):
        table[f"e_{name}"] = scale * table["µ"].value
    return table


FORMULAS = {
    "g-r": lambda g, r: g - r,
    " -g + +2*r/3 ": lambda g, r: -g + 2 * r / 3,
    "g/r - G*g": lambda g, r: g / r - g * g,
    "10**(-0.4*g) + g**r + r**-2": lambda g, r: 10 ** (-0.4 * g) + g**r + r**-2.0,
    "log10(g)*ln(r)": lambda g, r: np.log10(g) * np.log(r),
    "exp(g)*sqrt(r)": lambda g, r: np.exp(g) * np.sqrt(r),
    "abs(g-r)+asinh(r)": lambda g, r: np.abs(g - r) + np.arcsinh(r),
    "sin(g)*cos(r)+tan(g/2)": lambda g, r: np.sin(g) * np.cos(r) + np.tan(g / 2),
    "hypot(g, r)": np.hypot,
    "degrees(atan2(g, value(r)))": lambda g, r: np.degrees(np.arctan2(g, r)),
    "r*cos(radians(g))": lambda g, r: r * np.cos(np.radians(g)),
}


@pytest.mark.parametrize("text", FORMULAS)
def test_values_are_numpys_and_errors_those_of_finite_differences(text):
    table, formula, step = stars(), FORMULAS[text], 1e-6
    g, r = table["g"].value, table["r"].value
    kept = keep_rows(table, columns=[text, "i"], errors={"g": "e_g", "r": 0.05})
    assert kept.names == [text.strip(), "i"]
    assert_close(kept.matrix[:, 0], formula(g, r), "float64")
    by_g = (formula(g + step, r) - formula(g - step, r)) / (2 * step)
    by_r = (formula(g, r + step) - formula(g, r - step)) / (2 * step)
    expected = np.hypot(by_g * table["e_g"].value, by_r * 0.05)
    assert_close(kept.errors, np.column_stack([expected, 0 * g]), "float32")


def test_shared_columns_and_given_correlations_give_the_covariance_of_random_draws():
    errors, columns = {"g": 0.01, "r": 0.02, "i": 0.03}, ["g-r", "r-i", "log10(g)", "i"]
    kept = keep_rows(stars(), columns=columns, errors=errors, correlations={("i", "g"): -0.6})
    covariance = np.diag([1e-4, 4e-4, 9e-4])
    covariance[0, 2] = covariance[2, 0] = -0.6 * 3e-4
    first = [stars()[name][0] for name in "gri"]
    g, r, i = np.random.default_rng(0).multivariate_normal(first, covariance, 200_000).T
    drawn = np.cov([g - r, r - i, np.log10(g), i])
    scales = np.sqrt(np.outer(np.diag(drawn), np.diag(drawn)))
    assert np.abs((kept.errors[0] - drawn) / scales).max() < 0.01


def test_errors_may_be_of_a_whole_expression_and_are_converted():
    table = stars(g="arcsec", r="mas")
    table["e_g"].unit = "mas"
    kept = keep_rows(table, columns=["g+r", "i-µ"], errors={"g": "e_g", "r": 1, "i-µ": 0.5})
    assert_close(kept.errors[:, 0], np.hypot(table["e_g"].value, 1) / 1000, "float64")
    assert (kept.errors[:, 1] == 0.5).all()
    named = keep_rows(stars(), columns=["g", "r"], errors={"r": "e_r"})
    listed = keep_rows(stars(), columns=["g", "r"], errors=[None, "e_r"])
    assert np.array_equal(named.errors, listed.errors)


@pytest.mark.parametrize(
    ("errors", "words"),
    [
        (["e_g", "e_i"], "g=e_g,r=e_r"),
        (["e_g", "e_r", "e_i"], "g=e_g,r=e_r"),
        ({"g": "e_g", "g-r": 0.1}, "not both"),
        ({"µ": 0.1}, "no column 'µ'"),
        ({"g": 0.1, "G": 0.1}, "twice"),
    ],
)
def test_errors_whose_column_is_in_doubt_are_refused(errors, words):
    with pytest.raises(InputError, match=words):
        keep_rows(stars(), columns=["g-r", "i"], errors=errors)


@pytest.mark.parametrize(
    ("text", "oracle"),
    [
        ("g+r", lambda g, r, i: g + r),
        ("hypot(r,g)/i", lambda g, r, i: np.hypot(r, g) / i),
        ("sqrt(g)*i**2/3", lambda g, r, i: np.sqrt(g) * i**2 / 3),
        ("1/r", lambda g, r, i: 1 / r),
        ("log10(r/g)", lambda g, r, i: np.log10(r / g)),
        ("i*cos(g)", lambda g, r, i: i * np.cos(g)),
        ("atan2(g,r)", lambda g, r, i: np.arctan2(g, r)),
        ("log10(i)", lambda g, r, i: np.log10(i.value) * u.one),
    ],
)
def test_units_are_astropys(text, oracle):
    table = stars(g="deg", r="arcmin", i="km/s")
    kept, expected = (
        keep_rows(table, columns=[text, "µ"]),
        oracle(*(table[n].quantity for n in "gri")),
    )
    assert_close(kept.matrix[:, 0], expected.value, "float64")
    assert u.Unit(kept.column_units[0]) == expected.unit


def test_magnitudes_keep_their_unit_and_doubtful_units_are_refused():
    table = stars(g="mag(AB)", r="mag", i="mas")
    table["µ"].unit = "arcsec"
    columns = ["g-r", "g+5*log10(i)-10", "i*'BP-RP'", "value(i)/1000+µ"]
    assert keep_rows(table, columns=columns).column_units == ("mag", "mag", "", "arcsec")
    table["BP-RP"] *= 30
    refused = {"g+i": "in mag and in mas", "i/1000+µ": "value", "cos(g)": "angle"}
    for text, words in (refused | {"cos('BP-RP')": "radians"}).items():
        with pytest.raises(InputError, match=words):
            keep_rows(table, columns=[text, "r"])


def test_a_column_of_that_name_wins_and_awkward_names_are_quoted():
    table = stars()
    table["g-r"], table["[Fe/H]"] = table["i"], table["r"]
    kept = keep_rows(table, columns=["g-r", "g - r", "'BP-RP'*µ", '2*"[Fe/H]"'])
    expected = [table["i"], table["g"] - table["r"], table["BP-RP"] * table["µ"], 2 * table["r"]]
    assert np.array_equal(kept.matrix.T, expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('__import__("os")', "only numbers"),
        ("open('made', 'w')", "only numbers"),
        ("g.real", "only numbers"),
        ("g[0]", "only numbers"),
        ("(lambda: g)()", "only numbers"),
        ("[g for g in r]", "only numbers"),
        ("f'{g}'", "only numbers"),
        ("g < r", "only numbers"),
        ("g*True", "only numbers"),
        ("log10(x=g)", "only numbers"),
        ("log10(*g)", "only numbers"),
        ("log10(g, r)", "1 argument"),
        ("g^2", r"\*\*"),
        ("g*9**9**9", "power beyond"),
        ("g*(99**99)**99", "too large"),
        ("g*" + "9" * 400, "too large"),
        ("g**1e9", "power beyond"),
        ("g/(1/0)", "undefined"),
        ("1+2", "names no column"),
        ("g # -r", "hide"),
        ("g;r", "syntax"),
        ("g\0", "null"),
        ("", "no column"),
        ("BP-RP+g", "no column 'BP'.*quotes"),
        ("-" * 400 + "g", "deep"),
        ("(" * 240 + "g" + ")" * 240, "nested"),
        pytest.param("g+" * 500_000 + "g", "limit is 500", id="long"),
    ],
)
def test_anything_but_arithmetic_is_refused(text, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=words) as refusal:
        keep_rows(stars(), columns=[text, "i"])
    assert len(str(refusal.value)) < 600 and not list(tmp_path.iterdir())


def test_placeholders_are_taken_before_the_arithmetic():
    table = stars()
    table["g"][:4] = table["r"][:4] = -9999
    table["g"][4], table["r"][5] = table["r"][4], np.inf
    with pytest.raises(InputError, match="column 'g' has 4 rows at -9999"):
        keep_rows(table, columns=["g-r", "1/r"])
    for missing in ([-9999, 0], {"r": -9999}):
        kept = keep_rows(table, columns=["g-r", "1/r"], missing=missing)
        assert kept.left_out[:7].tolist() == [2, 2, 2, 2, 0, 1, 0] and kept.undefined is None


def test_undefined_rows_are_left_out_with_their_cause():
    table = stars()
    table["g"][:3], table["r"][2:5], table["i"][5] = [0, -1, -2], 0, 0
    kept = keep_rows(table, columns=["2*log10(g)", "1/(1/r)", "sqrt(i)"], errors={"i": 0.1})
    assert kept.undefined.counts() == {
        "log10(g) is undefined where the argument is not positive": 3,
        "1/r is undefined where it divides by zero": 2,
    }
    assert kept.rows[0] == 6 and kept.left_out[5] == LeftOut.MISSING_ERROR
    with pytest.raises(InputError, match=r"sqrt\(-µ\) is undefined"):
        keep_rows(table, columns=["sqrt(-µ)", "i"])


@pytest.mark.parametrize("suffix", ["csv", "fits", "parquet", "ecsv"])
def test_a_file_is_read_only_in_the_columns_that_are_needed(suffix, tmp_path):
    stars()["g", "r", "i", "BP-RP", "e_g"].write(path := tmp_path / f"stars.{suffix}")
    asked = ["G-r", "BP-RP", "g"]
    assert read_file(path, Request(asked, expressions=asked)).colnames == ["g", "r", "BP-RP"]


def survey():
    values = blobs()[0] + 20
    table = Table({"i": values[:, 2], "J": np.exp(values[:, 3] / 5)}, units={"J": "kpc"})
    table["r"] = table["i"] + values[:, 1]
    table["g"] = table["r"] + values[:, 0]
    table["J"][0], table["g"][1] = -1, -9999
    return table


def test_a_saved_run_repeats_its_expressions(tmp_path):
    survey().write(path := tmp_path / "stars.fits")
    (config := tmp_path / "quick.toml").write_text(
        "n_trials=3\nn_explore=2\nn_worlds=2\nn_confirm=0\nsecond_look=false\nn_rescore=1"
    )
    columns, folder = ["g-r", "r-i", "g-i", "hypot(log10(J),0)"], tmp_path / "run"
    options = ["--errors", "g=0.01, r=0.02,i=0.01", "--missing=-9999", "--config", config]
    done = run_command("run", path, "--columns", ",".join(columns), *options, "-o", folder)
    assert "1 row was left out, as log10(J) is undefined" in done.output, done.errors
    result = starfold.load(folder)
    assert result.expressions == tuple(columns) and result.worlds.property_propagated
    assert result.members()["left_out"][:3].tolist() == ["undefined", "placeholder", ""]

    found = starfold.predict(result, survey(), X=survey())
    assert np.flatnonzero(found.missing).tolist() == [0, 1] and not found.distance[2:].any()
    assert run_command("predict", folder, path).code == 0
    assert Table.read(folder / "predicted.fits")["group"][2:].tolist() == found.labels[2:].tolist()
    assert starfold.evaluate(result, survey()).n_rows == 148
    few = quick(**vars(result.config) | {"n_null_max": 1, "alpha": 0.5})
    assert starfold.null_test(survey(), result, config=few).n_realisations == (1,)

    other = survey()
    other.rename_column("g", "G_new")
    renamed = [name.replace("g-", "G_new-") for name in columns]
    assert np.array_equal(starfold.predict(result, other, columns=renamed).missing, found.missing)
    other = survey()
    other["J"].unit = "pc"
    with pytest.raises(InputError, match="'J' is in pc"):
        starfold.predict(result, other)
