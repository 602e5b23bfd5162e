"""Angles. A periodic column is cut open where it is emptiest, so that no group is cut in two."""

import math

import numpy as np

CIRCLES = ((0.0, 360.0), (-180.0, 360.0), (0.0, 2 * math.pi), (-math.pi, 2 * math.pi))
SEAM = 0.005  # of a period, on each side
FEWEST_AT_SEAM = 3


def find_cut(column: np.ndarray, period: float) -> float:
    """The middle of the widest gap, in the turn that leaves the median value as it is."""
    around = np.sort(column % period)
    gaps = np.diff(around, append=around[0] + period)
    middle = around[gaps.argmax()] + gaps.max() / 2
    return float(
        middle + period * math.floor((np.quantile(column, 0.5, method="lower") - middle) / period)
    )


def into_turn(column: np.ndarray, period: float, start: float) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return column - period * np.floor((column - start) / period)


def find_origin(column: np.ndarray, period: float) -> float:
    """Where the table's own turn starts: at 0, or half a turn before if it has negative angles."""
    return -period / 2 if column.min() < 0 else 0.0


def plainly_wraps(column: np.ndarray) -> float | None:
    """The period, if the values stop dead at both ends of a usual circle with rows up to each."""
    low, high = column.min(), column.max()
    for start, period in CIRCLES:
        end, reach = start + period, SEAM * period
        if start <= low < start + reach and end - reach < high <= end:
            at_seam = column[column < start + reach], column[column > end - reach]
            if min(len(np.unique(side)) for side in at_seam) >= FEWEST_AT_SEAM:
                return period
    return None
