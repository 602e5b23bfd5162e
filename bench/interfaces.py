"""Seconds and added memory of every call and command, on tables that nothing was tuned to."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table

import starfold_gpu as starfold
from bench.measure import SMALL, measure, warm_up
from bench.record import run_parts
from bench.synthetic import survey, with_many_groups
from bench.tables import load_table
from starfold_gpu.tables.writing import write_table

BUDGET = replace(SMALL, alpha=0.5, n_null_max=1)
READ = ["x0", "x1", "x2", "x3", "x4"]


def awkward(rows: int, columns: int, groups: int) -> np.ndarray:
    """Heavy tails, and one row in fifty a repeat."""
    x = survey(rows, columns, groups, seed=7, tails=3).x
    x[::50] = x[1::50]
    return x


def _calls(x: np.ndarray, groups: int, folder: Path) -> dict:
    """Each call with the most rows that it is timed on. What follows a run gets a made-up one."""
    rows, made = len(x), {}
    small = starfold.recover(x[:100], config=BUDGET)
    result = replace(with_many_groups(small, groups, rows), table=x)
    table = Table(x[:, :12], names=[f"x{i}" for i in range(min(x.shape[1], 12))])
    for suffix in ("fits", "parquet", "csv"):
        write_table(Table(table, meta=small.groups().meta), folder / f"t.{suffix}")
    columns = READ[: x.shape[1]]
    return {
        "fit": (10**5, lambda: starfold.fit(x, starfold.Params())),  # bench.scale goes further
        "generate_null": (10**6, lambda: starfold.generate_null(x, "gaussian_copula", 0)),
        "search": (10**4, lambda: starfold.search(x, config=BUDGET)),
        "recover": (10**5, lambda: made.update(run=starfold.recover(x, config=BUDGET))),
        "Starfold.fit": (10**4, lambda: starfold.Starfold(BUDGET).fit(x)),
        "null_test": (10**4, lambda: starfold.null_test(None, made["run"])),
        "evaluate": (
            10**5,
            lambda: starfold.evaluate(made["run"], x[: max(100, rows // 5)] + 0.01),
        ),
        "predict": (10**6, lambda: starfold.predict(result, x[::-1] + 0.01)),
        "save": (10**6, lambda: starfold.save(result, folder / "run")),
        "load": (10**6, lambda: starfold.load(folder / "run")),
        "members.fits": (10**6, lambda: write_table(result.members(), folder / "members.fits")),
        "report": (10**6, lambda: starfold.write_report(result, folder / "report.html")),
        "read FITS": (10**6, lambda: starfold.read_table(folder / "t.fits", columns)),
        "read Parquet": (10**6, lambda: starfold.read_table(folder / "t.parquet", columns)),
        "read CSV": (10**6, lambda: starfold.read_table(folder / "t.csv", columns)),
    }


def _time_calls(shapes, skipped=()) -> dict:
    """The first shape is run twice, to warm the calls up."""
    warm_up()
    found = {}
    for rows, columns, groups in (shapes[0], *shapes):
        with tempfile.TemporaryDirectory() as folder:
            calls = _calls(awkward(rows, columns, groups), groups, Path(folder))
            runs = {
                n: measure(call)
                for n, (most, call) in calls.items()
                if rows <= most and n not in skipped
            }
        cells = (f"{name} {run.seconds:.3g} s {run.added_mb:.0f} MB" for name, run in runs.items())
        found[f"{rows:,} x {columns}, {groups:,} groups"] = text = ", ".join(cells)
        print(rows, columns, text, flush=True)
    return found


def by_rows():
    return _time_calls([(10**power, 8, max(3, 10**power // 500)) for power in range(2, 7)])


def by_shape():
    shapes = [(100, 2, 1), (5000, 2, 1), (2000, 1000, 10), (20_000, 1000, 10)]
    return _time_calls(shapes, skipped=("search", "Starfold.fit", "null_test", "evaluate"))


def predict_a_million():
    x = load_table("apogee").x
    result, generator = starfold.recover(x, config=BUDGET), np.random.default_rng(0)
    rows = x[generator.integers(len(x), size=10**6)]
    rows += 0.1 * x.std(axis=0) * generator.normal(size=rows.shape)
    return {"seconds": measure(starfold.predict, result, rows).seconds}


def _launch(*arguments, **environment) -> float:
    began = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
    return round(time.perf_counter() - began, 2)


def commands():
    """From launch to exit, on 1,000 x 8, with the small budget."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        Table(awkward(1000, 8, 3), names=list("abcdefgh")).write(table := folder / "t.fits")
        (config := folder / "c.toml").write_text("n_trials=4\nn_explore=2\nn_worlds=2\nalpha=0.5")
        lines = {
            "--help": [],
            "columns": [table],
            "run": [table, "--columns", "a,b,c,d,e,f,g,h", "--config", config, "-o", folder / "r"],
            "calibrate": [folder / "r", "--copies", 1],
            "predict": [folder / "r", table],
            "report": [folder / "r"],
            "doctor": [],
        }
        return {name: _launch("-m", "starfold_gpu", name, *rest) for name, rest in lines.items()}


def starts():
    """From launch to the demo's first fit, and what an empty cache adds to loading every kernel."""
    first_fit = (
        "import os, starfold_gpu.fitting.fits as fits; from starfold_gpu.cli.main import main\n"
        "fits._start_batch = lambda *_: os._exit(0)\nmain(['demo'])"
    )
    everything = "from bench.measure import warm_up; warm_up()"
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (_launch("-c", everything, NUMBA_CACHE_DIR=cache) for _ in range(2))
        return {
            "compiling": cold - warm,
            "first fit": _launch("-c", first_fit, NUMBA_CACHE_DIR=cache),
        }


if __name__ == "__main__":
    run_parts("interfaces", __doc__, by_rows, by_shape, predict_a_million, commands, starts)
