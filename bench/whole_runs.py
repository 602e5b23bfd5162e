"""Whole default runs beside another version of this package, in CPU seconds on one thread."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from bench.measure import ONE_THREAD
from bench.record import RESULTS, markdown_table, record, record_text
from bench.tables import TIMED, load_table

OUR_CHECKOUT = Path(__file__).resolve().parents[1]


def _options(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.whole_runs", description=__doc__)
    add = parser.add_argument
    add("other", help="a checkout's folder, or a git revision, whose kernels must then compile")
    add("tables", nargs="*", default=TIMED, help=f"{', '.join(TIMED)} by default; sdss is whole")
    add("--output", type=Path, default=RESULTS)
    return parser.parse_args(argv)


def checkout_of(other: str, scratch: Path) -> Path:
    if Path(other).is_dir():
        return Path(other).resolve()
    archive = scratch / "other.tar"
    subprocess.run(["git", "archive", "-o", archive, other], cwd=OUR_CHECKOUT, check=True)
    subprocess.run(["tar", "-xf", archive], cwd=scratch, check=True)
    return scratch.resolve()


def time_run(checkout: Path, table: Path, **budget: int) -> dict:
    """In a fresh process. With -P, nothing beside the script can be imported by mistake."""
    command = [sys.executable, "-P", OUR_CHECKOUT / "bench/one_run.py", table, json.dumps(budget)]
    environment = os.environ | ONE_THREAD | {"PYTHONPATH": str(checkout)}
    run = json.loads(subprocess.check_output(command, env=environment))
    if Path(package := run.pop("package")).parents[1] != checkout:
        raise SystemExit(f"{checkout} holds no starfold_gpu: Python took {package}")
    return run


def _totals(table: str, ours: dict, other: dict) -> dict:
    return {
        "Table": table,
        "Ours": ours["cpu_seconds"],
        "The other": other["cpu_seconds"],
        "Ratio": ours["cpu_seconds"] / other["cpu_seconds"],
        "Our fits": ours["total_fits"],
        "Its fits": other["total_fits"],
    }


def sections(found: dict[str, dict], other: str) -> dict[str, str]:
    def by_stage(figure: str, digits: str) -> str:
        return markdown_table(
            {"Table": name} | {stage: format(x, digits) for stage, x in own["ours"][figure].items()}
            for name, own in found.items()
        )

    totals = [_totals(name, **runs) for name, runs in found.items()]
    mean = {"Table": "geometric mean", "Ratio": geometric_mean(row["Ratio"] for row in totals)}
    return {
        f"CPU seconds, beside {other}": markdown_table([*totals, mean]),
        "Our seconds by stage, on the clock, with any compiling": by_stage("stage_seconds", ".1f"),
        "Our fits by stage": by_stage("stage_fits", "d"),
    }


def main(argv: list[str] | None = None) -> None:
    options, found = _options(argv), {}
    tables = {name: load_table(name) for name in options.tables}
    with tempfile.TemporaryDirectory() as scratch:
        checkouts = {"other": checkout_of(options.other, Path(scratch)), "ours": OUR_CHECKOUT}
        for name, table in tables.items():
            np.save(path := Path(scratch) / "table.npy", table.x)
            found[name] = {who: time_run(own, path) for who, own in checkouts.items()}
            record("whole_runs", {"other": options.other, "tables": found}, options.output)
            text = record_text("whole_runs", sections(found, options.other), options.output)
    print(text)


if __name__ == "__main__":
    main()
