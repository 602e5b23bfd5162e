"""Why a row of the input is not used."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from starfold_gpu.tables.encoding import ColumnEncoding
from starfold_gpu.tables.selection import Values


class LeftOut(IntEnum):
    KEPT = 0
    MISSING_VALUE = 1
    PLACEHOLDER = 2
    MISSING_ERROR = 3
    HELD_OUT = 4


@dataclass(frozen=True)
class Undefined:
    """The rows that lack a value because an expression has none there."""

    causes: tuple[str, ...]
    by_row: np.ndarray  # for each input row its cause, or -1

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.by_row[self.by_row >= 0], minlength=len(self.causes))
        return dict(zip(self.causes, counts.tolist(), strict=True))


def mark_lacking(left_out: np.ndarray, values: np.ndarray, reason: LeftOut) -> None:
    """Give that reason to the rows that lack a value, unless they have one already."""
    lacking = ~np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
    left_out[(left_out == LeftOut.KEPT) & lacking] = reason


def blank_and_mark(left_out: np.ndarray, matrix: np.ndarray, reading: ColumnEncoding) -> None:
    mark_lacking(left_out, matrix, LeftOut.MISSING_VALUE)
    reading.blank(matrix)
    mark_lacking(left_out, matrix, LeftOut.PLACEHOLDER)


def mark_undefined(values: Values, left_out: np.ndarray) -> Undefined | None:
    causes, by_row = list[str](), np.full(len(left_out), -1, np.int32)
    for term in values.terms.values():
        for cause, rows in term.faults.items():
            if (own := rows & (left_out == LeftOut.KEPT)).any():
                left_out[own], by_row[own] = LeftOut.MISSING_VALUE, len(causes)
                causes.append(cause)
    return Undefined(tuple(causes), by_row) if causes else None
