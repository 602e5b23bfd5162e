"""What names a text table's columns, and where its rows begin.

Names are words that stand over numbers. Only the lines above the first row can hold them, so no
row is ever passed over, and nothing here depends on which columns are asked for.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from astropy.io.ascii.sextractor import SExtractorHeader

from starfold_gpu.errors import InputError
from starfold_gpu.tables.readers.cells import is_number, is_word
from starfold_gpu.tables.readers.lines import SPACES, Lines, Record, record_at, records, split
from starfold_gpu.tables.readers.request import Request
from starfold_gpu.tables.readers.shape import Shape, bare_unit, possible_shapes

TITLE_LINES = 1000  # the most that are searched for the names

_RULE = re.compile(r"(?=.*(---|===|(?<!-)-(?!-)))[-=+:\s,;|]+")
_SEXTRACTOR = re.compile(r"#\s*(\d+)\s+[A-Za-z][-\w]*(\s+([^-+.\d\s]|\d+[a-z]).*)?\s*")
_GIVE_THE_LINE = "Give the line of the names with --header (header= in Python)"


class Header(NamedTuple):
    separator: str
    names: Sequence[str]  # one for each cell of a row; blank where the file gives none
    units: Sequence[str] = ()
    rows_start: int = 0  # the index of the first line that may be a row
    text: str | None = None  # of its line, which joined files repeat


def _uncommented(lines: Lines, index: int) -> str:
    return lines[index].lstrip().lstrip("#")


def _ambiguous(lines: Lines, first: int, second: int) -> InputError:
    return InputError(
        f"{lines.show(first)} and {lines.show(second)} could each name the columns. "
        f"{_GIVE_THE_LINE}, and put # before any line below it that is no row"
    )


def _with_units(lines: Lines, shape: Shape, index: int, names: list[str], stop: int) -> Header:
    """Under the names may come their units, a rule of dashes, or both as in VizieR."""
    below = lines.filled[lines.filled >= stop][:2].tolist()
    ruled = [bool(_RULE.fullmatch(lines[own])) for own in below]
    header = Header(shape.separator, names, (), stop, lines[index])
    if ruled[:1] == [True]:
        return header._replace(rows_start=below[0] + 1)
    if below and (cells := shape.cut(lines[below[0]])):
        if ruled[1:] == [True] and not any(map(is_number, cells)):
            return header._replace(units=cells, rows_start=below[1] + 1)
        if shape.are_units(cells) and cells != names:
            return header._replace(units=list(map(bare_unit, cells)), rows_start=below[0] + 1)
    return header


def _in_comments(lines: Lines, shape: Shape, first_row: int) -> dict[int, Header]:
    """The first or the last comment above the rows, not counting rules, rows and units."""
    found: dict[int, Header | None] = {}
    last = None
    for index in lines.comments[lines.comments < first_row].tolist():
        text = _uncommented(lines, index)
        cells = shape.cut(text)
        if cells and last and not last.units and shape.are_units(cells):
            last = found[max(found)] = last._replace(units=list(map(bare_unit, cells)))
        elif cells and shape.are_names(cells):
            last = found[index] = Header(shape.separator, cells, rows_start=index + 1)
        elif not cells and any(map(str.isalnum, text)):
            last = found[index] = None
    ends = (min(found), max(found)) if found else ()
    return {index: header for index in ends if (header := found[index])}


def _first_record(lines: Lines, shape: Shape) -> Record | None:
    """Titles apart, the first that is as wide as the rows."""
    for record in records(lines, lines.filled[:TITLE_LINES], shape.separator, shape.width):
        cells = shape.align(record.cells)
        if cells and not shape.is_title(cells) and not _RULE.fullmatch(lines[record.start]):
            return record._replace(cells=cells)
    return None


def _on_own_line(lines: Lines, shape: Shape, record: Record) -> Header:
    """It must be the only line that could be the names."""
    if not shape.numeric and (commented := _in_comments(lines, shape, record.start)):
        raise _ambiguous(lines, max(commented), record.start)
    header = _with_units(lines, shape, record.start, record.cells, record.stop)
    for index in lines.filled[lines.filled >= header.rows_start][:1].tolist():
        row = shape.cut(lines[index])
        if row and row != record.cells and shape.numeric and shape.are_names(row):
            raise _ambiguous(lines, record.start, index)
    return header


def _check_titles(lines: Lines, separator: str, stop: int) -> None:
    """Otherwise a short table above a long one would pass for its titles."""
    for index in lines.filled[lines.filled < stop]:
        cells = [cell.strip() for cell in split(lines[index], separator)]
        if sum(map(is_number, cells)) > max(1, sum(map(is_word, cells))):
            raise InputError(
                f"{lines.show(index)} looks like a row, but stands above the names in "
                f"{lines.name(stop)}. A file may hold one table. {_GIVE_THE_LINE}"
            )


def _found(lines: Lines, shape: Shape) -> Header:
    record = _first_record(lines, shape)
    if record and shape.are_names(record.cells):
        _check_titles(lines, shape.separator, record.start)
        return _on_own_line(lines, shape, record)
    # Under commented names, a line that is mostly empty is a row and no title.
    top = records(lines, lines.filled[:TITLE_LINES], shape.separator, shape.width)
    first = next((own.start for own in top if shape.align(own.cells)), lines.filled[0])
    commented = _in_comments(lines, shape, first)
    if len(commented) > 1:
        raise _ambiguous(lines, *commented)
    if not commented:
        raise InputError(
            f"it has no header line: {lines.show(record.start if record else first)} looks like a "
            f"row, and no line above it has {shape.width} names. {_GIVE_THE_LINE}, or say "
            f"--no-header (header=None). If {shape.separator!r} is not what separates the cells, "
            "give --separator (separator=)"
        )
    index, header = commented.popitem()
    _check_titles(lines, shape.separator, index)
    return header


def _given(lines: Lines, shape: Shape, index: int) -> Header:
    if index in lines.filled:
        _, stop, cells = record_at(lines, index, shape.separator, shape.width)
    else:
        stop, cells = index + 1, split(_uncommented(lines, index), shape.separator)
    if not (names := shape.align(cells)):
        raise InputError(
            f"{lines.show(index)} has {len(cells)} names, and the rows have {shape.width} cells "
            f"separated by {shape.separator!r}"
        )
    return _with_units(lines, shape, index, names, stop)


def _sextractor(lines: Lines) -> Header | None:
    """Numbered comments, of which astropy makes a name for each element of a vector too."""
    comments = (lines[index] for index in lines.comments[lines.comments < lines.filled[0]])
    numbered = list(filter(None, map(_SEXTRACTOR.fullmatch, comments)))
    numbers, row = [int(match[1]) for match in numbered], split(lines[lines.filled[0]], SPACES)
    in_order = numbers[:1] == [1] and numbers == sorted(set(numbers))
    if len(numbers) < 2 or not in_order or not any(map(is_number, row)):
        return None
    header, width = SExtractorHeader(), max(len(row), numbers[-1])
    header.get_cols([*(match[0] for match in numbered), "0 " * width])
    return Header(SPACES, header.names, [column.unit or "" for column in header.cols])


def find_header(lines: Lines, request: Request) -> Header:
    index, body = None, lines
    if isinstance(request.header, int):
        index = request.header - lines.first_number
        if not 0 <= index < len(lines):
            raise InputError(f"line {request.header}, given as the header, is not in the table")
        body = lines.between(index + 1, len(lines))
    if not len(body.filled):
        empty = not len(lines.filled) and not len(lines.comments)
        raise InputError("the file is empty" if empty else "it has no rows")
    if (
        request.header == "auto"
        and request.separator in (None, SPACES)
        and (header := _sextractor(lines))
    ):
        return header
    shapes, errors = possible_shapes(body, request.separator), []
    if request.header is None:
        return Header(shapes[0].separator, [""] * shapes[0].width)
    for shape in shapes:
        try:
            return _found(lines, shape) if index is None else _given(lines, shape, index)
        except InputError as error:
            errors.append(error)
    raise errors[0]
