"""A result as the two tables that an astronomer takes away: members and groups."""

from typing import Any

import numpy as np

from starfold_gpu.method.validation.prediction import Prediction
from starfold_gpu.results.record import Record
from starfold_gpu.tables.kept import LeftOut
from starfold_gpu.tables.periodic import into_turn

_REASONS = np.array(["", *(reason.name.lower().replace("_", " ") for reason in list(LeftOut)[1:])])


def describe(result: Record) -> dict[str, Any]:
    """The verdict and the provenance, under keys that a FITS header takes."""
    provenance = result.provenance
    return {
        "VERDICT": result.verdict,
        "REASON": result.verdict_reason,
        "CREATOR": f"{provenance.get('package', 'starfold')} {provenance['starfold_version']}",
        "ENGINE": provenance["engine_resolved"],
        "SEED": provenance["random_state"],
        "FITTED": ",".join(result.column_names),
        "SCALING": result.scaling,
        "COPIES": str(result.gap_family),
        "SETTING": " ".join(f"{k}={v}" for k, v in result.deployed_params.to_dict().items()),
        "INPUTSHA": provenance["input_fingerprint"],
    }


def _column(values: np.ndarray, description: str, unit: str = "", gaps: bool = False) -> Any:
    """With `gaps` it is a masked column even if it has none, so that a script sees one type."""
    from astropy.table import Column, MaskedColumn

    values = np.ma.masked_invalid(values) if values.dtype.kind == "f" else values
    kind = MaskedColumn if gaps or np.ma.is_masked(values) else Column
    return kind(values, description=description, unit=unit or None)


def by_input_row(result: Record, values: np.ndarray) -> np.ma.MaskedArray:
    spread = np.ma.array(np.zeros(result.n_input_rows, values.dtype), mask=True)
    spread[result.kept_rows] = values
    return spread


def _listing(result: Record, columns: dict[str, Any], ids: dict[str, np.ma.MaskedArray]) -> Any:
    """Identifiers come first, under their own name unless a column of ours has it."""
    from astropy.table import Table

    ours = {"row": _column(np.arange(len(columns["group"])), "Row of the input, from 0")} | columns
    theirs = {
        f"input_{name}" if name.lower() in (*ours, "verdict", "run") else name: _column(
            values, "Identifier"
        )
        for name, values in ids.items()
    }
    return Table(theirs | ours, meta=describe(result), copy=False)


def predicted_members(result: Record, found: Prediction, ids: dict[str, np.ma.MaskedArray]) -> Any:
    columns = {
        "group": _column(
            np.ma.array(found.labels, mask=found.missing), "Group from 0; -1 is none", gaps=True
        ),
        "share": _column(found.share, "Share of the votes for the label that won"),
        "distance": _column(found.distance, "Scaled distance to the nearest row of the run"),
        "far": _column(found.far, "Farther from the run's rows than they are from each other"),
        "missing": _column(found.missing, "A value is missing"),
    }
    return _listing(result, columns, ids)


def members(result: Record) -> Any:
    kept = {
        "group": (result.labels, "Group from 0; -1 is noise"),
        "strength": (result.strengths, "How far inside its group the row lies"),
        "support": (result.worlds.own_support, "Share of the refits' weight on its own group"),
        "unresolved": (result.worlds.unresolved, "Share of the refits' weight on no group"),
    }
    if result.parts is not None:
        marks = np.append(result.significant, False)[result.labels]
        kept |= {
            "significant": (marks, "Whether its group is significant"),
            "part": (result.parts, "Part from 0, of the finest level; -1 is noise"),
        }
    if result.map is not None:
        kept |= {
            f"map_{axis}": (result.map[:, i], "Place on the map") for i, axis in enumerate("xy")
        }
    reasons = result.left_out
    if reasons is None:
        reasons = by_input_row(result, np.zeros(len(result.labels), np.int8)).filled(
            LeftOut.MISSING_VALUE
        )
    columns = {
        name: _column(by_input_row(result, own), words, gaps=True)
        for name, (own, words) in kept.items()
    }
    columns["left_out"] = _column(_REASONS[reasons], "Why the row was not fitted")
    ids = result.ids
    return _listing(
        result, columns, {ids.column: np.ma.array(ids.values, mask=ids.missing)} if ids else {}
    )


def medians_with_bands(result: Record) -> np.ndarray:
    """(group, column, median and band), with angles back in the table's own turn."""
    values = np.dstack([result.worlds.property_median, result.worlds.property_band])
    if reading := result.reading:
        for index, (period, origin) in enumerate(
            zip(reading.periods, reading.origins, strict=True)
        ):
            if period:
                values[:, index] = into_turn(values[:, index], period, origin)
    return values


def groups(result: Record) -> Any:
    from astropy.table import Table

    worlds, names = result.worlds, result.column_names
    columns = {
        "group": _column(np.arange(result.n_groups, dtype=np.int32), "Group"),
        "size": _column(result.group_sizes, "Rows"),
    }
    if result.hierarchy:
        columns["p_value"] = _column(result.p_values, "How often a copy's best group is as clear")
        columns["significant"] = _column(result.significant, "Whether that is at most alpha")
    columns |= {
        "recurrence": _column(worlds.group_recurrence, "Mean best Jaccard index in the refits"),
        "recurrence_p05": _column(worlds.group_recurrence_band[:, 0], "Its 5th percentile"),
        "recurrence_p95": _column(worlds.group_recurrence_band[:, 1], "Its 95th percentile"),
    }
    values = medians_with_bands(result)
    for index, (name, unit) in enumerate(zip(names, result.unit_names, strict=True)):
        for part, suffix in enumerate(("median", "median_p05", "median_p95")):
            words = "Median, over the refits" if part == 0 else "A percentile of it in the refits"
            label = name if names.count(name) == 1 else f"{name}_{index}"
            columns[f"{label}_{suffix}"] = _column(values[:, index, part], words, unit)
    return Table(columns, meta=describe(result), copy=False)
