"""What the summaries of groups and of clumps share: their layout, the rows and known classes."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from starfold_gpu.method.validation.truth import LabelComparison
from starfold_gpu.results.source import Source

LISTED = 15  # groups, clumps or classes
EXPLAINED = 5  # groups or clumps whose carried columns get a note
WIDTH = 96

Rows = list[Sequence[str]]  # of a table, with the heading first


class Figure(NamedTuple):
    name: str
    value: str
    reading: str


def ranged(value: float, interval: tuple[float, float]) -> str:
    return f"{value:.2f} ({interval[0]:.2f} to {interval[1]:.2f})"


def printable(text: str) -> str:
    """A name from a file cannot send codes to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def wrapped(text: str, indent: int = 2) -> str:
    return textwrap.fill(printable(text), WIDTH, subsequent_indent=" " * indent)


def aligned(rows: Iterable[Sequence[str]], gap: int = 3) -> list[str]:
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, own)) for own in zip(*cells, strict=True)]
    return [(" " * gap).join(map(str.ljust, row, widths)).rstrip() for row in cells]


def figure_lines(figures: Iterable[Figure]) -> list[str]:
    return [wrapped(f"{name:<15}{value:<23}{reading}", 38) for name, value, reading in figures]


def html_table(rows: Iterable[Sequence[str]], *, headed: bool = True) -> str:
    cell, lines = '<{0} style="text-align:left">{1}</{0}>'.format, list[str]()
    for row in rows:
        tag = "th" if headed and not lines else "td"
        lines.append(f"<tr>{''.join(cell(tag, html.escape(own)) for own in row)}</tr>")
    return f"<table>{''.join(lines)}</table>" if lines else ""


def html_list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(f'<li>{html.escape(item)}</li>' for item in items)}</ul>"


def row_notes(result: Source) -> list[str]:
    provenance, notes = result.provenance, []
    undefined = result.undefined.counts() if result.undefined else {}
    if dropped := provenance["n_input_rows"] - provenance["n_kept_rows"] - sum(undefined.values()):
        notes.append(f"{dropped:,} incomplete rows were left out.")
    for cause, count in undefined.items():
        notes.append(f"{count:,} {'row was' if count == 1 else 'rows were'} left out, as {cause}.")
    if texts := [own.name for own in result.carried_columns if own.is_text]:
        notes.append(f"Carried as text, and so not compared: {', '.join(texts)}.")
    if held := provenance.get("n_held_out_rows"):
        notes.append(f"{held:,} rows were held out for a test.")
    if result.n_repeats:
        notes.append(f"{result.n_repeats:,} rows repeat another, and count as one unit with it.")
    if (units := len(result.units.rows)) < len(result.kept_rows) - (result.n_repeats or 0):
        notes.append(f"The rows make {units:,} units, and one row stood for each.")
    return notes


def truth_figures(truth: LabelComparison | None) -> list[Figure]:
    if truth is None:
        return []
    baseline = f"against {truth.majority_accuracy:.2f} from naming the commonest class"
    return [
        Figure(
            "Recovery",
            f"{truth.recovery:.2f}",
            f"the adjusted Rand index with the known classes, {truth.ari:.2f}, times coverage",
        ),
        Figure("Accuracy", f"{truth.accuracy:.2f}", baseline),
    ]


def class_rows(truth: LabelComparison | None, count: int = LISTED) -> Rows:
    """The largest classes, each with its completeness, purity and F1."""
    if truth is None:
        return []
    sizes, f1 = np.bincount(truth.cells[:, 0], truth.cells[:, 2]), truth.f1
    rows: Rows = [("Class", "Completeness", "Purity", "F1")]
    for index in np.argsort(-sizes, kind="stable")[:count]:
        name, purity = truth.classes[index], truth.purity[index]
        rows.append(
            (
                f"{name} (background)" if name == truth.background else name,
                ranged(truth.completeness[index], truth.recall_interval[index]),
                "not found"
                if np.isnan(purity)
                else ranged(purity, truth.precision_interval[index]),
                f"{f1[index]:.2f}",
            )
        )
    return rows
