"""Clumps in a few lines of plain words."""

import html
import math

import numpy as np

from starfold_gpu.results.clumps.record import ClumpRecord
from starfold_gpu.results.explaining.phrases import defining_rows, evidence_notes
from starfold_gpu.results.words import (
    EXPLAINED,
    LISTED,
    Rows,
    aligned,
    class_rows,
    html_list,
    html_table,
    row_notes,
    wrapped,
)

MOST_DECIMALS = 8


def outcome(found: ClumpRecord) -> str:
    if found.skipped:
        return "no search for clumps"
    if found.n_clumps < 2:
        return f"{found.n_clumps or 'no'} significant clump"
    return f"{found.n_clumps:,} significant clumps"


def finding(found: ClumpRecord) -> str:
    """What follows the `outcome`."""
    rows = len(found.labels)
    if found.skipped:
        return f"It was skipped, as {found.skipped}."
    if not found.n_clumps:
        return f"Nothing among the {rows:,} rows is denser than chance gives in a smooth field."
    low, high = (f"{p:.2g}" for p in (found.p_value.min(), found.p_value.max()))
    return (
        f"{'It holds' if found.n_clumps == 1 else 'They hold'} {found.size.sum():,} of {rows:,} "
        f"rows, with p = {low if low == high else f'{low} to {high}'} against {found.n_copies} "
        "structureless copies."
    )


def headline(found: ClumpRecord) -> str:
    return f"{outcome(found).capitalize()}. {finding(found)}"


def measured(value: float, error: float) -> str:
    """To the second digit of its error."""
    decimals = 1 - math.floor(math.log10(error)) if 0 < error < math.inf else math.inf
    if abs(decimals) > MOST_DECIMALS:
        return f"{value:.6g} +/- {error:.2g}"
    shown = max(int(decimals), 0)
    return f"{value:.{shown}f} +/- {error:.{shown}f}"


def clump_rows(found: ClumpRecord, count: int = LISTED) -> Rows:
    rows: Rows = [("Clump", "Rows", "Expected field", "Contrast", "Score", "p-value")]
    return rows + [
        (
            str(clump),
            f"{found.size[clump]:,}",
            f"{found.expected_field[clump]:,.1f}",
            f"{found.contrast[clump]:,.1f}",
            f"{found.score[clump]:,.0f}",
            f"{found.p_value[clump]:.2g}",
        )
        for clump in range(min(found.n_clumps, count))
    ]


def first_clump_rows(found: ClumpRecord) -> Rows:
    rows: Rows = [("Clump 0", "Centre", "Spread", "")]
    return rows + [
        (
            name,
            measured(found.centre[0, index], found.centre_error[0, index]),
            measured(found.spread[0, index], found.spread_error[0, index]),
            found.unit_names[index],
        )
        for index, name in enumerate(found.column_names)
    ]


def uses_errors(found: ClumpRecord) -> bool:
    """A sampler's draws reach only the refits."""
    return found.provenance["measurement"]["kind"] == "x_err"


def notes(found: ClumpRecord) -> list[str]:
    said = []
    if found.n_clumps and found.carried_columns:
        said += evidence_notes(found.effects, "clump", np.arange(found.n_clumps)[:EXPLAINED])
    if found.n_clumps and not uses_errors(found):
        said.append("The clumps were given no errors, so their spreads include any that there are.")
    unnamed = found.truth and found.truth.background is None
    if found.n_clumps and unnamed and (found.labels < 0).any():
        said.append(
            "Rows in no clump count as wrong. If a class is the field, name it with background= "
            "(--background)."
        )
    return said


def _tables(found: ClumpRecord) -> list[Rows]:
    if not found.n_clumps:
        return []
    rest = found.n_clumps - LISTED
    more = [(f"and {rest:,} more", *[""] * 5)] if rest > 0 else []
    classes = [class_rows(found.truth)] if found.truth else []
    defining = defining_rows(found.effects, "clump", np.arange(found.n_clumps)[:LISTED])
    return list(
        filter(None, [[*clump_rows(found), *more], defining, first_clump_rows(found), *classes])
    )


def details(found: ClumpRecord) -> list[list[str]]:
    """The sections that follow the headline."""
    return [
        *map(aligned, _tables(found)),
        [wrapped(f"- {note}") for note in notes(found)],
    ]


def sections(found: ClumpRecord) -> list[list[str]]:
    """For clumps that stand alone, and so tell of their rows and their cost too."""
    *tables, own_notes = details(found)
    seconds, engine = (
        found.provenance["stage_seconds"]["clumps"],
        found.provenance["engine_resolved"],
    )
    return [
        [wrapped(headline(found))],
        *tables,
        own_notes + [wrapped(f"- {note}") for note in row_notes(found)],
        [f"The table and {found.n_copies} copies took {seconds:.1f} s on the {engine} engine."],
    ]


def html_view(found: ClumpRecord) -> str:
    opening = f"<p><b>{outcome(found).capitalize()}.</b> {html.escape(finding(found))}</p>"
    return opening + "".join(map(html_table, _tables(found))) + html_list(notes(found))
