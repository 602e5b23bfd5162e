"""The lines of a text table, and how a separator and quotes cut them into cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from starfold_gpu.errors import InputError

SPACES = " "  # as a separator, any run of spaces and tabs

_BLANK = r"^[\s,;|]*$"
_COMMENT = r"^( *#|\s*#[^\t]*$)"  # between tabs, # starts a cell that follows an empty one
_SPREADSHEET_ERROR = r"^\s*#(N/A|[A-Z/0]+[!?])"  # a cell such as #DIV/0!, and no comment


def matching(texts: Any, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Lines:
    """Consecutive lines of a file. An index counts them from 0, and a number is the file's."""

    texts: Any
    filled: np.ndarray  # the indices of those that are neither comments nor blank
    comments: np.ndarray
    first_number: int = 1

    @classmethod
    def of(cls, text: str) -> Self:
        texts = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
        skipped = matching(texts, f"{_BLANK}|{_COMMENT}")
        comments = np.flatnonzero(skipped)
        comments = comments[matching(texts.take(comments), _COMMENT)]
        cells = matching(texts.take(comments), _SPREADSHEET_ERROR)
        skipped[comments[cells]] = False
        return cls(texts, np.flatnonzero(~skipped), comments[~cells])

    def between(self, start: int, stop: int) -> "Lines":
        filled, comments = (
            own[slice(*own.searchsorted([start, stop]))] - start
            for own in (self.filled, self.comments)
        )
        return Lines(self.texts[start:stop], filled, comments, self.first_number + start)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> str:
        return self.texts[index].as_py()

    def name(self, index: int) -> str:
        return f"line {self.first_number + index}"

    def show(self, index: int) -> str:
        text = self[index].strip()
        return f"{self.name(index)} ({text[:40] + '...' * (len(text) > 40)!r})"


class Record(NamedTuple):
    """A header or row. It has several lines if a quoted cell does."""

    start: int
    stop: int
    cells: list[str]


def _parse(texts: Iterator[str], separator: str, *, strict: bool) -> tuple[list[str], int]:
    """The cells of the first record, and how many lines it takes."""
    if separator == SPACES:
        texts = (text.replace("\t", " ").strip() for text in texts)
    else:  # the library allows spaces before a quoted cell, but not after it
        padding = re.compile(f'" +(?={re.escape(separator)}|$)')
        texts = (padding.sub('"', text) for text in texts) if strict else texts
    lines = (text + "\n" for text in texts)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    return next(reader), reader.line_num


def split(text: str, separator: str) -> list[str]:
    """One line's cells. If a quote is left open, the last one ends with the line's end."""
    if '"' not in text or len(text) > csv.field_size_limit():
        return text.split(None if separator == SPACES else separator)
    return _parse(iter([text]), separator, strict=False)[0]


def record_at(lines: Lines, start: int, separator: str, width: int) -> Record:
    """A quote alone in a cell is a ditto mark. Any other must close, and hide no row."""
    text = lines[start]
    try:
        cells = split(text, separator)
        if not cells[-1].endswith("\n"):
            return Record(start, start + 1, cells)
        literal = text.split(None if separator == SPACES else separator)
        if [cell.strip() for cell in literal if '"' in cell] == ['"']:
            return Record(start, start + 1, literal)
        cells, count = _parse(
            map(lines.__getitem__, range(start, len(lines))), separator, strict=True
        )
    except csv.Error as error:
        raise InputError(
            f"{lines.show(start)} opens a quote that does not close at the end of a cell: close "
            "or remove it"
        ) from error
    # Two stray quotes in one column hold a row's worth of separators between them.
    if any("\n" in cell and cell.count(separator) >= width - 1 for cell in cells):
        raise InputError(
            f"{lines.show(start)} opens a quote that runs over what may be rows, to "
            f"{lines.name(start + count - 1)}: close it on its own line, or remove it"
        )
    return Record(start, start + count, cells)


def records(lines: Lines, starts: np.ndarray, separator: str, width: int) -> Iterator[Record]:
    """The records that begin at `starts`, but for those of them that lie within another."""
    stop = 0
    for start in map(int, starts):
        if start >= stop:
            record = record_at(lines, start, separator, width)
            stop = record.stop
            yield record


def _is_regular(texts: Any, separator: str) -> np.ndarray:
    """Whether Arrow would cut each line as `record_at` does."""
    mark = f"\\x{ord(separator):02x}"
    bare = r'[^"\s]\S*' if separator == SPACES else f'( *[^" {mark}][^{mark}]*| *)'
    cell = f'("([^"]|"")*"|{bare})'
    return matching(texts, f"^{cell}({mark}{cell})*$")


def regular_rows(
    lines: Lines, indices: np.ndarray, separator: str, width: int
) -> tuple[Any, np.ndarray]:
    """Those lines as rows of strict CSV, and the index of each row's first line."""
    unbroken = len(indices) and indices[-1] - indices[0] == len(indices) - 1
    rows = lines.texts.slice(indices[0], len(indices)) if unbroken else lines.texts.take(indices)
    odd = matching(rows, '"')
    if separator == SPACES:
        words = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(rows))
        rows = pc.if_else(odd, rows, pc.binary_join(words, pa.scalar(SPACES, rows.type)))
    if odd.any():
        odd &= ~_is_regular(rows, separator)
    if not odd.any():
        return rows, indices
    kept, written = np.ones(len(lines), bool), []
    for record in records(lines, indices[odd], separator, width):
        kept[record.start + 1 : record.stop] = False
        written.append(separator.join('"' + c.replace('"', '""') + '"' for c in record.cells))
    kept = kept[indices]
    rows = pc.replace_with_mask(rows.filter(kept), odd[kept], pa.array(written, rows.type))
    return rows, indices[kept]
