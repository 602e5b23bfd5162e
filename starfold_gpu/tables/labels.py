"""Columns that name things: identifiers, units and known classes. They are never fitted."""

import numbers
import re
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.tables.frames import Frame, as_column
from starfold_gpu.tables.names import find_column
from starfold_gpu.tables.numeric import EXACT_INTEGERS

_IDENTIFIER_NAME = re.compile(r"(?i:(^|[_\W]|obj|source)id)$|[a-z]I[dD]$")


def pick_column(frame: Frame, given: Any, role: str) -> np.ma.MaskedArray:
    """`given` is a column's name, or a value for each row."""
    if isinstance(given, str):
        if frame.names is None:
            raise InputError(f"{role}={given!r} names a column, but the table has no names")
        given = frame.column(find_column(given, frame.names))
    column = as_column(given)
    if column.shape != frame.shape[:1]:
        raise InputError(
            f"{role} must have one value for each of the {frame.shape[0]:,} rows, and its shape "
            f"is {column.shape}"
        )
    return column


def _from_objects(values: np.ndarray, missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    missing = missing | np.array([value is None or value != value for value in values], bool)
    whole = all(isinstance(v, numbers.Integral) and abs(int(v)) < 2**63 for v in values[~missing])
    return np.where(missing, 0 if whole else "", values).astype(np.int64 if whole else str), missing


def as_labels(column: np.ma.MaskedArray, role: str) -> np.ma.MaskedArray:
    """Exact integers, floats or text, with NaN and blanks masked."""
    values, missing = column.data, np.ma.getmaskarray(column)
    if values.dtype.kind == "O":
        values, missing = _from_objects(values, missing)
    if values.dtype.kind == "f":
        missing = missing | ~np.isfinite(values)
        exact = EXACT_INTEGERS if values.dtype.itemsize >= 8 else 2**24
        if (np.abs(values[~missing]) > exact).any():
            raise InputError(
                f"{role} holds floats too large to be exact, so their last digits are lost: "
                "read that column as integers or as text"
            )
    elif values.dtype.kind not in "iub":
        text = (
            np.strings.decode(values, "utf-8")
            if values.dtype.kind == "S"
            else np.array(values.tolist(), str)
        )
        values = np.strings.strip(text)
        missing = missing | (values == "")
    return np.ma.array(values.astype(values.dtype.newbyteorder("=")), mask=missing)


def _sign_of_identifiers(name: str, column: np.ma.MaskedArray) -> str | None:
    is_named = _IDENTIFIER_NAME.search(name.strip())
    if column.ndim != 1 or not (column.dtype.kind in "iuO" or is_named):
        return None
    values, missing = column.data, np.ma.getmaskarray(column)
    if values.dtype.kind == "O":
        values, missing = _from_objects(values, missing)
    if values.dtype.kind not in "iuf" or len(values := values[~missing]) < 2:
        return None
    if values.dtype.kind != "f" and max(int(values.max()), -int(values.min())) > EXACT_INTEGERS:
        return "holds integers too long to be measurements"
    if is_named and np.array_equal(values, values.round(), equal_nan=True):
        return "is named as an identifier, and holds whole numbers"
    return "only counts the rows" if (np.diff(values) == 1).all() else None


def refuse_identifiers(frame: Frame, indices: list[int]) -> None:
    """For columns that would be fitted only because no columns were named."""
    if frame.names is None:
        return
    for index in indices:
        name = frame.names[index]
        if sign := _sign_of_identifiers(name, frame.column(index)):
            raise InputError(
                f"column {name!r} {sign}, and would be fitted. Pass ids={name!r} (--id) to use "
                "it as the identifier, or name the columns to fit with columns= (--columns)."
            )


def number_units(frame: Frame, given: Any, needed: np.ndarray) -> np.ndarray:
    """A number for each row's unit. Each of the `needed` rows must have a unit."""
    units = as_labels(pick_column(frame, given, "units"), "units")
    missing = np.ma.getmaskarray(units)
    if (lacking := np.flatnonzero(missing & needed)).size:
        raise InputError(
            f"the unit is missing in row {lacking[0]} (counting from 0) and {len(lacking) - 1} "
            "more: give each row one, or leave those rows out"
        )
    numbered = np.unique(units.data, return_inverse=True)[1]
    return np.where(missing, len(units) + np.arange(len(units)), numbered)
