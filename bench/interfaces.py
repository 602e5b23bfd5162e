"""Seconds and added memory of every call and command, on tables that nothing was tuned to."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import starfold_gpu as starfold
from bench.interface_calls import BUDGET, Shape, Subject, awkward, catalogue
from bench.measure import measure, warm_up
from bench.record import markdown_table, record_text, run_parts
from bench.tables import load_table

FIGURES = {"Seconds": "seconds", "CPU seconds": "cpu_seconds", "Added MB": "added_mb"}
TINY = Shape(60, 3, 2)


def time_calls(shape: Shape) -> dict[str, dict[str, float]]:
    """By call, each of the `FIGURES`."""
    with tempfile.TemporaryDirectory() as folder:
        calls = Subject(shape, Path(folder)).calls()
        runs = ((name, measure(call)) for name, call in calls.items())
        return {name: {key: getattr(run, key) for key in FIGURES.values()} for name, run in runs}


def sections(found: dict[str, dict]) -> dict[str, str]:
    """For each figure, calls down and shapes across."""

    def table(figure: str) -> str:
        rows = defaultdict(dict)
        for shape, calls in found.items():
            for name, run in calls.items():
                rows[name][shape] = round(run[figure]) if figure == "added_mb" else run[figure]
        return markdown_table({"Call": name} | cells for name, cells in rows.items())

    return {
        f"{title}, by rows x columns in so many groups": table(figure)
        for title, figure in FIGURES.items()
    }


def _time_shapes(part: str, shapes: Iterable[Shape]) -> dict:
    warm_up()
    time_calls(Shape(200, 6, 2))  # loads what the calls import and compile
    found = {}
    for shape in shapes:
        found[str(shape)] = time_calls(shape)
        record_text(f"interfaces-{part}", sections(found))
    return found


def by_rows():
    sizes = (7 * 10**power for power in range(2, 6))
    return _time_shapes("by_rows", [Shape(rows, 6, max(4, rows // 700)) for rows in sizes])


def by_shape():
    narrow, many_groups, wide = Shape(25_000, 2, 2), Shape(12_000, 4, 600), Shape(1500, 600, 8)
    return _time_shapes("by_shape", [TINY, narrow, many_groups, wide])


def predict_a_million():
    x = load_table("apogee").x
    result, generator = starfold.recover(x, config=BUDGET), np.random.default_rng(0)
    rows = x[generator.integers(len(x), size=10**6)]
    rows += 0.1 * x.std(axis=0) * generator.normal(size=rows.shape)
    return {"seconds": measure(starfold.predict, result, rows).seconds}


def _launch(*arguments, **environment) -> dict[str, float]:
    def clocks() -> np.ndarray:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), usage.ru_utime + usage.ru_stime])

    began, command = clocks(), [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)
    return dict(zip(("Seconds", "CPU seconds"), (clocks() - began).tolist(), strict=True))


def commands():
    """From launch to exit, on 700 x 6. An untimed run first fills the cache of kernels."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        catalogue(awkward(Shape(700, 6, 4))).write(table := folder / "t.fits")
        fitted = [table, "--columns", "x0,x1,x2,x3,x4,x5", "--carry", "field,age"]
        (config := folder / "c.toml").write_text("alpha = 0.5")  # so that one copy can calibrate
        _launch("-m", "starfold_gpu", "run", *fitted, "--config", config, "-o", folder / "first")
        lines = {
            "--help": [],
            "columns": [table],
            "clumps": [*fitted, "-o", folder / "clumps"],
            "run": [*fitted, "-o", folder / "run"],
            "calibrate": [folder / "first", "--copies", 1],
            "predict": [folder / "run", table],
            "report": [folder / "run"],
            "doctor": [],
        }
        found = {name: _launch("-m", "starfold_gpu", name, *rest) for name, rest in lines.items()}
    table = markdown_table({"Command": name} | times for name, times in found.items())
    record_text("interfaces-commands", {"From launch to exit, on 700 x 6": table})
    return found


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
            "compiling": cold["Seconds"] - warm["Seconds"],
            "first fit": _launch("-c", first_fit, NUMBA_CACHE_DIR=cache)["Seconds"],
        }


if __name__ == "__main__":
    run_parts("interfaces", __doc__, by_rows, by_shape, predict_a_million, commands, starts)
