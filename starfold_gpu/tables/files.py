"""Catalogue files as astropy tables. A file's first bytes say its format, whatever its name."""

import os
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from starfold_gpu.errors import InputError
from starfold_gpu.tables.frames import check_size
from starfold_gpu.tables.names import pick_table
from starfold_gpu.tables.readers import arrays, content, described, parquet
from starfold_gpu.tables.readers.delimited import read_delimited
from starfold_gpu.tables.readers.fits import read_fits
from starfold_gpu.tables.readers.request import Request

Reader = Callable[[Path, Request], Any]

_IPAC = rb"\A(\xef\xbb\xbf)?(\s*\\.*\n)*\s*\|.*\|\s*\n\|[\s-]*(?i:[cdfilr][a-z]*)[\s-]*\|"
_READERS: dict[bytes, Reader] = {
    rb"\ASIMPLE  =": read_fits,
    rb"\APAR1": parquet.read_parquet,
    rb"\A\x89HDF\r\n": arrays.read_hdf5,
    rb"\A\x93NUMPY": arrays.read_npy,
    rb"(?s)\APK\x03\x04.{26}[^\0]{1,255}?\.npy": arrays.read_npz,
    rb"\A[^<\n]{0,8}\s*<[^\0]*?<?VOTABLE": described.read_votable,
    rb"\A[^#\n]{0,3}# %ECSV": described.read_ecsv,
    rb"(\A|[\r\n])Byte-by-byte Description of file": described.read_cds,
    _IPAC: described.read_ipac,
}
_WITH_ONE_TABLE = (
    *(parquet.read_parquet, arrays.read_npy),
    *(described.read_ecsv, described.read_cds, described.read_ipac),
)
_NOT_READ = {
    rb"(?s)\APK.*(xl/|opendocument\.spreadsheet)|\A\xd0\xcf\x11\xe0": (
        'a spreadsheet. Save the sheet as "CSV UTF-8"'
    ),
    rb"\APK(\x03\x04|\x05\x06)": "a zip archive. Unpack it, and name the table in it",
    rb"(?s)\A.{257}ustar": "a tar archive. Unpack it, and name the table in it",
    rb"\A\xfd7zXZ": "compressed with xz. Unpack it with `unxz`",
    rb"\AARROW1": "a Feather file. Convert it with pandas.read_feather(file).to_parquet(...)",
    rb"\A\x80[\x02-\x05]": "a pickle, which could run code. Save the table as Parquet",
    rb'\A\s*(\[\s*)?\{\s*"': "JSON. Convert it with pandas.read_json(file).to_parquet(...)",
    rb"(?i)\A\s*<(!doctype html|html)": "a web page, perhaps from a download that failed",
    rb"\A(\xff\xfe|\xfe\xff)": (
        'UTF-16 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet), or convert it with '
        "`iconv -f utf-16 -t utf-8`"
    ),
    rb"\0": "neither a table format that is known nor UTF-8 text",
}


def _reader_of(path: Path) -> Reader:
    if path.is_dir():
        return parquet.read_parquet_folder
    head = content.head(path)
    for signature, reader in _READERS.items():
        if re.search(signature, head):
            return reader
    for signature, what in _NOT_READ.items():
        if re.search(signature, head):
            raise InputError(f"it is {what}")
    return described.read_cds if described.has_readme(path) else read_delimited


def read_file(path: str | os.PathLike[str], request: Request) -> Any:
    file, reader = Path(path).expanduser(), None
    if not (file.is_file() or file.is_dir()):
        raise FileNotFoundError(f"there is no file {file}")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="astropy")  # of archives' liberties with units
            warnings.filterwarnings("error", "File may have been truncated")
            reader = _reader_of(file)
            if request.sets_layout and reader is not read_delimited:
                raise InputError("it describes its own columns, so it takes no header or separator")
            if reader in _WITH_ONE_TABLE:
                pick_table([(file.name, None)], request.table)
            return reader(file, request)
    except MemoryError:
        raise InputError(f"cannot read {file}: it does not fit in memory") from None
    except Exception as error:
        # A library may meet a damaged file with an error of any type. Our own reader may not.
        if reader is read_delimited and not isinstance(error, InputError | OSError):
            raise
        raise InputError(f"cannot read {file}: {str(error) or type(error).__name__}") from error


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    table: str | int | None = None,
    exact: Sequence[str] = (),
    separator: str | None = None,
    header: int | Literal["auto"] | None = "auto",
) -> Any:
    """Read a catalogue file into an astropy table.

    It reads FITS, VOTable, ECSV, Parquet, HDF5, IPAC, CDS, SExtractor, NumPy's files and
    delimited text. The content decides the format, and any of them may be gzipped.

    Parameters
    ----------
    path : str or path-like
        A local file, or a folder of Parquet parts.
    columns : sequence of str, optional
        Read only these, at most 4,096. The rows are the same whichever they are.
    table : str or int, optional
        In a file of several tables, one's name, or its number from 1.
    exact : sequence of str, optional
        Columns of delimited text that hold names, so that "007" stays as it is.
    separator : str, optional
        What separates the cells of delimited text; " " is any run of spaces and tabs. By default
        it is found from the rows.
    header : int, None or "auto", default "auto"
        The line of delimited text that names the columns, counting from 1. With None there is
        none, and they are `col0`, `col1` and so on.

    Returns
    -------
    astropy.table.Table
        With the file's units, and with its gaps masked.

    Raises
    ------
    InputError
        If the file is damaged or ambiguous. The message names the cause, and the line in
        delimited text.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> with open("stars.csv", "w") as file:
    ...     print("name,plx,pmra", "007,1.5,-3.0", "008,,2.5", sep="\\n", file=file)
    >>> stars = starfold.read_table("stars.csv", ["name", "plx"], exact=["name"])
    >>> stars["name"].tolist(), stars["plx"].tolist()
    (['007', '008'], [1.5, None])
    """
    request = Request(columns, table, exact, separator, header)
    check_size(0, 0 if columns is None else len(columns))
    return read_file(path, request)
