"""What `groups.html` is filled in with."""

import itertools
from functools import partial
from typing import Any

from starfold_gpu import plots
from starfold_gpu.plots.points import MOST_POINTS
from starfold_gpu.plots.rows import telling_columns
from starfold_gpu.report.methods import CITATIONS, methods
from starfold_gpu.report.panels import LISTED, Panel, panel
from starfold_gpu.results import summary
from starfold_gpu.results.catalogue import medians_with_bands
from starfold_gpu.results.result import Result
from starfold_gpu.results.words import class_rows

LISTED_COLUMNS = 6


def _map_panels(result: Result) -> list[Panel]:
    if result.map is None:
        return []
    layout = "The layout that the groups were found in."
    if result.hierarchy:
        layout = "One layout. The groups come from many, and may overlap in this one."
        if not result.significant.all():
            layout += " Pale groups, numbered in brackets, are not significant."
    elif (components := result.deployed_params.n_components) != 2:
        layout = f"The groups were found in {components} dimensions, and may overlap in these two."
    sampled = f" {MOST_POINTS:,} rows are drawn." if len(result.labels) > MOST_POINTS else ""
    return [
        panel(
            result,
            plots.map_by_group,
            f"{layout} Grey is noise, and colours repeat. Distances between groups mean "
            f"little.{sampled}",
        ),
        panel(
            result,
            plots.map_by_support,
            "How much of a row's weight stays with its own group in the refits. It is a rate, "
            "not a probability of membership.",
        ),
    ]


def _column_panels(result: Result, columns: list[int]) -> list[Panel]:
    if result.table is None:
        return []
    pairs = (
        zip(columns[::2], columns[1::2], strict=False)
        if len(columns) > 3
        else itertools.combinations(columns, 2)
    )
    names = result.column_names
    return [
        panel(result, partial(plots.groups_in_columns, x=x, y=y), f"{names[y]} against {names[x]}.")
        for x, y in map(sorted, pairs)
    ]


def _evidence_panels(result: Result) -> list[Panel]:
    wanted = (
        (
            result.hierarchy and result.n_groups > 1,
            plots.significance,
            "Each line is the best group in a structureless copy. A group's p-value counts the "
            "lines at or above it.",
        ),
        (
            result.gap_family,
            plots.trials_against_copies,
            "A setting on the diagonal finds as much in a structureless copy as in the table. "
            "Its gap is its height above that line.",
        ),
        (
            True,
            plots.gaps,
            "The search and fresh gaps helped to choose the winner, and so run high. A "
            "confirmed gap had no part in that; its bar is a 95% interval.",
        ),
        (
            True,
            plots.agreement_against_coverage,
            "At the top right, two fits group the held-out rows alike and leave few of them out.",
        ),
        (
            result.n_groups,
            plots.recurrence,
            "A group's best overlap with a cluster of each refit: 1 if it comes back whole. "
            "Under about 0.5 it dissolves or merges. Any bars span 5% to 95% of the refits.",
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
    return [panel(result, draw, caption) for shown, draw, caption in wanted if shown]


def _group_rows(result: Result, columns: list[int]) -> list[list[str]]:
    medians, sizes = medians_with_bands(result)[..., 0], result.group_sizes
    listed = summary.largest_groups(result, LISTED)
    return [
        [
            str(group),
            f"{sizes[group]:,}",
            summary.recurrence(result, group),
            *([test] if result.hierarchy else []),
            *(f"{value:.4g}" for value in medians[group, columns]),
        ]
        for group, test in zip(listed, summary.p_value(result, listed), strict=True)
    ]


def describe_groups(result: Result) -> dict[str, Any]:
    columns = telling_columns(result)[:LISTED_COLUMNS]
    names, units = result.column_names, result.unit_names
    return {
        "verdict": summary.verdict_line(result),
        "headline": summary.headline(result),
        "title": summary.marked(result).capitalize(),
        "figures": summary.figures(result),
        "notes": summary.notes(result),
        "maps": _map_panels(result),
        "in_columns": _column_panels(result, columns),
        "evidence": _evidence_panels(result),
        "columns": [(names[index], units[index]) for index in sorted(columns)],
        "rows": _group_rows(result, sorted(columns)),
        "classes": class_rows(result.truth, LISTED),
        "methods": methods(result),
        "citations": CITATIONS,
    }
