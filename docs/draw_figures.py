"""Draw the manual's pictures from today's output: `python docs/draw_figures.py`."""

import contextlib
import re
import runpy
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import starfold_gpu as starfold
from starfold_gpu import plots

DOCS = Path(__file__).resolve().parent
IMAGES = DOCS / "images"


def follow(tutorial: str) -> dict[str, Any]:
    """Run its Python, keep the pictures that it saves, and return its variables."""
    blocks = re.findall(r"(?ms)^```python\n(.*?)^```", (DOCS / tutorial).read_text())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("tutorial.py").write_text("\n".join(blocks))
        variables = runpy.run_path("tutorial.py")
        for picture in Path().glob("*.png"):
            shutil.copy(picture, IMAGES)
    return variables


def draw_overview(result: starfold.Result, found: starfold.ClumpResult) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    groups, evidence, cluster = figure.subplots(1, 3)
    plots.groups_in_columns(result, groups, "fe_h", "mg_fe")
    plots.significance(result, evidence)
    plots.clumps_in_columns(found, cluster, "bp_rp", "phot_g_mean_mag")
    groups.set_title("Two discs and a halo", loc="left", fontsize="medium")
    cluster.set_title("A cluster, found by its astrometry", loc="left", fontsize="medium")
    figure.savefig(IMAGES / "overview.png")


def draw_copy(result: starfold.Result) -> None:
    tables = {
        "The table": result.table,
        "A copy": starfold.generate_null(result.table, "unimodal_copula", 0),
    }
    figure = Figure(figsize=(7.6, 3.2), layout="constrained")
    axes = figure.subplots(1, 2, sharex=True, sharey=True)
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        ax.scatter(*np.transpose(table)[:2], s=4, color="dimgrey", linewidths=0)
        ax.set(title=title, xlabel="[Fe/H]", ylabel="[Mg/Fe]")
        ax.label_outer()
    figure.savefig(IMAGES / "copy.png")


if __name__ == "__main__":
    found = follow("tutorial-cluster.md")["found"]
    result = follow("tutorial-populations.md")["result"]
    draw_overview(result, found)
    draw_copy(result)
