"""The report's figures. Each takes a result and a matplotlib `ax`, and returns that `ax`."""

from starfold_gpu.plots.clumps import clumps_in_columns
from starfold_gpu.plots.evidence import (
    agreement_against_coverage,
    calibration,
    gaps,
    holdout,
    recurrence,
    significance,
    trials_against_copies,
)
from starfold_gpu.plots.rows import groups_in_columns, map_by_group, map_by_support

__all__ = [
    "agreement_against_coverage",
    "calibration",
    "clumps_in_columns",
    "gaps",
    "groups_in_columns",
    "holdout",
    "map_by_group",
    "map_by_support",
    "recurrence",
    "significance",
    "trials_against_copies",
]
