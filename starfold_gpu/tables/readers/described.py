"""Text formats that describe their own columns, through astropy: VOTable, ECSV, IPAC and CDS."""

import fnmatch
import re
from pathlib import Path
from typing import Any

from astropy.io import ascii, votable

from starfold_gpu.errors import InputError
from starfold_gpu.tables.names import pick_table
from starfold_gpu.tables.readers.content import open_binary, read_text
from starfold_gpu.tables.readers.request import Request

_DESCRIBED = re.compile(r"(?mi)^Byte-by-byte Description of file: *(.*)")


class _CdsHeader(ascii.cds.CdsHeader):
    """Dashes are a gap in any column of numbers, though only some ReadMes say so."""

    def get_cols(self, lines: list[str]) -> None:
        super().get_cols(lines)
        if numeric := [col.name for col in self.cols if issubclass(col.type, ascii.NumType)]:
            self.data.fill_values += [("-" * length, "0", *numeric) for length in range(1, 5)]


class _Cds(ascii.Cds):
    header_class = _CdsHeader


def _read(path: Path, kind: str, request: Request, **options: Any) -> Any:
    lines = read_text(path).split("\n")
    return request.select_from(ascii.read(lines, format=kind, guess=False, **options))


def read_votable(path: Path, request: Request) -> Any:
    with open_binary(path) as source:
        tables = [(t.name, t) for t in votable.parse(source, verify="ignore").iter_tables()]
    return request.select_from(pick_table(tables, request.table).to_table(use_names_over_ids=True))


def read_ecsv(path: Path, request: Request) -> Any:
    """The standard's gap is an empty cell, but Gaia's bulk files have `null`."""
    return _read(path, "ecsv", request, fill_values=[("", "0"), ("null", "0")])


def read_ipac(path: Path, request: Request) -> Any:
    return _read(path, "ipac", request)


def _described_files(readme: str) -> list[str]:
    return [name for names in _DESCRIBED.findall(readme) for name in re.findall(r"[^,\s]+", names)]


def has_readme(path: Path) -> bool:
    """Whether it is a table of fixed widths that a CDS ReadMe beside it describes."""
    readme, name = path.with_name("ReadMe"), path.name.removesuffix(".gz")
    described = _described_files(readme.read_text("ascii", "replace")) if readme.is_file() else []
    return any(fnmatch.fnmatch(name, pattern) for pattern in described)


def read_cds(path: Path, request: Request) -> Any:
    """The description heads the file, as in a journal's table, or is in the ReadMe."""
    text, reader = read_text(path), ascii.get_reader(_Cds, fill_values=[("", "0")])
    if not (described := _described_files(text)):
        reader.header.readme = read_text(path.with_name("ReadMe")).split("\n")
        reader.data.table_name = path.name
    elif text.rstrip().rpartition("\n")[2].startswith("(End)"):
        raise InputError(
            f"it is a catalogue's ReadMe. Keep it beside its table, and name that: "
            f"{', '.join(described)}"
        )
    return request.select_from(reader.read([line for line in text.split("\n") if line.strip()]))
