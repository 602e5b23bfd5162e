"""The report's figures.

Each takes a result and a matplotlib `ax`, and returns that `ax`. `group` fills a whole figure.
"""

from starfold_gpu.plots.evidence import (
    agreement_against_coverage,
    calibration,
    gaps,
    holdout,
    recurrence,
    significance,
    trials_against_copies,
)
from starfold_gpu.plots.portrait import group
from starfold_gpu.plots.rows import (
    clumps_in_columns,
    groups_in_columns,
    map_by_group,
    map_by_support,
)

__all__ = [
    "agreement_against_coverage",
    "calibration",
    "clumps_in_columns",
    "gaps",
    "group",
    "groups_in_columns",
    "holdout",
    "map_by_group",
    "map_by_support",
    "recurrence",
    "significance",
    "trials_against_copies",
]
