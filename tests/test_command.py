"""`starfold-gpu`, from a file to members."""

import csv
import json
import shutil

import numpy as np
import pytest
from astropy.table import MaskedColumn, Table

import starfold_gpu as starfold
from bench.identity import first_difference
from bench.tables import recovery
from starfold_gpu.engines import diagnosis
from starfold_gpu.errors import InputError
from tests.helpers import blobs, emulated_gpu, run_command, run_python

X, CLASSES = blobs()
IDS = 5_000_000_000_000_000_001 + np.arange(len(X))
CONFIG = """
n_trials = 9
n_explore = 4
n_worlds = 4
n_confirm = 2
second_look = false
alpha = 0.2
[space]
n_components = [2, 4]
"""


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    table = Table(X, names=list("abcd"), units=["mas", None, None, None])
    table["e_a"], table["kind"] = 0.1, np.array(["x", "y", "z"])[CLASSES]
    table["id"] = MaskedColumn(IDS, mask=np.arange(len(X)) == 9)
    table["b"][2], table["c"][4] = np.nan, -9999
    table.write(folder / "stars.fits")
    (folder / "quick.toml").write_text(CONFIG)
    return folder


def run(place, output, *more):
    table = "--columns", "a,b,c,d", "--errors", "e_a,,,", "--id", "id", "--missing=-9999"
    return run_command(
        "run", place / "stars.fits", *table, "--config", place / "quick.toml", "-o", output, *more
    )


@pytest.fixture(scope="module")
def finished(place):
    done = run(place, place / "run", "--truth", "kind", "--json")
    assert done.code == 0, done.errors
    return json.loads(done.output)


@pytest.fixture
def folder(place, finished, tmp_path):
    return shutil.copytree(place / "run", tmp_path / "run")


def test_a_run_leaves_members_groups_and_a_report(finished, folder):
    saved = {"arrays.npz", "manifest.json", "result.json", ".starfold-products.json"}
    assert {p.name for p in folder.iterdir()} == saved | {
        "members.fits",
        "groups.fits",
        "report.html",
    }
    members, groups = (Table.read(folder / f"{name}.fits") for name in ("members", "groups"))
    assert members["id"].tolist() == [None if row == 9 else own for row, own in enumerate(IDS)]
    assert members["left_out"][[2, 4]].tolist() == ["missing value", "placeholder"]
    assert np.flatnonzero(members["group"].mask).tolist() == [2, 4]
    assert recovery(members["group"].filled(-1).data, CLASSES) > 0.95
    assert members.meta["VERDICT"] == groups.meta["VERDICT"] == finished["verdict"]
    assert groups["size"].tolist() == finished["group_sizes"] and groups["a_median"].unit == "mas"
    for group in groups:
        own = (members["group"] == group["group"]).filled(False)
        assert group["d_median"] == pytest.approx(np.median(X[own, 3]), abs=0.3)
    assert starfold.load(folder).worlds.property_propagated and finished["truth"]["recovery"] > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parquet", "ecsv", "csv"])
def test_a_finished_run_is_replaced_only_when_asked(place, folder, kind):
    before = starfold.load(folder)
    refused = run(place, folder, "--format", kind)
    assert refused.code == 2 and "--overwrite" in refused.errors
    done = run(place, folder, "--format", kind, "--truth", "kind", "--overwrite", "--quiet")
    assert (done.code, done.output, done.errors) == (0, "", "")
    assert first_difference(before, starfold.load(folder)) is None
    members = starfold.read_table(folder / f"members.{kind}")
    assert all(
        members[name].tolist() == before.members()[name].tolist() for name in ("id", "group")
    )


