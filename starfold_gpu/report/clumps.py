"""What `clumps.html` is filled in with."""

from typing import Any

from starfold_gpu.report.groups import LISTED_CLASSES
from starfold_gpu.report.methods import clump_methods
from starfold_gpu.results.clumps import summary
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.words import class_rows


def describe_clumps(found: ClumpResult) -> dict[str, Any]:
    return {
        "count": found.n_clumps,
        "outcome": summary.outcome(found).capitalize(),
        "finding": summary.finding(found),
        "first": summary.first_clump_rows(found) if found.n_clumps else [],
        "classes": class_rows(found.truth, LISTED_CLASSES),
        "notes": summary.notes(found),
        "methods": clump_methods(found),
    }
