"""What the tables of groups, clumps and members share."""

from collections.abc import Collection
from typing import Any

import numpy as np

from starfold_gpu.results.source import Source
from starfold_gpu.tables.left_out import LeftOut

# By a column's name, its values for the kept rows and its description.
KeptColumns = dict[str, tuple[np.ndarray, str]]

_REASONS = np.array(["", *(reason.name.lower().replace("_", " ") for reason in list(LeftOut)[1:])])


def describe_source(result: Source) -> dict[str, Any]:
    """The provenance, under keys that a FITS header takes."""
    provenance = result.provenance
    return {
        "CREATOR": f"{provenance.get('package', 'starfold')} {provenance['starfold_version']}",
        "ENGINE": provenance["engine_resolved"],
        "SEED": provenance["random_state"],
        "FITTED": ",".join(result.column_names),
        "INPUTSHA": provenance["input_fingerprint"],
    }


def column(values: np.ndarray, description: str, unit: str = "", gaps: bool = False) -> Any:
    """With `gaps` it is a masked column even if it has none, so that a script sees one type."""
    from astropy.table import Column, MaskedColumn

    values = np.ma.masked_invalid(values) if values.dtype.kind == "f" else values
    kind = MaskedColumn if gaps or np.ma.is_masked(values) else Column
    return kind(values, description=description, unit=unit or None)


def column_labels(result: Source) -> list[tuple[str, str]]:
    """Each fitted column's name, made distinct, with its unit."""
    names = result.column_names
    return [
        (name if names.count(name) == 1 else f"{name}_{index}", unit)
        for index, (name, unit) in enumerate(zip(names, result.unit_names, strict=True))
    ]


def by_input_row(result: Source, values: np.ndarray) -> np.ma.MaskedArray:
    spread = np.ma.array(np.zeros(result.n_input_rows, values.dtype), mask=True)
    spread[result.kept_rows] = values
    return spread


def _free_name(name: str, ours: Collection[str], theirs: Collection[str] = ()) -> str:
    """For a column of the input. Many readers ignore case, and CSV adds two columns of ours."""
    while name.lower() in (*ours, "verdict", "run") or name in theirs:
        name = f"input_{name}"
    return name


def list_rows(
    columns: dict[str, Any], ids: dict[str, np.ma.MaskedArray], meta: dict[str, Any]
) -> Any:
    """Identifiers come first, under their own name unless a column of ours has it."""
    from astropy.table import Table

    rows = np.arange(len(next(iter(columns.values()))))
    ours = {"row": column(rows, "Row of the input, from 0")} | columns
    theirs = {_free_name(name, ours): column(values, "Identifier") for name, values in ids.items()}
    return Table(theirs | ours, meta=meta, copy=False)


def list_input_rows(result: Source, kept: KeptColumns, meta: dict[str, Any]) -> Any:
    reasons, ids = result.left_out, result.ids
    if reasons is None:
        none = np.zeros(len(result.kept_rows), np.int8)
        reasons = by_input_row(result, none).filled(LeftOut.MISSING_VALUE)
    columns = {
        name: column(by_input_row(result, own), words, gaps=True)
        for name, (own, words) in kept.items()
    }
    why = _REASONS[reasons]
    if result.undefined:
        why = np.where(result.undefined.by_row >= 0, "undefined", why)
    columns["left_out"] = column(why, "Why the row was not fitted")
    named = {ids.column: np.ma.array(ids.values, mask=ids.missing)} if ids else {}
    table = list_rows(columns, named, meta)
    for own in result.carried_columns:
        if own.name not in named:
            name = _free_name(own.name, ["row", *columns], table.colnames)
            table[name] = column(own.masked, "Carried from the input", own.unit)
    return table
