"""Measurement errors: one standard deviation for each value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.tables.encoding import ColumnEncoding, Names
from starfold_gpu.tables.frames import Frame, as_frame
from starfold_gpu.tables.labels import pick_column
from starfold_gpu.tables.numeric import as_floats, as_matrix, name_column


def named_errors(frame: Frame, errors: Sequence[str | None], reading: ColumnEncoding) -> np.ndarray:
    """A column with no error is exact. A placeholder in an error column is missing there too."""
    if isinstance(errors, str) or len(errors) != len(reading.missing):
        raise InputError(
            f"errors must have one item for each of the {len(reading.missing)} columns"
        )
    matrix = np.zeros((frame.shape[0], len(errors)))
    for column, name in zip(matrix.T, errors, strict=True):
        if name is not None:
            column[:] = as_floats(pick_column(frame, name, "errors"), f"the error column {name!r}")
    reading.blank(matrix)
    matrix[:, [name is None for name in errors]] = 0
    return matrix


def given_errors(data: Any, shape: tuple[int, ...]) -> np.ndarray:
    frame = as_frame(data, "X_err")
    if frame.shape != shape:
        raise InputError(f"X_err must have the shape of X, {shape}, not {frame.shape}")
    return as_matrix(frame, range(shape[1]), "X_err")


def check_errors(errors: np.ndarray, rows: np.ndarray, names: Names, title: str) -> None:
    for fault, faulty in (
        ("negative", errors < 0),
        ("missing or not finite", ~np.isfinite(errors)),
    ):
        if faulty.any():
            row, column = np.argwhere(faulty)[0]
            place = f"row {rows[row]}, {name_column(names, column)}"
            raise InputError(f"{title} is {fault} in {place} (and {faulty.sum() - 1} more cells)")
