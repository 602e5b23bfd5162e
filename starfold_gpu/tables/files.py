"""Catalogue files as astropy tables. A file's first bytes say its format, whatever its name."""

import os
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from starfold_gpu.errors import InputError
from starfold_gpu.tables.frames import as_frame, check_size
from starfold_gpu.tables.names import find_columns

HEAD_BYTES = 2**18
Wanted = Sequence[str] | None

_SIGNATURES = {
    "fits": rb"\ASIMPLE  =",
    "parquet": rb"\APAR1",
    "hdf5": rb"\A\x89HDF\r\n",
    "votable": rb"\A[^<\n]{0,8}\s*<[^\0]*?<?VOTABLE",
    "ascii.ecsv": rb"\A[^#\n]{0,3}# %ECSV",
    "ascii.cds": rb"(?m)^Byte-by-byte Description of file",
    "ascii.ipac": rb"\A(\s*\\.*\n)*\s*\|.*\|\s*\n\|\s*(?i:[cdfilr][a-z]*)[\s-]*\|",
}


def _chosen(names: Sequence[str], wanted: Wanted) -> list[str]:
    return list(names) if wanted is None else [names[i] for i in find_columns(wanted, names)]


def _pick(tables: dict[str, Any], choice: str | int | None) -> Any:
    """`choice` is a name, or a number that counts the file's tables from 1."""
    listed = ", ".join(f"{number}: {name!r}" for number, name in enumerate(tables, 1))
    if not tables:
        raise InputError("it holds no table")
    if choice is None and len(tables) > 1:
        raise InputError(
            f"it holds several tables ({listed}). Choose with --table (table= in Python)"
        )
    by_name = {name.casefold().lstrip("/"): table for name, table in tables.items()}
    by_number = {str(number): table for number, table in enumerate(tables.values(), 1)}
    key = "1" if choice is None else str(choice).casefold().lstrip("/")
    if key not in (known := by_name | by_number):
        raise InputError(f"it has no table {choice!r}. Its tables are {listed}")
    return known[key]


def _numbered(named: Sequence[tuple[str | None, Any]]) -> dict[str, Any]:
    names = [name for name, _ in named]
    return {
        name if name and names.count(name) == 1 else f"{name or 'table'} {number}": table
        for number, (name, table) in enumerate(named, 1)
    }


def _from_arrow(arrow: Any) -> Any:
    from astropy.table import Column, MaskedColumn, Table

    frame, columns = as_frame(arrow), []
    for index, name in enumerate(arrow.column_names):
        values = frame.column(index)
        if arrow.schema.field(index).type in (pa.string(), pa.large_string()):
            values = np.ma.array(values.filled("").astype(str), mask=values.mask)
        kind = MaskedColumn if np.ma.is_masked(values) else Column
        columns.append(kind(values, name, unit=frame.unit(index) or None))
    return Table(columns, copy=False)


def _read_parquet(path: Path, wanted: Wanted) -> Any:
    import pyarrow.parquet as pq
    from astropy.table import Table

    with pq.ParquetFile(path) as file:
        check_size(file.metadata.num_rows, len(wanted or ()))
        chosen = _chosen(file.schema_arrow.names, wanted)
        if b"table_meta_yaml" not in (file.schema_arrow.metadata or {}):
            return _from_arrow(file.read(chosen).select(chosen))
    # astropy's own files keep units and masks apart from their columns.
    return Table.read(path, format="parquet", include_names=wanted and chosen)


def _read_fits(path: Path, wanted: Wanted, choice: str | int | None) -> Any:
    from astropy.io import fits
    from astropy.table import MaskedColumn, Table

    with fits.open(path, character_as_bytes=True) as file:
        kinds = fits.BinTableHDU, fits.TableHDU
        hdu = _pick(
            _numbered([(unit.name, unit) for unit in file if isinstance(unit, kinds)]), choice
        )
        check_size(hdu.header["NAXIS2"], len(wanted or ()))
        mapped = Table.read(
            hdu, mask_invalid=False, unit_parse_strict="silent"
        )  # not yet in memory
        table = mapped[_chosen(mapped.colnames, wanted)]
        for name in set(table.colnames).intersection(hdu.columns.names):
            values, stored = np.ma.getdata(table[name]), hdu.columns[name]
            gaps = np.isnan(values) if values.dtype.kind == "f" else False
            if isinstance(
                stored.null, int
            ):  # the standard gives it unscaled, astropy reads it scaled
                gaps |= values == stored.null * (stored.bscale or 1) + (stored.bzero or 0)
            if np.any(gaps):
                table[name] = MaskedColumn(table[name], mask=np.ma.getmaskarray(table[name]) | gaps)
        return table


def _read_votable(path: Path, choice: str | int | None) -> Any:
    from astropy.io import votable

    tables = [
        (table.name, table) for table in votable.parse(str(path), verify="ignore").iter_tables()
    ]
    return _pick(_numbered(tables), choice).to_table(use_names_over_ids=True)


def _read_hdf5(path: Path, wanted: Wanted, choice: str | int | None) -> Any:
    """A table is a compound dataset, or else a group with a dataset for each column."""
    import h5py
    from astropy.table import Table

    with h5py.File(path) as file:
        nodes: list[Any] = []
        file.visititems(lambda _, node: nodes.append(node))
        datasets = [n for n in nodes if isinstance(n, h5py.Dataset) and n.ndim]
        if compound := {node.name: node.name for node in datasets if node.dtype.names}:
            return Table.read(file, path=_pick(compound, choice), format="hdf5")
        group = _pick({node.parent.name: node.parent for node in datasets}, choice)
        names = [name for name, node in group.items() if node in datasets]
        return Table({name: group[name][:] for name in _chosen(names, wanted)})


def _read(path: Path, wanted: Wanted, choice: str | int | None, exact: Collection[str]) -> Any:
    from astropy.table import Table

    from starfold_gpu.tables.delimited import read_delimited

    with pa.input_stream(path) as stream:  # decompresses by the file's suffix
        head = stream.read(HEAD_BYTES)
        kind = next((name for name, start in _SIGNATURES.items() if re.search(start, head)), None)
        if kind not in ("fits", "votable", "hdf5"):
            _pick({path.name: None}, choice)
        if kind is None:
            return _from_arrow(read_delimited(head + stream.read(), wanted, exact))
    match kind:
        case "fits":
            return _read_fits(path, wanted, choice)
        case "parquet":
            return _read_parquet(path, wanted)
        case "hdf5":
            return _read_hdf5(path, wanted, choice)
        case "votable":
            return _read_votable(path, choice)
    return Table.read(path, format=kind, guess=False, encoding="utf-8-sig")


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    table: str | int | None = None,
    exact: Sequence[str] = (),
) -> Any:
    """Read FITS, VOTable, ECSV, CSV, TSV, Parquet, HDF5, IPAC or CDS into an astropy `Table`.

    Args:
        path: A local file; text formats and FITS may be gzipped.
        columns: Read only these.
        table: In a file of several tables, one's name, or its number from 1.
        exact: Columns of a CSV or TSV file that hold names, so that "007" stays as it is.
    """
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    wanted = None if columns is None else list(dict.fromkeys(columns))
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="astropy")  # of archives' liberties with units
            warnings.filterwarnings("error", "File may have been truncated")
            found = _read(file, wanted, table, list(dict.fromkeys(exact)))
        return found if wanted is None else found[_chosen(found.colnames, wanted)]
    except (ValueError, TypeError, OSError, EOFError, KeyError, Warning) as error:
        raise InputError(f"cannot read {file}: {error}") from error
