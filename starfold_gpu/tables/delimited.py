"""Delimited text, as spreadsheets and archives write it."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from starfold_gpu.errors import InputError
from starfold_gpu.tables.names import find_columns, plain
from starfold_gpu.tables.numeric import NUMBER

SEPARATORS = "\t;|, "  # of two that cut the lines alike the earlier wins: a comma may mark decimals
HEADER_LINES = 1000  # searched for the header, below titles and comments
MISSING = ("", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "--", "\\n")

_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n|\Z)")
_EMPTY_LINES = re.compile(rb"\n[ \t,;|]*\r?(?=\n|\Z)")
_UNITS_AND_RULE = re.compile(rb"(?:([^\r\n]*)\r?\n)??(?=[^\n]*---)[- \t,;|]+\r?\n")  # VizieR's
_PADDING = re.compile(rb"(?m)^ +| +(?=[ \r\n]|\Z)")
_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


class Header(NamedTuple):
    names: list[str]
    separator: str
    end: int


def _fields(line: bytes, separator: str) -> list[str]:
    text = line[: csv.field_size_limit()].decode("utf-8-sig", "replace").strip(" ")
    return next(csv.reader([text], delimiter=separator, skipinitialspace=True))


def _find_header(data: bytes, wanted: Sequence[str]) -> Header:
    """The first line of words that is as wide as the rows; best, one with the wanted names."""
    lines = [
        m for m in itertools.islice(_LINE.finditer(data), HEADER_LINES) if m[1].strip(b" \t,;|")
    ]
    rows = [line[1] for line in lines if not line[1].startswith(b"#")]
    sought, best, best_rank = set(map(plain, wanted)), None, tuple[int, ...]()
    for separator in SEPARATORS:
        widths = Counter(len(_fields(row, separator)) for row in reversed(rows[-50:]))
        for number, line in enumerate(lines):
            names = _fields(line[1].removeprefix(b"\xef\xbb\xbf").lstrip(b"#"), separator)
            words = sum(not re.fullmatch(NUMBER, name) for name in map(plain, names) if name)
            fits = len(names) > 1 and 2 * widths[len(names)] > widths.total()
            named = 2 * words > len(names) and words == sum(map(bool, map(plain, names)))
            commented = line[1].startswith(b"#")
            # Of comments, only the last can be the header, and only if no row of words follows.
            order = number - len(lines) if commented else HEADER_LINES - number
            rank = (
                len(sought & set(map(plain, names))),
                fits,
                fits and separator != " ",
                named,
                order,
            )
            if words and rank > best_rank:
                best, best_rank = Header(names, separator, line.end()), rank
    if best is None:
        raise InputError("it has no header line" if lines else "the file is empty")
    return best


def _holds(column: Any, pattern: str) -> Any:
    return pc.match_substring_regex(column, pattern)


def _commas_mark_decimals(columns: Collection[Any]) -> bool:
    """Only if no number has a point, and some comma cannot mark thousands."""
    values = pa.chunked_array([c for column in columns for c in column.chunks], pa.string())
    with_comma = values.filter(pc.match_substring(values, ","))
    if not len(with_comma) or pc.any(pc.match_substring(values, ".")).as_py():
        return False
    return not pc.all(_holds(with_comma, _THOUSANDS)).as_py()


def _as_integers(text: Any) -> Any | None:
    for kind in (pa.int64(), pa.uint64()):
        try:
            return pc.utf8_ltrim(text, "+").cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _typed(columns: dict[str, Any], exact: Collection[str]) -> dict[str, Any]:
    """Numbers where a whole column holds them. In an `exact` column, only plain integers."""
    typed, numeric = {}, {}
    for name, column in columns.items():
        text = pc.utf8_trim_whitespace(column)
        lower = pc.replace_substring(pc.utf8_lower(text), "\N{MINUS SIGN}", "-")
        gaps = pc.is_in(lower, pa.array(MISSING))
        typed[name], lower = pc.if_else(gaps, None, text), pc.if_else(gaps, None, lower)
        pattern = r"^(0|-?[1-9]\d*)$" if name in exact else NUMBER
        if pc.all(_holds(lower, pattern), min_count=0).as_py():
            numeric[name] = lower
        elif name in exact:  # "NA" may be a class, or somebody's name
            typed[name] = pc.if_else(pc.equal(text, ""), None, text)
    decimal_commas = _commas_mark_decimals(numeric.values())
    for name, text in numeric.items():
        if (integers := _as_integers(text)) is not None:
            typed[name] = integers
        elif name not in exact and (decimal_commas or not pc.any(_holds(text, ",")).as_py()):
            typed[name] = pc.replace_substring(text, ",", ".").cast("float64")
    return typed


def read_delimited(data: bytes, wanted: Sequence[str] | None, exact: Collection[str]) -> Any:
    """An Arrow table of the wanted columns, or of all, with any units in its fields' metadata."""
    if b"\0" in data[:4096]:
        raise InputError("it is neither a table format that is known nor UTF-8 text")
    header = _find_header(data, wanted or ())
    names = [name.strip() or f"col{index}" for index, name in enumerate(header.names)]
    indices = find_columns(wanted or list(names), names)
    rule = _UNITS_AND_RULE.match(data, header.end)
    units = dict(enumerate(rule[1].decode().split(header.separator))) if rule and rule[1] else {}
    body = _EMPTY_LINES.sub(b"", b"\n" + data[rule.end() if rule else header.end :])
    if not body:
        raise InputError("there are no rows below the header")
    keys = list(map(str, indices))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(_PADDING.sub(b"", body) if header.separator == " " else body),
        pyarrow.csv.ReadOptions(column_names=list(map(str, range(len(names))))),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "skip" if row.text.startswith("#") else "error",
        ),
        pyarrow.csv.ConvertOptions(
            include_columns=keys, column_types=dict.fromkeys(keys, pa.string())
        ),
    )
    kept_exact = [names[index] for index in find_columns(list(exact), names)]
    columns = _typed(dict(zip((names[i] for i in indices), table.columns, strict=True)), kept_exact)
    fields = [
        pa.field(name, column.type, metadata={"unit": units.get(index, "").strip()})
        for index, (name, column) in zip(indices, columns.items(), strict=True)
    ]
    return pa.table(list(columns.values()), pa.schema(fields))