@pytest.mark.slow
def test_an_interrupted_run_resumes(place, finished, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("starfold_gpu.api.recover.run_refits", interrupt)
        assert run(place, tmp_path).code == 130
    resumed = json.loads(run(place, tmp_path, "--json").output)
    assert resumed["provenance"]["fits_made"] == 4
    assert resumed["confirmation"] == finished["confirmation"]


@pytest.mark.slow
def test_calibrate_predict_and_report(place, folder):
    assert "p = " in run_command("calibrate", folder, "--copies", 4).output
    result = starfold.load(folder)
    assert result.null.skipped_reason is None and "null_not_run" not in result.flags
    assert "calibration" in Table.read(folder / "members.fits").meta["REASON"]
    assert run_command("calibrate", folder).code == 2
    assert run_command("predict", folder, place / "stars.fits", "--id", "id").code == 0
    predicted = Table.read(folder / "predicted.fits")
    assert np.flatnonzero(predicted["missing"]).tolist() == [2, 4] and predicted["id"][0] == IDS[0]
    assert (predicted["group"][result.kept_rows] == result.labels).mean() > 0.95
    assert run_command("report", folder, "-o", folder / "again.html").code == 0
    assert (folder / "again.html").read_bytes() == (folder / "report.html").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("run absent.fits --columns a,b -o out", "there is no file"),
        ("run stars.fits --columns a,kinds -o out", "nearest names are 'kind'"),
        ("run stars.fits --columns a,kind -o out", "holds text"),
        ("run stars.fits --columns a,c -o out", "--missing=-9999"),
        ("run stars.fits --columns a,b -o stars.fits", "is a file"),
        ("run stars.fits --columns a,b -o out --config stars.fits", "in stars.fits"),
        ("run stars.fits --columns a,b -o out --holdout 2", "holdout"),
        ("run stars.fits -o out", "--columns"),
        ("report .", "lacks result.json"),
        ("report absent", "no saved run"),
        ("run quick.toml --columns a,b -o out", "cannot read quick.toml"),
        ("run stars.fits --columns a,b -o out --config absent.toml", "absent.toml"),
        ("run stars.fits --columns a,b -o out --scaling other", "one of 'auto', 'standard'"),
        ("run stars.fits --columns a,b -o out --seed -1", "random_state"),
        ("run stars.fits --columns a,b -o out --jobs 0", "n_jobs"),
        ("run stars.fits --columns a,b -o out --scheduler no:such:thing", "is no address"),
        ("run stars.fits --columns a,b -o out --no-header", "describes its own columns"),
        ("columns stars.fits --table 3", "no table '3'"),
        pytest.param(
            f"run absent.fits --columns {','.join(f'c{i}' for i in range(5000))} -o out",
            "the limit is 4,096",
            id="5,000 columns",
        ),
    ],
)
def test_an_error_is_one_line_and_leaves_nothing(place, monkeypatch, arguments, words):
    monkeypatch.chdir(place)
    done = run_command(*arguments.split())
    assert done.code == 2 and words in done.errors and done.errors.count("\n") == 1
    assert not (place / "out").exists()


@pytest.mark.parametrize("text", ["n_trials = ", "n_trials = 'x'", "space = 3", "trials = 9"])
def test_a_bad_configuration_is_refused(place, tmp_path, text):
    (tmp_path / "bad.toml").write_text(text)
    done = run(place, tmp_path / "out", "--config", tmp_path / "bad.toml")
    assert done.code == 2 and "bad.toml" in done.errors


@pytest.mark.parametrize("kind", [ValueError, TypeError])
@pytest.mark.parametrize(
    "target", ["cli.columns.describe_columns", "tables.readers.delimited.find_header"]
)
def test_a_bug_is_not_blamed_on_the_input(tmp_path, monkeypatch, kind, target):
    def fail(*_):
        raise kind("shapes differ")

    monkeypatch.setattr(f"starfold_gpu.{target}", fail)
    (path := tmp_path / "t.csv").write_text("a,b\n1,2\n")
    done = run_command("columns", path)
    assert done.code == 1 and done.errors.count("\n") == 1
    assert "internal error" in done.errors and "--traceback" in done.errors
    assert ", in fail" in run_command("columns", path, "--traceback").errors


def test_the_demo_fits_the_pixels_and_knows_the_digits(monkeypatch):
    def recover(table, *, truth, **_):
        raise InputError(f"{len(table)} {len(table.dtype.names)} {table[truth][:11].tolist()}")

    monkeypatch.setattr("starfold_gpu.cli.run.recover", recover)
    assert f"1797 65 {[*range(10), 0]}" in run_command("demo").errors


def test_columns_points_out_errors_and_gaps(place):
    listed = json.loads(run_command("columns", place / "stars.fits", "--json").output)["columns"]
    assert {"mas", "e_a"} <= set(listed[0].values()) and listed[1]["gaps"] == 1


def test_a_formula_stays_text_in_a_csv(place, tmp_path):
    table = Table(X, names=["=1+1", "b", "c", "d"])
    table["@name"] = [f"=cmd|{row}" for row in range(len(X))]
    table.write(tmp_path / "t.ecsv")
    options = (
        "--columns",
        "=1+1,b,c,d",
        "--id",
        "@name",
        "--format",
        "csv",
        "--config",
        place / "quick.toml",
    )
    assert run_command("run", tmp_path / "t.ecsv", *options, "-o", tmp_path).code == 0
    members, groups = (
        list(csv.reader((tmp_path / f"{n}.csv").read_text().splitlines()))
        for n in ("members", "groups")
    )
    assert (members[0][0], members[1][0]) == ("'@name", "'=cmd|0") and "'=1+1_median" in groups[0]


def test_help_imports_nothing_heavy():
    finished = run_python(
        "import sys; from starfold_gpu.cli.main import make_parser\n"
        "print(make_parser().format_help(), {'numpy', 'numba', 'cupy'} & set(sys.modules))"
    )
    assert "examples:" in finished.stdout and finished.stdout.endswith("set()\n")
    assert run_command("--version").output == starfold.__version__ + "\n"


def test_the_doctor_names_each_engine(monkeypatch):
    with emulated_gpu():
        assert "cupy  working: a small fit gave the CPU's bits" in run_command("doctor").output
    monkeypatch.setattr(diagnosis, "find_driver", lambda: diagnosis.Driver(11, 0))
    done = run_command("doctor")
    assert done.code == 1 and done.output.startswith("cpu   working")
    assert done.output.count("not working: the driver is too old") == 2
    with pytest.raises(ImportError, match="too old"):
        starfold.compare_backends(X, starfold.Params())
