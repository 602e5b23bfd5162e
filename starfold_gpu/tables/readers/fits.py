"""FITS tables: binary, ASCII and column-oriented."""

from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from starfold_gpu.tables.frames import check_size
from starfold_gpu.tables.names import pick_table, select_columns
from starfold_gpu.tables.readers.content import open_binary
from starfold_gpu.tables.readers.request import Request


def _name_columns(header: Any) -> dict[str, str]:
    """The standard lets a name be absent or repeated, and astropy does not. Each new name's old."""
    given = [str(header.get(f"TTYPE{i + 1}") or f"col{i}") for i in range(header["TFIELDS"])]
    places = select_columns(None, given)
    for name, index in places.items():
        header[f"TTYPE{index + 1}"] = name
    return {name: given[index] for name, index in places.items()}


def _take_nulls(hdu: Any) -> dict[str, Any]:
    """Away from astropy, which would look for them among the scaled values."""
    nulls = {}
    for column in hdu.columns:
        if isinstance(hdu, fits.TableHDU):
            hdu.data.field(column.name)  # converted from text now, which needs the null
        nulls[column.name], column.null = column.null, None
    return nulls


def _gaps(hdu: Any, name: str, null: Any) -> Any:
    """A null is a value as stored, before any scaling."""
    column = hdu.columns[name]
    stored = hdu.data.view(np.ndarray)[name]
    if isinstance(hdu, fits.TableHDU):
        return np.isin(np.strings.strip(stored), [b"", str(null or "").strip().encode()])
    if column.format.format == "L":
        return stored == 0
    if stored.dtype.kind == "f":
        return np.isnan(stored)
    is_integer = column.format.format in "BIJK"
    return stored == null if is_integer and isinstance(null, int) else False


def _as_rows(column: Any) -> Any:
    cell = column[0]
    values = cell.reshape(len(cell)) if cell.size == len(cell) else cell
    kind = MaskedColumn if np.ma.is_masked(values) else Table.Column
    return kind(values, column.name, unit=column.unit, description=column.description)


def _is_column_oriented(table: Any) -> bool:
    """One row whose every cell is a whole column, as TOPCAT's colfits and IDL write it."""
    lengths = {column.shape[1:2] for column in table.itercols()}
    return len(table) == 1 and len(lengths) == 1 and lengths != {()}


def read_fits(path: Path, request: Request) -> Any:
    with open_binary(path) as source, fits.open(source, character_as_bytes=True) as file:
        kinds = fits.BinTableHDU, fits.TableHDU
        hdu = pick_table([(u.name, u) for u in file if isinstance(u, kinds)], request.table)
        check_size(hdu.header["NAXIS2"], 0)
        given, nulls = _name_columns(hdu.header), _take_nulls(hdu)
        mapped = Table.read(hdu, mask_invalid=False, unit_parse_strict="silent")  # not yet read
        names = mapped.colnames
        chosen = request.select([given.get(name, name) for name in names])
        table = mapped[[names[index] for index in chosen.values()]]
        # The rest, such as sky coordinates, are what astropy made of several stored columns.
        for name in nulls.keys() & table.colnames:
            if np.any(gaps := _gaps(hdu, name, nulls[name])):
                mask = np.ma.getmaskarray(table[name]) | np.reshape(gaps, table[name].shape)
                table[name] = MaskedColumn(table[name], mask=mask)
        table.rename_columns(table.colnames, list(chosen))
        if _is_column_oriented(mapped):
            return Table(list(map(_as_rows, table.itercols())), meta=table.meta)
        return table
