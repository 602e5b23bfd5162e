"""Numeric columns from delimited text, as spreadsheets and archives write it."""

import csv
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from starfold_gpu.tables.names import find_columns, plain

SEPARATORS = ",;\t|"
HEADER_LINES = 1000  # searched for the header, below titles and comments
MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "--", "\\n")

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
_EMPTY_LINES = re.compile(rb"\n[ \t,;|]*\r?(?=\n|\Z)")
_NUMBER = r"^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


class Header(NamedTuple):
    names: list[str]
    separator: str
    end: int


def _find_header(data: bytes, wanted: Sequence[str]) -> Header:
    """The line and separator that give most of the wanted names; of equals, the most columns."""
    sought, best, best_rank = set(map(plain, wanted)), Header([], ",", 0), (0, 0)
    for line in itertools.islice(_LINE.finditer(data), HEADER_LINES):
        text = line[1][: csv.field_size_limit()].decode("utf-8-sig", "replace").lstrip("# ")
        for separator in SEPARATORS:
            names = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
            rank = len(sought & set(map(plain, names))), len(names)
            if rank > best_rank:
                best, best_rank = Header(names, separator, line.end()), rank
    return best


def _first(column: Any, condition: Any) -> tuple[int, str] | None:
    row = pc.index(condition, True).as_py()
    return None if row < 0 else (row, column[row].as_py())


def _cleaned(name: str, column: Any) -> Any:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column))
    text = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    text = pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)
    if found := _first(column, pc.invert(pc.match_substring_regex(text, _NUMBER))):
        raise TypeError(
            f"column {name!r} holds text: {found[1]!r} in row {found[0]} (counting from 0 below "
            "the header). Real numbers are needed, with no units or thousands separators"
        )
    return text


def _check_decimal_mark(columns: dict[str, Any]) -> None:
    """Commas are decimal marks only if no value has a point and some cannot mark thousands."""
    values = pa.chunked_array(
        [c for column in columns.values() for c in column.chunks], pa.string()
    )
    with_comma = values.filter(pc.match_substring(values, ","))
    if not len(with_comma):
        return
    example, remedy = with_comma[0].as_py(), "Save the numbers with decimal points and no commas"
    if point := _first(values, pc.match_substring(values, ".")):
        raise ValueError(f"the numbers mix commas and points: {example!r}, {point[1]!r}. {remedy}")
    if pc.all(pc.match_substring_regex(with_comma, _THOUSANDS)).as_py():
        raise ValueError(f"the comma in {example!r} may mark decimals or thousands. {remedy}")


def read_delimited(data: bytes, wanted: Sequence[str]) -> Any:
    """An Arrow table of float64 columns, under the names that were asked for."""
    if b"\0" in data[:4096]:
        raise ValueError("it is neither Parquet nor UTF-8 text. Save it as 'CSV UTF-8'")
    header = _find_header(data, wanted)
    if not header.names:
        raise ValueError("the file is empty")
    indices = [str(index) for index in find_columns(wanted, header.names)]
    body = _EMPTY_LINES.sub(b"", b"\n" + data[header.end :])
    if not body:
        raise ValueError("there are no rows below the header")
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(header.names))))),
        pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=indices, column_types=dict.fromkeys(indices, pa.string())
        ),
    )
    columns = {name: _cleaned(name, text) for name, text in zip(wanted, table.columns, strict=True)}
    _check_decimal_mark(columns)
    return pa.table(
        {
            name: pc.replace_substring(text, ",", ".").cast("float64")
            for name, text in columns.items()
        }
    )
