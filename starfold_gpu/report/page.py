"""Fills in `page.html`. Figures are embedded as PNG, so their size does not grow with the rows."""

import base64
import io
import itertools
import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from starfold_gpu import plots
from starfold_gpu.atomic import replacing
from starfold_gpu.plots.rows import MOST_POINTS, telling_columns
from starfold_gpu.report.methods import CITATIONS, methods
from starfold_gpu.results import summary
from starfold_gpu.results.catalogue import medians_with_bands
from starfold_gpu.results.result import Result

LISTED_GROUPS, LISTED_CLASSES, LISTED_COLUMNS = 30, 30, 6
PANEL_INCHES, DOTS_PER_INCH = (5.0, 4.0), 150


class Panel(NamedTuple):
    image: str
    caption: str


def _panel(result: Result, draw: Callable[..., Any], caption: str) -> Panel:
    from matplotlib.figure import Figure

    figure, image = Figure(PANEL_INCHES, layout="constrained"), io.BytesIO()
    draw(result, figure.subplots())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page has the name as text too
        figure.savefig(image, format="png", dpi=DOTS_PER_INCH)
    return Panel(base64.b64encode(image.getvalue()).decode(), caption)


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
        _panel(
            result,
            plots.map_by_group,
            f"{layout} Grey is noise, and colours repeat. Distances between groups mean "
            f"little.{sampled}",
        ),
        _panel(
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
        _panel(
            result, partial(plots.groups_in_columns, x=x, y=y), f"{names[y]} against {names[x]}."
        )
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
    return [_panel(result, draw, caption) for shown, draw, caption in wanted if shown]


def _group_rows(result: Result, columns: list[int]) -> list[list[str]]:
    medians, sizes = medians_with_bands(result)[..., 0], result.group_sizes
    listed = summary.largest_groups(result, LISTED_GROUPS)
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


def render(result: Result, title: str) -> str:
    import jinja2

    columns = telling_columns(result)[:LISTED_COLUMNS]
    names, units = result.column_names, result.unit_names
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return pages.get_template("page.html").render(
        title=title,
        result=result,
        headline=summary.headline(result),
        groups_title=summary.marked(result).capitalize(),
        figures=summary.figures(result),
        notes=summary.notes(result),
        maps=_map_panels(result),
        in_columns=_column_panels(result, columns),
        evidence=_evidence_panels(result),
        columns=[(names[index], units[index]) for index in sorted(columns)],
        groups=_group_rows(result, sorted(columns)),
        classes=summary.class_rows(result.truth, LISTED_CLASSES) if result.truth else [],
        methods=methods(result),
        citations=CITATIONS,
    )


def write_report(
    result: Result,
    path: str | os.PathLike[str],
    *,
    title: str = "Starfold run",
    overwrite: bool = False,
) -> Path:
    """Write a result's report as one HTML file, with its figures inside.

    Parameters
    ----------
    result : Result
        What `recover` or `load` gave.
    path : str or path-like
        The file. Its folder is made if need be.
    title : str, default "Starfold run"
        The page's heading.
    overwrite : bool, default False
        Replace a file that is there. Otherwise that raises `FileExistsError`.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> page = starfold.write_report(result, "report.html", title="Three blobs")
    >>> "Three blobs" in page.read_text("utf-8")
    True
    """
    file = Path(path).expanduser()
    if file.exists() and not overwrite:
        raise FileExistsError(
            f"{file} exists. Replace it with overwrite=True (--overwrite in the command)."
        )
    page = render(result, title)
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as staging:
        staging.write_text(page, "utf-8")
    return file
