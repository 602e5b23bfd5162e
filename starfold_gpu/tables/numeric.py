"""Columns as float64, with NaN for what is missing."""

import decimal
import itertools
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.tables.frames import Frame, check_size

NUMBER = r"^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "times"}
EXACT_INTEGERS = 2**53


def name_column(names: Sequence[str] | None, index: int) -> str:
    return f"column {index}" if names is None else f"column {names[index]!r}"


def is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real | decimal.Decimal | np.bool_)


def text_error(column: np.ma.MaskedArray, title: str) -> InputTypeError:
    texts = column.data.astype(str)
    rows = np.flatnonzero(~np.ma.getmaskarray(column)).tolist() or [0]
    row = next((row for row in rows if not re.fullmatch(NUMBER, texts[row].lower())), None)
    if row is None:
        row = next((row for row in rows if "," in texts[row]), rows[0])
    text = str(texts[row])
    comma = ". A comma is a decimal mark only if no number has a point and it cannot mark thousands"
    return InputTypeError(
        f"{title} holds text, such as {text!r} in row {row} (counting from 0); real numbers are "
        f"needed{comma if ',' in text else ''}"
    )


def as_floats(column: np.ma.MaskedArray, title: str) -> np.ndarray:
    if column.ndim != 1:
        raise InputTypeError(
            f"{title} holds vectors of shape {column.shape[1:]}; give each element a column"
        )
    if column.dtype.kind == "O":
        missing = np.ma.getmaskarray(column) | np.array([v is None for v in column.data], bool)
        for value in itertools.filterfalse(is_real, column.data[~missing]):
            if isinstance(value, str):
                raise text_error(np.ma.array(column.data, mask=missing), title)
            kind = "vectors" if np.ndim(value) else type(value).__name__
            raise InputTypeError(f"{title} holds {kind}; real numbers are needed")
        return np.where(missing, np.nan, column.data).astype(np.float64)
    if column.dtype.kind in "US" and len(column):
        raise text_error(column, title)
    if column.dtype.kind not in "fiub":
        kind = _KINDS.get(column.dtype.kind, str(column.dtype))
        raise InputTypeError(f"{title} holds {kind}; real numbers are needed")
    if column.dtype.kind in "iu" and column.count():
        low, high = int(column.min()), int(column.max())
        if (
            0 < (high - low) * EXACT_INTEGERS < 1024 * max(high, -low)
            and max(high, -low) > EXACT_INTEGERS
        ):
            raise InputError(f"{title} varies by too little for float64: subtract {low} from it")
    return np.ma.filled(column.astype(np.float64), np.nan)


def as_matrix(frame: Frame, indices: Sequence[int], title: str = "the table") -> np.ndarray:
    """Those columns as a new C-ordered matrix."""
    check_size(frame.shape[0], len(indices))
    by_column = np.empty((len(indices), frame.shape[0]))
    for values, index in zip(by_column, indices, strict=True):
        values[:] = as_floats(frame.column(index), f"{name_column(frame.names, index)} of {title}")
    return np.ascontiguousarray(by_column.T)
