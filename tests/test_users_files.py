"""The commands replace only what they wrote, and never leave two runs mixed in a folder."""

import json
import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table

import starfold_gpu as starfold
from starfold_gpu.cli import products
from starfold_gpu.results.ledger import LEDGER
from tests.helpers import blobs, run_command

MINE = "my own work\n"


@pytest.fixture(scope="module")
def named(result):
    return starfold.recover(
        Table(blobs()[0], names=list("abcd")),
        config=starfold.Config.from_dict(result.provenance["config"] | {"alpha": 0.2}),
    )


@pytest.fixture(autouse=True)
def place(named, tmp_path, monkeypatch):
    """The fits and the figures are not what is tested here, so they are made once or not at all."""

    def recover(table, *, random_state, **_):
        return replace(named, provenance=named.provenance | {"random_state": random_state})

    def render(result, title):
        return f"{result.provenance['input_fingerprint']} {result.provenance['random_state']}"

    monkeypatch.setattr("starfold_gpu.cli.run.recover", recover)
    monkeypatch.setattr("starfold_gpu.report.page.render", render)
    monkeypatch.setattr("starfold_gpu.cli.run._config", lambda _: named.config)
    monkeypatch.chdir(tmp_path)
    Table(blobs()[0], names=list("abcd")).write("stars.csv")
    assert run().code == 0


def run(*more, table="stars.csv", folder="d"):
    return run_command("run", table, "--columns", "a,b,c,d", "-o", folder, *more)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_calibrate_and_a_new_run_leave_the_users_tables(tmp_path):
    mine = [tmp_path / "d" / name for name in ("groups.csv", "members.csv", "predicted.fits")]
    for path in mine:
        path.write_text(MINE)
    done = run_command("calibrate", "d", "--copies", 4, "--json")
    assert json.loads(done.output)["left_alone"] == ["members.csv", "groups.csv"]
    assert "calibration" in Table.read("d/members.fits").meta["REASON"]
    assert run("--overwrite").code == 0
    assert [path.read_text() for path in mine] == [MINE] * 3


@pytest.mark.parametrize("name", ["members.fits", "report.html"])
def test_an_edited_product_is_the_users(name, tmp_path):
    (tmp_path / "d" / name).write_text(MINE)
    before, done = contents(tmp_path / "d"), run("--overwrite", "--seed", 1)
    assert done.code == 2 and name in done.errors and contents(tmp_path / "d") == before
    run_command("report", "d")
    assert (tmp_path / "d" / name).read_text() == MINE


@pytest.mark.parametrize("name", ["groups.csv", "result.json", "arrays.npz"])
def test_resuming_gives_no_right_to_the_users_files(name, tmp_path, monkeypatch):
    monkeypatch.setattr("starfold_gpu.cli.fitting.is_checkpoint", lambda _: True)
    (tmp_path / "e").mkdir()
    (tmp_path / "e" / name).write_text(MINE)
    done = run("--format", "csv", folder="e")
    assert done.code == 2 and contents(tmp_path / "e") == {name: MINE.encode()}


@pytest.mark.parametrize(
    "arguments",
    [
        "run d/members.csv --columns a,b -o d --format csv",
        "run d/members.fits --columns map_x,map_y -o d --format csv",
        "run link.fits --columns map_x,map_y -o d",
        "run d --columns a,b -o d/inner",
        "predict d d/members.csv -o stars.csv",
        "predict d stars.csv -o d/../stars.csv",
        "report d -o d/result.json",
    ],
)
def test_no_input_is_written_over(arguments, tmp_path):
    os.link("stars.csv", "d/members.csv")
    os.symlink("d/members.fits", "link.fits")
    before, done = contents(tmp_path / "d"), run_command(*arguments.split(), "--overwrite")
    assert done.code == 2 and "input" in done.errors and contents(tmp_path / "d") == before


def test_a_new_run_takes_the_old_ones_files_with_it(tmp_path):
    for more in ((), ("-o", "d/more.csv"), ("-o", "outside.csv")):
        assert run_command("predict", "d", "stars.csv", *more).code == 0
    assert run_command("calibrate", "d", "--copies", 4).code == 0
    assert {"predicted.fits", "more.csv"} < set(os.listdir("d"))
    assert run("--overwrite", "--format", "ecsv", "--seed", 1).code == 0
    saved = {"arrays.npz", "manifest.json", "result.json", LEDGER}
    assert set(os.listdir("d")) == saved | set(
        products.product_names("ecsv", tables=products.GROUP_TABLES)
    )
    assert (tmp_path / "outside.csv").exists()


def test_save_removes_the_products_only_of_another_run(named):
    starfold.save(starfold.load("d"), "d", overwrite=True)
    assert "members.fits" in os.listdir("d")
    starfold.save(replace(named, strengths=named.strengths / 2), "d", overwrite=True)
    assert not set(products.product_names()) & set(os.listdir("d"))


@pytest.mark.slow
def test_ctrl_c_at_any_step_leaves_one_run_and_the_same_command_finishes(tmp_path, monkeypatch):
    assert run_command("predict", "d", "stars.csv").code == 0
    real = {name: getattr(os, name) for name in ("replace", "rename", "unlink")}
    for steps in range(100):
        folder, left = (
            shutil.copytree(tmp_path / "d", tmp_path / str(steps)),
            iter(range(steps + 1)),
        )

        def step(name, *arguments, steps=steps, left=left, **options):
            if next(left, None) == steps:
                raise KeyboardInterrupt
            return real[name](*arguments, **options)

        with monkeypatch.context() as patch:
            for name in real:
                patch.setattr(os, name, lambda *own, name=name, **more: step(name, *own, **more))
            code = run("--overwrite", "--seed", 1, folder=folder).code
        seed = starfold.load(folder).provenance["random_state"]
        assert all(Table.read(path).meta["SEED"] == seed for path in folder.glob("[!.]*.fits"))
        assert all(path.read_text().endswith(f" {seed}") for path in folder.glob("report.html"))
        if code == 0:
            break
        assert code == 130 and run("--overwrite", "--seed", 1, folder=folder).code == 0
        assert set(products.product_names("fits", tables=products.GROUP_TABLES)) < set(
            os.listdir(folder)
        )
    assert code == 0 and steps > 10


@pytest.mark.parametrize("command", ["calibrate d --copies 4", "run stars.csv --columns a,b -o d"])
def test_products_with_no_ledger_are_renewed_and_the_old_ones_kept(command, tmp_path):
    (tmp_path / "d" / LEDGER).unlink()
    (tmp_path / "d" / "groups.csv").write_text(MINE)
    before = contents(tmp_path / "d")
    assert run_command("predict", "d", "stars.csv", "-o", "d/new.csv").code == 0
    done = run_command(*command.split(), "--overwrite")
    (aside,) = (tmp_path / "d").glob("earlier-*")
    assert aside.name in done.output and (tmp_path / "d" / "groups.csv").read_text() == MINE
    assert contents(aside) == {
        name: before[name] for name in products.product_names("fits", tables=products.GROUP_TABLES)
    }
    assert np.array_equal(Table.read("d/members.fits")["group"], starfold.load("d").labels)
