"""Clumps as users meet them: the call, a default run, saving, the words and the command."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.errors import InputError
from starfold_gpu.method.clumps import chance
from starfold_gpu.method.execution import budget
from tests.helpers import ROOT, quick, run_command, shared

ROWS, MEMBERS, GAPS = 400, 40, [50, 51]
NAMES = ["ra", "<b>=plx\x1b", "pm"]
CENTRE = [359.99, 0.5, 0.5]
OPTIONS = {
    "columns": NAMES,
    "errors": [None, "e_plx", 0.005],
    "periodic": {"ra": 360},
    "ids": "clump",
    "truth": "kind",
    "background": "field",
}
pytestmark = pytest.mark.filterwarnings("ignore:It is strongly recommended that column names")
DEFAULT = quick(second_look=True, alpha=0.2, n_null_max=4)


def field():
    """A cluster that lies across the seam of an angle, and two stars that lack a value."""
    x = np.random.default_rng(0).normal(size=(ROWS, 3))
    x[:MEMBERS] = [-0.01, 0.5, 0.5] + 0.02 * x[:MEMBERS]
    x[MEMBERS:, 0] += 0.5
    x[:, 0] %= 360
    x[GAPS, 2] = np.nan
    stars = Table(x, names=NAMES, units=["deg", "mas", "mas/yr"])
    stars["e_plx"], stars["clump"] = 0.005, 1000 + np.arange(ROWS)
    stars["kind"] = np.where(np.arange(ROWS) < MEMBERS, "cluster", "field")
    return stars


@pytest.fixture(scope="module")
def found():
    return starfold.find_clumps(field(), **OPTIONS)


@pytest.fixture(scope="module")
def whole_run():
    return starfold.recover(field(), config=DEFAULT, **OPTIONS)


def test_members_follow_the_input_rows(found):
    members = found.members()
    names = ["input_clump", "row", "clump", "clump_probability", "likeliest_clump", "left_out"]
    assert members.colnames == names
    assert members["input_clump"][members["clump"].filled(-1) == 0].tolist() == [*range(1000, 1040)]
    assert np.flatnonzero(members["clump_probability"].mask).tolist() == GAPS
    assert members["clump_probability"][:MEMBERS].min() > 0.9
    assert found.truth.f1.tolist() == [1, 1]


def test_the_catalogue_is_in_the_columns_own_units_and_turn(found):
    (clump,), stars = found.catalogue(), field()[:MEMBERS]
    assert (clump["size"], clump["p_value"]) == (MEMBERS, 0.01)
    assert found.table[:MEMBERS, 0].mean() < 0  # as it was searched
    assert clump["ra_centre"] == pytest.approx(((stars["ra"] + 180) % 360).mean() + 180, abs=1e-3)
    assert clump["pm_spread"] == pytest.approx(np.sqrt(stars["pm"].var() - 0.005**2), rel=0.02)
    assert found.catalogue()["pm_centre_error"].unit == "mas/yr"


def test_rows_of_one_unit_share_their_clump(found):
    stars = field()[np.r_[:ROWS, :10]]
    twice = starfold.find_clumps(stars, **OPTIONS, units="clump")
    assert twice.size.tolist() == [MEMBERS + 10]
    assert np.array_equal(twice.probability[-10:], twice.probability[:10])
    np.testing.assert_allclose(
        twice.contrast, twice.size / np.maximum(twice.expected_field, 0.0125)
    )
    np.testing.assert_allclose(twice.centre_error, found.centre_error, rtol=0.01)


def test_a_smooth_field_has_none(tmp_path):
    none = starfold.find_clumps(np.random.default_rng(1).normal(size=(300, 3)))
    assert (none.n_clumps, len(none.catalogue()), none.labels.max()) == (0, 0, -1)
    assert starfold.summary(none).startswith("No significant clump.")
    assert first_difference(none, starfold.load(starfold.save(none, tmp_path))) is None
    page = starfold.write_report(none, tmp_path / "page.html").read_text()
    assert "<h1>No significant clump</h1>" in page
    dots = starfold.plots.clumps_in_columns(none, Figure().subplots()).collections
    assert [len(own.get_offsets()) for own in dots] == [300, 0]


def test_too_many_columns_are_refused_alone_and_skipped_in_a_run(tmp_path):
    wide = np.random.default_rng(0).normal(size=(60, budget.CLUMP_COLUMNS + 1))
    with pytest.raises(InputError, match="the table has 13"):
        starfold.find_clumps(wide, checkpoint=tmp_path)
    assert starfold.find_clumps(wide[:, :3], checkpoint=tmp_path).skipped is None
    skipped = starfold.recover(wide, config=DEFAULT)
    page = starfold.write_report(skipped, tmp_path / "page.html").read_text()
    for text in (starfold.summary(skipped), skipped._repr_html_(), page):
        assert skipped.clumps.skipped in " ".join(text.split())


def test_a_table_beyond_the_memory_is_refused_before_the_search(monkeypatch):
    monkeypatch.setattr("starfold_gpu.engines.cpu.CpuEngine.free_bytes", lambda _: 10**5)
    with pytest.raises(MemoryError, match="about 101 rows would fit"):
        starfold.find_clumps(field(), **OPTIONS)


def test_a_checkpoint_resumes_and_knows_its_errors(found, tmp_path, monkeypatch):
    starfold.find_clumps(field(), **OPTIONS, checkpoint=tmp_path)
    monkeypatch.setattr(chance.CopySearch, "run", None)
    resumed = starfold.find_clumps(field(), **OPTIONS, checkpoint=tmp_path)
    assert first_difference(found, resumed) is None
    with pytest.raises(InputError, match="another table of errors"):
        starfold.find_clumps(field(), **OPTIONS, correlations={(1, 2): 0.5}, checkpoint=tmp_path)
    with pytest.raises(InputError, match="another call"):
        starfold.recover(field(), **OPTIONS, checkpoint=tmp_path)


@pytest.mark.slow
def test_dask_gives_the_same_bits(found):
    from distributed import Client

    local = {"processes": False, "n_workers": 1, "protocol": "inproc://", "dashboard_address": None}
    with Client(**local, set_as_default=False) as client:
        remote = starfold.find_clumps(field(), **OPTIONS, client=client)
    assert remote.provenance["dask"]["workers"] == 1 and first_difference(found, remote) is None


def test_a_default_run_holds_the_same_and_keeps_it(found, whole_run, tmp_path):
    loaded = starfold.load(starfold.save(whole_run, tmp_path / "run"))
    alone = starfold.load(starfold.save(whole_run.clumps, tmp_path / "clumps"))
    for own in (whole_run.clumps, loaded.clumps, alone, whole_run.at_level(1).clumps):
        assert first_difference(found, own) is None
    assert whole_run.members()["clump"].tolist() == found.members()["clump"].tolist()
    assert json.loads((tmp_path / "run/result.json").read_text())["format"] == "starfold-result-2"


def test_the_published_method_makes_no_search(result):
    assert result.clumps is None and "clumps" not in result.provenance["stage_seconds"]
    assert "clump" not in result.members().colnames
    assert starfold.summary(result).startswith("Verdict: ")
    with pytest.raises(InputError, match="find_clumps"):
        starfold.plots.clumps_in_columns(result)


@pytest.mark.parametrize("verdict", ["unsupported", "weak", "supported"])
def test_the_words_lead_with_what_is_significant(whole_run, verdict):
    run = replace(whole_run, verdict=verdict)
    for text in (starfold.summary(run), run._repr_html_()):
        clumps, groups = text.index("1 significant clump"), text.index("Verdict on the groups")
        assert (clumps < groups) == (verdict != "supported")
    assert "\x1b" not in starfold.summary(run) and "<b>=" not in run._repr_html_()


def test_kept_clumps_open_whole_and_are_saved_again_as_they_were(tmp_path):
    """tests/saved holds the clumps of `field()` as first saved. Never write it again."""
    kept = ROOT / "tests" / "saved" / "starfold-gpu-clumps-1"
    loaded = starfold.load(kept)
    assert loaded.members()["input_clump"][:MEMBERS][loaded.labels[:MEMBERS] == 0].size == MEMBERS
    assert loaded.centre[0] == pytest.approx(CENTRE, abs=0.01)
    assert loaded.truth.background == "field"
    saved = starfold.save(loaded, tmp_path)
    assert (saved / "result.json").read_text() == (kept / "result.json").read_text()
    with np.load(kept / "arrays.npz") as old, np.load(saved / "arrays.npz") as new:
        assert {n: old[n].tobytes() for n in old} == {n: new[n].tobytes() for n in new}


def test_calls_that_need_groups_say_so(found):
    for call in (starfold.predict, starfold.evaluate):
        with pytest.raises(TypeError, match="must be a Result, not ClumpResult"):
            call(found, field())


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clumps")
    field().write(folder / "stars.parquet")
    (folder / "quick.toml").write_text("n_trials = 3\nn_explore = 2\nn_worlds = 2\nn_confirm = 0")
    return folder


def command(name, place, output, *more):
    table = "--columns", ",".join(NAMES), "--errors", ",e_plx,5e-3", "--periodic", "ra"
    known = "--id", "clump", "--truth", "kind", "--background", "field"
    return run_command(name, place / "stars.parquet", *table, *known, "-o", output, *more)


@pytest.fixture(scope="module")
def printed(place):
    done = command("clumps", place, place / "out", "--json")
    assert done.code == 0, done.errors
    return json.loads(done.output)


@pytest.fixture
def folder(place, printed, tmp_path):
    return shutil.copytree(place / "out", tmp_path / "out")


def test_the_command_gives_what_the_call_gives(found, printed, folder):
    assert printed["files"] == ["members.fits", "clumps.fits", "report.html"]
    assert printed["clumps"]["centre"] == found.centre.tolist()
    assert printed["clumps"]["truth"]["f1"] == [1, 1]
    assert np.array_equal(starfold.load(folder).probability, found.probability)
    assert Table.read(folder / "clumps.fits")["ra_centre"].tolist() == [found.centre[0, 0]]
    members = Table.read(folder / "members.fits")
    assert members.meta["VERDICT"] == "1 significant clump"
    assert members["clump"].tolist() == found.members()["clump"].tolist()


def test_other_commands_use_the_folder_or_say_why_not(place, folder):
    (folder / "report.html").unlink()
    assert run_command("report", folder).code == 0
    assert "<h1>1 significant clump</h1>" in (folder / "report.html").read_text()
    for refused in (["calibrate", folder], ["predict", folder, place / "stars.parquet"]):
        done = run_command(*refused)
        assert done.code == 2 and "holds a search for clumps" in done.errors


def test_only_a_runs_own_files_are_replaced(place, folder):
    assert "--overwrite" in command("clumps", place, folder).errors
    (folder / "clumps.csv").write_text("mine")
    assert "clumps.csv" in command("clumps", place, folder, "--overwrite", "--format", "csv").errors
    done = command("run", place, folder, "--overwrite", "--json", "--config", place / "quick.toml")
    told = json.loads(done.output)
    assert told["files"] == ["members.fits", "groups.fits", "clumps.fits", "report.html"]
    assert told["clumps"]["size"] == [MEMBERS]
    assert command("clumps", place, folder, "--overwrite").code == 0
    assert "groups.fits" not in os.listdir(folder) and (folder / "clumps.csv").read_text() == "mine"


@pytest.mark.parametrize("kind", ["fits", "parquet", "ecsv", "csv"])
def test_a_table_of_no_clumps_is_written_in_each_format(place, tmp_path, kind):
    field()[MEMBERS:].write(smooth := tmp_path / "smooth.parquet")
    table = "--columns", ",".join(NAMES[1:]), "--format", kind
    done = run_command("clumps", smooth, *table, "-o", tmp_path / "out")
    assert done.output.startswith("No significant clump."), done.errors
    clumps = Table.read(tmp_path / "out" / f"clumps.{kind}")
    assert len(clumps) == 0 and "pm_centre" in clumps.colnames


@pytest.mark.slow
@pytest.mark.parametrize("faintest", [16, 17])
def test_the_field_beside_a_dominant_cluster_is_no_clump(faintest):
    stars = starfold.read_table(shared("data", "fields", "ngc2447.parquet"))
    bright = stars[stars["Gmag"] < faintest]
    found = starfold.find_clumps(bright, columns=["Plx", "pmRA", "pmDE"])
    members = np.asarray(bright["label"])[found.kept_rows] == 0
    assert (found.labels[members] == 0).mean() > 0.95
    assert (found.labels[~members] == -1).mean() > 0.9
