"""What `clumps.html` is filled in with."""

from functools import partial
from typing import Any

from starfold_gpu import plots
from starfold_gpu.plots.clumps import telling_pairs
from starfold_gpu.report.methods import clump_methods
from starfold_gpu.report.panels import LISTED, panel
from starfold_gpu.results.clumps import summary
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.words import class_rows

MOST_PANELS = 4


def describe_clumps(found: ClumpResult) -> dict[str, Any]:
    names, pairs = found.column_names, telling_pairs(found)[:MOST_PANELS] if found.n_clumps else []
    columns = sorted({index for pair in pairs[:2] for index in pair})
    heading, *rows = summary.clump_rows(found, LISTED)
    return {
        "count": found.n_clumps,
        "outcome": summary.outcome(found).capitalize(),
        "finding": summary.finding(found),
        "panels": [
            panel(
                found, partial(plots.clumps_in_columns, x=x, y=y), f"{names[y]} against {names[x]}."
            )
            for x, y in pairs
        ],
        "rows": [
            [*heading, *(names[index] for index in columns)],
            *(
                [*row, *(f"{value:.5g}" for value in centre[columns])]
                for row, centre in zip(rows, found.centre, strict=False)
            ),
        ],
        "first": summary.first_clump_rows(found) if found.n_clumps else [],
        "classes": class_rows(found.truth, LISTED),
        "notes": summary.notes(found),
        "methods": clump_methods(found),
    }
