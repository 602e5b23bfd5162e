"""Clumps as two tables: their members, and the clumps themselves."""

from typing import Any

import numpy as np

from starfold_gpu.results.clumps.record import ClumpRecord
from starfold_gpu.results.clumps.summary import headline, outcome
from starfold_gpu.results.listing import (
    KeptColumns,
    column,
    column_labels,
    describe_source,
    list_input_rows,
)

BY_CLUMP = {
    "size": "Rows",
    "p_value": "How often a copy's best clump scores as much",
    "score": "Log likelihood ratio of its excess",
    "contrast": "Size over expected_field",
    "expected_field": "Its rows that are expected to be of the field",
}
BY_COLUMN = {
    "centre": "Mean of the members",
    "centre_error": "Its standard error",
    "spread": "Standard deviation, without any given errors",
    "spread_error": "Its standard error",
}


def _describe(found: ClumpRecord) -> dict[str, Any]:
    return {"VERDICT": outcome(found), "REASON": headline(found), **describe_source(found)}


def membership(found: ClumpRecord) -> KeptColumns:
    return {
        "clump": (found.labels, "Clump from 0; -1 is the field"),
        "clump_probability": (found.probability, "Probability that it is in its likeliest clump"),
        "likeliest_clump": (found.likeliest, "That clump; -1 if it is far from all"),
    }


def members(found: ClumpRecord) -> Any:
    return list_input_rows(found, membership(found), _describe(found))


def clumps(found: ClumpRecord) -> Any:
    from astropy.table import Table

    columns = {"clump": column(np.arange(found.n_clumps, dtype=np.int32), "Clump")}
    columns |= {name: column(getattr(found, name), words) for name, words in BY_CLUMP.items()}
    for index, (label, unit) in enumerate(column_labels(found)):
        for name, words in BY_COLUMN.items():
            columns[f"{label}_{name}"] = column(getattr(found, name)[:, index], words, unit)
    return Table(columns, meta=_describe(found))
