"""Writing an astropy table so that other programs read back what it holds."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.tables.frames import as_frame

FORMATS = ("fits", "parquet", "ecsv", "csv")
NAME_LENGTH = 64  # of a column in FITS, whose header cards hold 68 characters
_FORMULA = r"^([=+\-@\t\r])"  # what a spreadsheet would run


def _ascii(text: str) -> str:
    return "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)


def _fits_column(column: Any) -> Any:
    """FITS holds ASCII, and marks a missing integer by a value that must not be a real one."""
    masked = hasattr(column, "mask")
    if column.dtype == np.uint64 and masked:  # readers disagree on a null in an unsigned column
        column = column.astype(str)
    if column.dtype.kind == "U":
        levels, places = np.unique(np.asarray(np.ma.filled(column, "")), return_inverse=True)
        escaped = np.array(list(map(_ascii, levels.tolist())), "S")
        return type(column)(escaped[places], description=column.description)
    if masked and column.dtype.kind in "iub":
        column = column.astype(np.int32 if column.dtype == np.int32 else np.int64)
        column.fill_value = np.iinfo(column.dtype).min
    return column


def _fits_names(names: Sequence[str]) -> list[str]:
    """A long name keeps its end. Any that would then be alike begin with their column's number."""

    def ending(name: str, room: int) -> str:
        name = _ascii(name)[-room:]
        while len(name) + name.count("'") > room:  # a header doubles each quote
            name = name[1:]
        return name

    short = [ending(name, NAME_LENGTH) for name in names]
    while repeated := {name for name, count in Counter(short).items() if count > 1}:
        short = [
            f"c{number}_{ending(name, NAME_LENGTH - 8)}" if own in repeated else own
            for number, (name, own) in enumerate(zip(names, short, strict=True), 1)
        ]
    return short


def _write_fits(table: Any, path: Path) -> None:
    from astropy.table import Table

    columns = {}
    for name, short in zip(table.colnames, _fits_names(table.colnames), strict=True):
        columns[short] = _fits_column(table[name].copy(copy_data=False))
        if short != _ascii(name):
            columns[short].description = _ascii(name)
    meta = {
        key: _ascii(value) if isinstance(value, str) else value for key, value in table.meta.items()
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "It is strongly recommended that column names")
        Table(columns, meta=meta, copy=False).write(path, format="fits")


def _as_arrow(table: Any) -> Any:
    import pyarrow as pa

    frame = as_frame(table)
    columns = [frame.column(index) for index in range(frame.shape[1])]
    arrays = [pa.array(np.ascontiguousarray(c.data), mask=np.ma.getmaskarray(c)) for c in columns]
    fields = [
        pa.field(name, array.type, metadata={"unit": frame.unit(index)})
        for index, (name, array) in enumerate(zip(table.colnames, arrays, strict=True))
    ]
    return pa.table(
        arrays, pa.schema(fields, {key: str(value) for key, value in table.meta.items()})
    )


def _write_csv(table: Any, path: Path) -> None:
    """CSV has no header that all readers skip, so the verdict and the run are columns."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    def inert(text: Any) -> Any:
        return pc.replace_substring_regex(text, _FORMULA, r"'\1")

    arrow, meta = _as_arrow(table), table.meta
    run = f"{meta['CREATOR']}, seed {meta['SEED']}, table {meta['INPUTSHA'][:12]}"
    columns = [inert(column) if column.type == pa.string() else column for column in arrow.columns]
    columns += [pa.repeat(text, len(table)) for text in (meta["VERDICT"], run)]
    names = inert(pa.array([*arrow.column_names, "verdict", "run"])).to_pylist()
    pyarrow.csv.write_csv(pa.table(columns, names), path)


def table_format(path: Path) -> str:
    if (kind := path.suffix.lower().lstrip(".")) not in FORMATS:
        raise InputError(f"{path.name} must end in one of {', '.join('.' + f for f in FORMATS)}")
    return kind


def write_table(table: Any, path: Path) -> None:
    match table_format(path):
        case "fits":
            _write_fits(table, path)
        case "parquet":
            import pyarrow.parquet as pq

            pq.write_table(_as_arrow(table), path)
        case "ecsv":
            with path.open("w", encoding="utf-8", newline="") as file:
                table.write(file, format="ascii.ecsv")
        case "csv":
            _write_csv(table, path)
