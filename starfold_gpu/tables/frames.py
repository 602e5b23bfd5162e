"""One view of every kind of table: arrays, astropy, pandas, Polars, Arrow, cuDF and CuPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.fitting.neighbours.graph import MAX_ROWS

MAX_COLUMNS = 4096
_DLPACK_GPUS = (2, 13)  # device and managed memory


@dataclass(frozen=True)
class Frame:
    """Columns are converted one by one when asked for, as types and gaps differ among them."""

    shape: tuple[int, int]
    column: Callable[[int], np.ma.MaskedArray]
    names: Sequence[str] | None = None
    unit: Callable[[int], str] = lambda _: ""
    resident: Any = None  # the same values on a GPU


def check_size(rows: int, columns: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"the table has {rows:,} rows, and the limit is {MAX_ROWS:,}")
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{columns:,} columns would be fitted, and the limit is {MAX_COLUMNS:,}, since each "
            "copy needs the correlation of every pair. Choose fewer, or reduce them first, as "
            "with PCA."
        )


def from_arrow(column: Any) -> np.ma.MaskedArray:
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    # With gaps, integers would come out as floats and lose their last digits.
    filled = column.fill_null(0) if pa.types.is_integer(column.type) else column
    gaps = column.is_null().to_numpy(zero_copy_only=False) if column.null_count else np.ma.nomask
    return np.ma.array(filled.to_numpy(zero_copy_only=False), mask=gaps)


def _from_pandas(series: Any) -> np.ma.MaskedArray:
    exact = getattr(series.dtype, "numpy_dtype", None)
    whole = exact is not None and exact.kind in "iu"
    values = series.to_numpy(exact, na_value=0) if whole else series.to_numpy()
    return np.ma.array(values, mask=np.asarray(series.isna()))


def _from_numpy(column: Any) -> np.ma.MaskedArray:
    """Also astropy's columns and quantities, masked or not."""
    values = column.unmasked if hasattr(column, "unmasked") else np.ma.getdata(column)
    return np.ma.array(np.asarray(values), mask=getattr(column, "mask", np.ma.nomask))


def as_column(data: Any) -> np.ma.MaskedArray:
    if hasattr(data, "iloc") and not hasattr(data, "to_arrow"):
        return _from_pandas(data)
    if hasattr(data, "to_arrow") or hasattr(data, "null_count"):
        return from_arrow(data.to_arrow() if hasattr(data, "to_arrow") else data)
    # A list stays objects, or one word or gap in it would change the type of all the rest.
    return _from_numpy(np.array(data, object) if isinstance(data, list | tuple) else data)


def _is_on_gpu(data: Any) -> bool:
    lends = hasattr(data, "__dlpack_device__") and data.__dlpack_device__()[0] in _DLPACK_GPUS
    return lends or hasattr(data, "__cuda_array_interface__")


def unit_of(values: Any) -> str:
    """Of an astropy column or quantity; "" for anything else."""
    return str(getattr(values, "unit", None) or "") if isinstance(values, np.ndarray) else ""


def is_plain_array(data: Any) -> bool:
    """Whether `np.asarray` would lose nothing: no names, no mask and no place on a GPU."""
    fields = getattr(getattr(data, "dtype", None), "names", None)
    return not (fields or hasattr(data, "columns") or hasattr(data, "mask") or _is_on_gpu(data))


def _array_frame(data: Any, title: str) -> Frame:
    resident = None
    if _is_on_gpu(data):
        from starfold_gpu.engines.cuda import borrow

        resident = borrow(data)
        check_size(*(*resident.shape, 0, 0)[:2])
        data = resident.get()
    try:
        array = np.ma.asarray(data, object) if isinstance(data, list | tuple) else _from_numpy(data)
    except ValueError as error:
        raise InputError(f"{title} must have rows of equal length: {error}") from error
    if array.ndim != 2:
        raise InputError(
            f"{title} must be a dense table of rows by columns, not {type(data).__name__} "
            f"with shape {array.shape}"
        )
    return Frame(
        array.shape, lambda index: array[:, index], None, lambda _: unit_of(data), resident
    )


def _arrow_frame(table: Any) -> Frame:
    def unit(index: int) -> str:
        return (table.schema.field(index).metadata or {}).get(b"unit", b"").decode()

    return Frame(
        table.shape, lambda index: from_arrow(table.column(index)), table.column_names, unit
    )


def as_frame(data: Any, title: str = "the table") -> Frame:
    if isinstance(data, Frame):
        return data
    if hasattr(data, "columns") and hasattr(data, "to_arrow"):  # Polars and cuDF
        names = list(data.columns)
        return Frame(data.shape, lambda index: as_column(data[names[index]]), list(map(str, names)))
    if hasattr(data, "column_names"):
        return _arrow_frame(data)
    if hasattr(data, "iloc") and getattr(data, "ndim", 0) == 2:
        return Frame(
            data.shape,
            lambda index: _from_pandas(data.iloc[:, index]),
            list(map(str, data.columns)),
        )
    if fields := getattr(data, "colnames", None) or getattr(
        getattr(data, "dtype", None), "names", None
    ):
        return Frame(
            (len(data), len(fields)),
            lambda index: _from_numpy(data[fields[index]]),
            list(fields),
            lambda index: unit_of(data[fields[index]]),
        )
    return _array_frame(data, title)
