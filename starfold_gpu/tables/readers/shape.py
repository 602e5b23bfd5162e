"""A text table's separator, width and columns of numbers, from a sample of its lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from astropy.units import Unit, UnrecognizedUnit

from starfold_gpu.tables.readers.cells import is_number, is_word
from starfold_gpu.tables.readers.lines import SPACES, Lines, split

SEPARATORS = "\t;|,"  # in the order they are tried: a comma may also mark decimals
SAMPLE_LINES = 50  # from the top, and as many spread over the rest


@dataclass(frozen=True)
class Shape:
    separator: str
    width: int
    numeric: list[int]  # the columns with at least as many numbers as words
    trailing: bool  # rows end in a separator, which the header may lack
    row_names: bool  # rows begin with a quote, as R's names do, and those have no name above

    def align(self, cells: Sequence[str]) -> list[str] | None:
        """A header's cell for each column, if it has as many."""
        cells = [cell.strip() for cell in cells]
        if len(cells) == self.width - 1 and (self.trailing or self.row_names):
            return [*cells, ""] if self.trailing else ["", *cells]
        fits = len(cells) >= self.width and not any(cells[self.width :])
        return cells[: self.width] if fits else None

    def cut(self, text: str) -> list[str] | None:
        return self.align(split(text, self.separator))

    def _over_numbers(self, cells: Sequence[str]) -> list[str]:
        return [cells[index] for index in self.numeric] or list(cells)

    def are_names(self, cells: Sequence[str]) -> bool:
        """More words than numbers stand over the numbers, and not one mark of a gap repeated."""
        own = self._over_numbers(cells)
        words = list(filter(is_word, own))
        repeated = len(words) > 1 and len(set(words)) == 1
        return len(words) > sum(map(is_number, own)) and not repeated

    def is_title(self, cells: Sequence[str]) -> bool:
        """A spreadsheet pads a title with empty cells. A header may lack the first name only."""
        own = [cells[index] for index in self.numeric if index] or list(cells[1:])
        return bool(own) and 2 * own.count("") >= len(own)

    def are_units(self, cells: Sequence[str]) -> bool:
        """Single letters do not show it: J, H and K are units, but more often names."""
        own = list(filter(None, map(bare_unit, self._over_numbers(cells))))
        parsed = (Unit(cell, parse_strict="silent") for cell in own)
        return (
            bool(self.numeric)
            and any(is_word(cell) and len(cell) > 1 for cell in own)
            and not any(map(is_number, cells))
            and not any(isinstance(unit, UnrecognizedUnit) for unit in parsed)
        )


def bare_unit(cell: str) -> str:
    """Without the brackets that people put round it. Dashes stand for none."""
    return re.sub(r"^[\[(](.*)[\])]$", r"\1", cell).strip("-")


def _is_numeric(column: Sequence[str]) -> bool:
    others = [cell for cell in column if not is_number(cell)]
    return len(column) - len(others) >= max(1, sum(map(is_word, others)))


def _measure(sample: Sequence[str], separator: str) -> Shape:
    cut = [[cell.strip() for cell in split(text, separator)] for text in sample]
    counts = Counter(map(len, cut))
    width = max(counts, key=lambda own: (counts[own], own))
    columns = list(zip(*(cells for cells in cut if len(cells) == width), strict=True))
    numeric = [index for index, column in enumerate(columns) if _is_numeric(column)]
    quoted = all(text.startswith('"') for text in sample)
    return Shape(separator, width, numeric, trailing=not any(columns[-1]), row_names=quoted)


def possible_shapes(lines: Lines, separator: str | None) -> list[Shape]:
    """Of the separators that cut the lines, those that leave numbers, if any does."""
    spread = np.linspace(0, len(lines.filled) - 1, SAMPLE_LINES).astype(int)
    sample = [lines[i] for i in np.union1d(lines.filled[:SAMPLE_LINES], lines.filled[spread])]
    if separator is not None:
        return [_measure(sample, separator)]
    shapes = [_measure(sample, own) for own in SEPARATORS + SPACES]
    cutting = [shape for shape in shapes if shape.width > 1]
    serving = [shape for shape in cutting if shape.numeric] or cutting
    # Spaces stand in cells and round them, so they separate only where no mark does.
    if any(not shape.separator.isspace() for shape in serving):
        return [shape for shape in serving if shape.separator != SPACES]
    if blanks := [shape for shape in cutting if shape.separator.isspace()]:
        return sorted(blanks, key=lambda shape: not shape.numeric)
    # A table of one column, unless a line with a mark in it shows that rows are cut short.
    return [max(shapes[:-1], key=lambda shape: any(shape.separator in text for text in sample))]
