"""The rows of a table that a run can use, and the refusal of tables that it cannot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from starfold_gpu.fitting.graph import MAX_ROWS
from starfold_gpu.tables.numeric import as_numbers, name_column

MIN_ROWS, MIN_COLUMNS, MAX_COLUMNS = 50, 2, 4096
# Past this ratio, float32 keeps about a dozen distinct values for the bulk of a scaled column.
FAR_OUT = 1e6
BULK = 0.9


@dataclass(frozen=True)
class KeptTable:
    matrix: np.ndarray  # float64, all finite
    rows: np.ndarray  # where those rows are in the input
    input_rows: int
    names: Sequence[str] | None


def check_size(shape: Sequence[int]) -> None:
    if len(shape) == 2 and shape[1] > MAX_COLUMNS:
        raise ValueError(f"the table has {shape[1]:,} columns, and the limit is {MAX_COLUMNS:,}")
    if len(shape) == 2 and shape[0] > MAX_ROWS:
        raise ValueError(f"the table has {shape[0]:,} rows, and the limit is {MAX_ROWS:,}")


def _too_few_rows(finite: np.ndarray, names: Sequence[str] | None) -> ValueError:
    message = f"at least {MIN_ROWS} rows are needed, and the table has {len(finite)}"
    if not finite.all():
        gaps = (~finite).sum(axis=0)
        worst = int(gaps.argmax())
        count = "every row" if gaps[worst] == len(finite) else f"{gaps[worst]} rows"
        message += (
            f", of which {finite.all(axis=1).sum()} are complete: "
            f"{name_column(names, worst)} is missing or not finite in {count}"
        )
    return ValueError(message)


def _check_for_far_rows(table: KeptTable) -> None:
    for index, column in enumerate(table.matrix.T):
        halves = column / 2
        distances = np.abs(halves - np.quantile(halves, 0.5, method="lower"))
        farthest, apart = int(distances.argmax()), distances[distances > 0]
        if apart.size and distances[farthest] / FAR_OUT > np.quantile(apart, BULK, method="lower"):
            raise ValueError(
                f"row {table.rows[farthest]} (counting from 0) has {column[farthest]:g} in "
                f"{name_column(table.names, index)}, so far out that standard scaling would merge "
                'all the other rows there. Remove it, or use scaling="robust".'
            )


def keep_rows(data: Any, scaling: str) -> KeptTable:
    check_size(getattr(data, "shape", ()))
    matrix, names = as_numbers(data, "the table")
    check_size(matrix.shape)
    if matrix.shape[1] < MIN_COLUMNS:
        raise ValueError(f"at least {MIN_COLUMNS} columns are needed, not {matrix.shape[1]}")
    finite = np.isfinite(matrix)
    rows = np.flatnonzero(finite.all(axis=1))
    if len(rows) < MIN_ROWS:
        raise _too_few_rows(finite, names)
    table = KeptTable(
        matrix if len(rows) == len(matrix) else matrix[rows], rows, len(matrix), names
    )
    if (table.matrix == table.matrix[0]).all():
        raise ValueError("every column is constant, so all the rows are the same")
    if scaling == "standard":
        _check_for_far_rows(table)
    return table


def keep_errors(data: Any, table: KeptTable) -> np.ndarray:
    """The measurement errors of the kept rows."""
    shape = table.input_rows, table.matrix.shape[1]
    if np.shape(data) != shape:
        raise ValueError(f"X_err must have the shape of X, {shape}, not {np.shape(data)}")
    errors = as_numbers(data, "X_err")[0][table.rows]
    for fault, faulty in (
        ("negative", errors < 0),
        ("missing or not finite", ~np.isfinite(errors)),
    ):
        if faulty.any():
            row, column = np.argwhere(faulty)[0]
            place = f"row {table.rows[row]}, {name_column(table.names, column)}"
            raise ValueError(f"X_err is {fault} in {place} (and {faulty.sum() - 1} more cells)")
    return errors
