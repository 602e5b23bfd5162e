"""What `groups.html` is filled in with."""

from typing import Any

from starfold_gpu import plots
from starfold_gpu.plots.evidence import chose_by_gaps, scored_copies
from starfold_gpu.report.entries import is_divided
from starfold_gpu.report.figures import Figure, still
from starfold_gpu.report.methods import citations, methods
from starfold_gpu.results import summary
from starfold_gpu.results.result import Result
from starfold_gpu.results.words import class_rows

LISTED_CLASSES = 30


def _map_note(result: Result) -> str:
    if result.map is None:
        return ""
    layout = "The map is the layout that the groups were found in."
    if result.hierarchy:
        layout = "The groups come from many layouts, and may overlap in the one that is the map."
    elif (components := result.deployed_params.n_components) != 2:
        layout = f"The groups were found in {components} dimensions, and may overlap on the map."
    return f"{layout} Distances between groups mean little there."


def _evidence(result: Result) -> list[Figure]:
    search, divided = result.search, is_divided(result)
    wanted = (
        (
            result.hierarchy and divided,
            plots.significance,
            "Each line is the best group in a structureless copy. A group's p-value counts the "
            "lines at or above it.",
        ),
        (
            scored_copies(search) and len(search.trials) > 1,
            plots.trials_against_copies,
            "A setting on the diagonal finds as much in a structureless copy as in the table. "
            "Its gap is its height above that line.",
        ),
        (
            chose_by_gaps(search),
            plots.gaps,
            "The search and fresh gaps helped to choose the winner, and so run high. A "
            "confirmed gap had no part in that; its bar is a 95% interval.",
        ),
        (
            result.confirmation and not chose_by_gaps(search) and (divided or not result.hierarchy),
            plots.gaps,
            "The setting's score on new subsets of the table, less that on structureless copies. "
            "The bar is a 95% interval of the mean.",
        ),
        (
            # A consensus's trials give their noise rows to clusters, so all have full coverage.
            len(search.trials) > 1 and not result.hierarchy,
            plots.agreement_against_coverage,
            "At the top right, two fits group the held-out rows alike and leave few of them out.",
        ),
        (
            divided,
            plots.recurrence,
            "A group's best overlap with a cluster of each refit: 1 if it comes back whole. "
            "Under about 0.5 it dissolves or merges. Any bars span 5% to 95% of the refits.",
        ),
        (
            divided and result.map is not None,
            plots.map_by_support,
            "How much of a row's weight stays with its own group in the refits. It is a rate, "
            "not a probability of membership.",
        ),
        (
            not result.null.skipped_reason,
            plots.calibration,
            "Each dot is a copy that went through the same steps. The p-value counts those at"
            " or above the table.",
        ),
        (
            result.holdout,
            plots.holdout,
            "The chosen setting, fitted to rows that the run never saw and set against their "
            "predicted groups.",
        ),
    )
    return [still(result, draw, caption) for shown, draw, caption in wanted if shown]


def describe_groups(result: Result) -> dict[str, Any]:
    return {
        "verdict": summary.verdict_line(result),
        "headline": summary.headline(result),
        "figures": summary.figures(result),
        "notes": summary.notes(result),
        "map_note": _map_note(result),
        "evidence": _evidence(result),
        "classes": class_rows(result.truth, LISTED_CLASSES),
        "methods": methods(result),
        "citations": citations(result),
    }
