"""Values such as -9999 that stand for "not measured". Left in, they make a perfect group."""

import re
from collections.abc import Iterable

import numpy as np

FAR = 2.5  # times the width of the central 90% of the other values
FEWEST_LEVELS = 10  # among those: a column of a few codes has no outliers
PILE = 3
LAYERS = 3  # of placeholders beyond one another, such as -9999 and -999
CLOSE = 3e-7  # 99.99 is not quite that after a file has held it in float32


def matches(column: np.ndarray, value: float) -> np.ndarray:
    return np.abs(column / 2 - value / 2) <= CLOSE / 2 * abs(value)


def blank(column: np.ndarray, values: Iterable[float]) -> None:
    for value in values:
        column[matches(column, value)] = np.nan


def _is_a_pile(matrix: np.ndarray, index: int, value: float) -> bool:
    """One wild row that is repeated is no pile, unless its value looks chosen."""
    rows = matrix[matrix[:, index] == value]
    digits = f"{abs(value):.6e}"[:8].replace(".", "").rstrip("0")
    if re.fullmatch("9{3,}", digits):
        return True
    return len(rows) >= PILE and (len(digits) <= 1 or len(np.unique(rows[:1000], axis=0)) >= PILE)


def find_placeholder(matrix: np.ndarray, index: int) -> tuple[float, int] | None:
    """A far pile at either end of a column, and how many rows it holds."""
    values = np.sort(matrix[:, index])
    for ascending in (values, values[::-1]):
        starts = np.flatnonzero(ascending[1:] != ascending[:-1]) + 1
        for start in starts[: max(0, min(LAYERS, len(starts) + 1 - FEWEST_LEVELS))]:
            value, rest = float(ascending[start - 1]), ascending[start:]
            inner = ascending[start : starts[-1]]  # the far end may hold a placeholder too
            width = abs(inner[len(inner) // 20] / 8 - inner[-1 - len(inner) // 20] / 8)
            if abs(rest[0] / 8 - value / 8) > FAR * width > 0 and _is_a_pile(matrix, index, value):
                return value, int((values == value).sum())
    return None
