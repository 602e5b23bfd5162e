"""A result as the two tables that an astronomer takes away: members and groups."""

from typing import Any

import numpy as np

from starfold_gpu.method.validation.prediction import Prediction
from starfold_gpu.results.clumps.catalogue import membership
from starfold_gpu.results.clumps.summary import outcome
from starfold_gpu.results.listing import (
    column,
    column_labels,
    describe_source,
    list_input_rows,
    list_rows,
)
from starfold_gpu.results.record import Record

_SPREAD = "Interquartile range of its rows over 1.349"


def describe(result: Record) -> dict[str, Any]:
    clumps = result.clumps
    return {
        "VERDICT": result.verdict,
        "REASON": result.verdict_reason,
        **({"CLUMPS": outcome(clumps)} if clumps else {}),
        **describe_source(result),
        "SCALING": result.scaling,
        "COPIES": str(result.gap_family),
        "SETTING": " ".join(f"{k}={v}" for k, v in result.deployed_params.to_dict().items()),
    }


def predicted_members(result: Record, found: Prediction, ids: dict[str, np.ma.MaskedArray]) -> Any:
    columns = {
        "group": column(
            np.ma.array(found.labels, mask=found.missing), "Group from 0; -1 is none", gaps=True
        ),
        "share": column(found.share, "Share of the votes for the label that won"),
        "distance": column(found.distance, "Scaled distance to the nearest row of the run"),
        "far": column(found.far, "Farther from the run's rows than they are from each other"),
        "missing": column(found.missing, "A value is missing"),
    }
    return list_rows(columns, ids, describe(result))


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
    if clumps := result.clumps:
        kept |= membership(clumps)
    return list_input_rows(result, kept, describe(result))


def medians_with_bands(result: Record) -> np.ndarray:
    """(group, column, median and band), with angles back in the table's own turn."""
    values = np.dstack([result.worlds.property_median, result.worlds.property_band])
    return result.reading.in_own_turn(values) if result.reading else values


def groups(result: Record) -> Any:
    from astropy.table import Table

    worlds = result.worlds
    columns = {
        "group": column(np.arange(result.n_groups, dtype=np.int32), "Group"),
        "size": column(result.group_sizes, "Rows"),
    }
    if result.hierarchy:
        columns["p_value"] = column(result.p_values, "How often a copy's best group is as clear")
        columns["significant"] = column(result.significant, "Whether that is at most alpha")
    columns |= {
        "recurrence": column(worlds.group_recurrence, "Mean best Jaccard index in the refits"),
        "recurrence_p05": column(worlds.group_recurrence_band[:, 0], "Its 5th percentile"),
        "recurrence_p95": column(worlds.group_recurrence_band[:, 1], "Its 95th percentile"),
    }
    values = medians_with_bands(result)
    effects, fitted = result.effects, column_labels(result)
    for index, (label, unit) in enumerate(fitted):
        for part, suffix in enumerate(("median", "median_p05", "median_p95")):
            words = "Median, over the refits" if part == 0 else "A percentile of it in the refits"
            columns[f"{label}_{suffix}"] = column(values[:, index, part], words, unit)
        if result.table is not None:
            columns[f"{label}_spread"] = column(effects.spread[:, index], _SPREAD, unit)
    for index, own in list(enumerate(effects.columns))[len(fitted) :]:
        columns[f"{own.name}_median"] = column(effects.median[:, index], "Median", own.unit)
        columns[f"{own.name}_spread"] = column(effects.spread[:, index], _SPREAD, own.unit)
    return Table(columns, meta=describe(result), copy=False)
