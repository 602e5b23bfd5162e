"""Any array or data frame as float64, with NaN for what is missing."""

import decimal
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates", "m": "times"}
_EXACT_INTEGERS = 2**53


def name_column(names: Sequence[str] | None, index: int) -> str:
    return f"column {index}" if names is None else f"column {names[index]!r}"


def _as_floats(column: np.ma.MaskedArray, title: str) -> np.ndarray:
    if column.dtype.kind == "O":
        missing = np.ma.getmaskarray(column) | [value is None for value in column.data]
        for value in column.data[~missing]:
            if not isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
                kind = "text" if isinstance(value, str | bytes) else type(value).__name__
                raise TypeError(f"{title} holds {kind}, such as {value!r}; real numbers are needed")
        return np.where(missing, np.nan, column.data).astype(np.float64)
    if column.dtype.kind not in "fiub":
        kind = _KINDS.get(column.dtype.kind, str(column.dtype))
        raise TypeError(f"{title} holds {kind}; real numbers are needed")
    if column.dtype.kind in "iu" and column.count():
        low, high = int(column.min()), int(column.max())
        if (
            0 < (high - low) * _EXACT_INTEGERS < 1024 * max(high, -low)
            and max(high, -low) > _EXACT_INTEGERS
        ):
            raise ValueError(f"{title} varies by too little for float64: subtract {low} from it")
    return column.astype(np.float64).filled(np.nan)


def _frame_columns(frame: Any) -> list[np.ma.MaskedArray]:
    """Column by column, since as one array a frame's types and its gaps would be mixed up."""
    return [np.ma.array(series.to_numpy(), mask=series.isna()) for _, series in frame.items()]


def _arrow_column(column: Any) -> np.ma.MaskedArray:
    return np.ma.array(column.to_numpy(), mask=column.is_null().to_numpy())


def as_numbers(data: Any, title: str) -> tuple[np.ndarray, list[str] | None]:
    """A new C-ordered matrix, and the columns' names if `data` has any."""
    if hasattr(data, "iloc") and data.ndim == 2:
        columns, names, shape = _frame_columns(data), list(map(str, data.columns)), data.shape
    elif hasattr(data, "column_names"):
        columns, names, shape = (
            list(map(_arrow_column, data.columns)),
            data.column_names,
            data.shape,
        )
    else:
        try:
            # Lists stay objects, or one word among them would turn every number into text.
            array = np.ma.asarray(data, object if isinstance(data, list | tuple) else None)
        except ValueError as error:
            raise ValueError(f"{title} must have rows of equal length: {error}") from error
        if array.ndim != 2:
            raise ValueError(
                f"{title} must be a dense table of rows by columns, not {type(data).__name__} "
                f"with shape {array.shape}"
            )
        columns, names, shape = list(np.ma.array(array, subok=False).T), None, array.shape
    matrix = np.empty(shape)
    for index, column in enumerate(columns):
        matrix[:, index] = _as_floats(column, f"{name_column(names, index)} of {title}")
    return matrix, names
