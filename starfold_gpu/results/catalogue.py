"""A result as the two tables that an astronomer takes away: members and groups."""

from typing import TYPE_CHECKING, Any

import numpy as np

from starfold_gpu.tables.kept import LeftOut
from starfold_gpu.tables.periodic import into_turn

if TYPE_CHECKING:
    from starfold_gpu.results.result import Result

_REASONS = np.array(["", *(reason.name.lower().replace("_", " ") for reason in list(LeftOut)[1:])])


def describe(result: "Result") -> dict[str, Any]:
    """The verdict and the provenance, under keys that a FITS header takes."""
    provenance = result.provenance
    return {
        "VERDICT": result.verdict,
        "REASON": result.verdict_reason,
        "CREATOR": f"{provenance.get('package', 'starfold')} {provenance['starfold_version']}",
        "ENGINE": provenance["engine_resolved"],
        "SEED": provenance["random_state"],
        "FITTED": ",".join(result.column_names),
        "SCALING": provenance["config"]["scaling"],
        "COPIES": str(result.gap_family),
        "SETTING": " ".join(f"{k}={v}" for k, v in result.deployed_params.to_dict().items()),
        "INPUTSHA": provenance["input_fingerprint"],
    }


def _column(values: np.ndarray, description: str, unit: str = "") -> Any:
    from astropy.table import Column, MaskedColumn

    values = np.ma.masked_invalid(values) if values.dtype.kind == "f" else values
    kind = MaskedColumn if np.ma.is_masked(values) else Column
    return kind(values, description=description, unit=unit or None)


def by_input_row(result: "Result", values: np.ndarray) -> np.ma.MaskedArray:
    spread = np.ma.array(np.zeros(result.n_input_rows, values.dtype), mask=True)
    spread[result.kept_rows] = values
    return spread


def with_identifiers(columns: dict[str, Any], name: str, ids: np.ma.MaskedArray) -> dict[str, Any]:
    """In front, and under their own name unless a column of ours has it."""
    return {f"input_{name}" if name.lower() in columns else name: _column(ids, "Identifier")} | columns


def members(result: "Result") -> Any:
    from astropy.table import Table

    kept = {
        "group": (result.labels, "Group from 0; -1 is noise"),
        "strength": (result.strengths, "How far inside its group the row lies"),
        "support": (result.worlds.own_support, "Share of the refits' weight on its own group"),
        "unresolved": (result.worlds.unresolved, "Share of the refits' weight on no group"),
    }
    if result.map is not None:
        kept |= {f"map_{axis}": (result.map[:, i], "Place on the map") for i, axis in enumerate("xy")}
    reasons = result.left_out
    if reasons is None:
        reasons = by_input_row(result, np.zeros(len(result.labels), np.int8)).filled(LeftOut.MISSING_VALUE)
    columns = {"row": _column(np.arange(result.n_input_rows), "Row of the input, from 0")}
    columns |= {name: _column(by_input_row(result, own), words) for name, (own, words) in kept.items()}
    columns["left_out"] = _column(_REASONS[reasons], "Why the row was not fitted")
    if ids := result.ids:
        columns = with_identifiers(columns, ids.column, np.ma.array(ids.values, mask=ids.missing))
    return Table(columns, meta=describe(result), copy=False)


def groups(result: "Result") -> Any:
    from astropy.table import Table

    worlds, names = result.worlds, result.column_names
    columns = {
        "group": _column(np.arange(result.n_groups, dtype=np.int32), "Group"),
        "size": _column(result.group_sizes, "Rows"),
        "recurrence": _column(worlds.group_recurrence, "Mean best Jaccard index in the refits"),
        "recurrence_p05": _column(worlds.group_recurrence_band[:, 0], "Its 5th percentile"),
        "recurrence_p95": _column(worlds.group_recurrence_band[:, 1], "Its 95th percentile"),
    }
    values = np.dstack([worlds.property_median, worlds.property_band])
    for index, (name, unit) in enumerate(zip(names, result.column_units or [""] * len(names), strict=True)):
        if result.reading and (period := result.reading.periods[index]):
            values[:, index] = into_turn(values[:, index], period, result.reading.origins[index])
        for part, suffix in enumerate(("median", "median_p05", "median_p95")):
            words = "Median, over the refits" if part == 0 else "A percentile of it in the refits"
            label = name if names.count(name) == 1 else f"{name}_{index}"
            columns[f"{label}_{suffix}"] = _column(values[:, index, part], words, unit)
    return Table(columns, meta=describe(result), copy=False)
