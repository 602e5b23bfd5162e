"""Delimited text. Each line is a header, a comment, blank or a row, or else the error names it."""

import itertools
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from starfold_gpu.errors import InputError
from starfold_gpu.tables.frames import check_size
from starfold_gpu.tables.names import pick_table, select_columns
from starfold_gpu.tables.readers.arrow import as_astropy
from starfold_gpu.tables.readers.cells import holds_only_digits, typed_columns
from starfold_gpu.tables.readers.content import read_text
from starfold_gpu.tables.readers.header import Header, find_header
from starfold_gpu.tables.readers.lines import Lines, matching, regular_rows
from starfold_gpu.tables.readers.request import Request

BLOCK_BYTES = 2**20
FOOT_ROWS = 3  # where a spreadsheet's totals and means are looked for
FEWEST_SUMMED = 10  # rows, below which one may equal the others' sum by chance

_NEW_TABLE = r"^#Table(\t|\d+\s*$)"  # VizieR's and SkyServer's
_TOTAL = r'(?i)^[\s,;|"]*((grand |sub)?totals?|sum|mean|average|median):?"? *[\s,;|]'


def _tables(lines: Lines) -> list[tuple[str | None, Lines]]:
    marks = lines.comments[matching(lines.texts.take(lines.comments), _NEW_TABLE)].tolist()
    tables = []
    for start, stop in itertools.pairwise([0, *marks, len(lines)]):
        if len((own := lines.between(start, stop)).filled):
            top = "\n".join(own.texts[:2].to_pylist())
            name = re.match(r"#Table\t.*\n#Name: *(.*)", top) or re.match(r"#(Table\d+)", top)
            tables.append((name[1].strip() if name else None, own))
    return tables or [(None, lines)]


def _below(lines: Lines, header: Header) -> np.ndarray:
    """The lines that are left to be rows. Files that were joined repeat their header."""
    indices = lines.filled[lines.filled >= header.rows_start]
    if header.text is None:
        return indices
    return indices[pc.not_equal(lines.texts, header.text).to_numpy(zero_copy_only=False)[indices]]


def _cut(rows: Any, header: Header, places: list[int]) -> list[Any]:
    """The text of the cells at those places. Arrow checks every row's width, whichever they are."""
    whole = pa.LargeListArray.from_arrays([0, len(rows)], rows)
    body = pc.binary_join(whole, pa.scalar("\n", rows.type))[0].as_buffer()
    keys, longest = list(map(str, places)), pc.max(pc.binary_length(rows)).as_py()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(len(header.names)))),
            block_size=max(BLOCK_BYTES, 2 * longest),
        ),
        pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=keys, column_types=dict.fromkeys(keys, pa.string())
        ),
    )
    return table.combine_chunks().columns


def _count_cells(rows: Any, separator: str) -> np.ndarray:
    mark = f"\\x{ord(separator):02x}"
    unquoted = pc.replace_substring_regex(rows, f'(^|{mark})"([^"]|"")*"', r"\1")
    return pc.count_substring(unquoted, separator).to_numpy() + 1


def _labelled_totals(rows: Any) -> int | None:
    """A label that rows further up have too is a value, such as the kind of an eclipse."""
    foot = max(len(rows) - FOOT_ROWS, 1)
    labelled = np.flatnonzero(matching(rows[foot:], _TOTAL))
    return foot + labelled[0] if len(labelled) and not matching(rows[:foot], _TOTAL).any() else None


def _ends_in_sums(columns: Collection[Any]) -> bool:
    """To a thousandth, as a spreadsheet sums before it rounds."""
    pairs = [
        (column[-1].as_py(), pc.sum(column[:-1].cast("float64", safe=False)).as_py())
        for column in columns
        if len(column) > FEWEST_SUMMED and column.type != pa.string()
    ]
    agree = [math.isclose(*pair, rel_tol=1e-3) for pair in pairs if all(pair)]
    return len(agree) > 1 and all(agree)


def read_delimited(path: Path, request: Request) -> Any:
    lines = pick_table(_tables(Lines.of(read_text(path))), request.table)
    header = find_header(lines, request)
    names = [name or f"col{index}" for index, name in enumerate(header.names)]
    chosen, exact = request.select(names), select_columns(list(set(request.exact)), names)
    rows, indices = regular_rows(lines, _below(lines, header), header.separator, len(names))
    if not len(rows):
        raise InputError("there are no rows below the header")
    check_size(len(rows), 0)
    try:
        cells = _cut(rows, header, list(chosen.values()))
    except pa.ArrowInvalid as error:
        counts = _count_cells(rows, header.separator)
        row = np.flatnonzero(counts != len(names))[0]
        raise InputError(
            f"{lines.show(indices[row])} has {counts[row]} cells separated by "
            f"{header.separator!r}, and the table has {len(names)} columns. Mend it, or put # "
            "before it if it is no row"
        ) from error
    kept_exact = [name for name, place in chosen.items() if place in exact.values()]
    texts = dict(zip(chosen, cells, strict=True))
    kept_exact += [name for name in request.only_carried(names) if holds_only_digits(texts[name])]
    columns = typed_columns(texts, kept_exact)
    totals = len(rows) - 1 if _ends_in_sums(columns.values()) else _labelled_totals(rows)
    if totals is not None:
        raise InputError(
            f"{lines.show(indices[totals])} holds totals of the rows above it. Delete it, or put "
            "# before it"
        )
    if request.columns is None:  # a separator at the end of each line makes no column
        columns = {
            name: column
            for name, column in columns.items()
            if header.names[chosen[name]] or column.null_count < len(column)
        }
    units = dict(enumerate(header.units))
    return as_astropy(columns, [units.get(chosen[name], "") for name in columns])
