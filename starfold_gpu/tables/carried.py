"""Columns that go with the rows into a result, though no fit sees them, and the user's panels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.tables.columns import Column, check_names, find_or_parse, own_column
from starfold_gpu.tables.encoding import refuse_placeholders
from starfold_gpu.tables.frames import Frame, unit_of
from starfold_gpu.tables.labels import as_labels, pick_column
from starfold_gpu.tables.numeric import as_floats, is_real, text_error
from starfold_gpu.tables.placeholders import matches
from starfold_gpu.tables.selection import Selection, sources_of

Panels = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class CarriedColumn:
    """By input row."""

    name: str
    values: np.ndarray  # floats with NaN in their gaps, exact integers, booleans or text
    missing: np.ndarray
    unit: str = ""
    period: float = 0.0
    shares_with: str = ""  # a fitted column that is made from one of the same columns

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind == "U"

    @property
    def masked(self) -> np.ma.MaskedArray:
        return np.ma.array(self.values, mask=self.missing)


def _pairs(plot: Any) -> list[list[str]]:
    pairs = [] if plot is None else plot
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and list(map(type, pair)).count(str) == len(pair) == 2
        for pair in pairs
    ):
        raise InputTypeError(
            f'plot must be a list of (x, y) names, as in [("BP-RP", "Gmag")], not {plot!r}'
        )
    return list(map(list, pairs))


def _with_given(frame: Frame, given: Mapping[str, Any]) -> Frame:
    """The frame, named if it was not, and followed by columns that were given as values."""
    width, values = frame.shape[1], list(given.values())
    names = [own_column(frame, place).name for place in range(width)]
    for name in set(check_names(given, "the keys of carry")).intersection(names):
        raise InputError(f"carry gives values for {name!r}, and the table has such a column")
    added = [pick_column(frame, own, f"the carried {name!r}") for name, own in given.items()]
    return Frame(
        (frame.shape[0], width + len(added)),
        lambda place: frame.column(place) if place < width else added[place - width],
        [*names, *given],
        lambda place: frame.unit(place) if place < width else unit_of(values[place - width]),
    )


@dataclass(frozen=True)
class Carrying:
    """What `carry` and `plot` ask for."""

    frame: Frame
    listed: Sequence[Column] = ()
    plotted: Sequence[Sequence[Column]] = ()

    @classmethod
    def of(cls, frame: Frame, carry: Any, plot: Any) -> "Carrying":
        texts, pairs = [] if carry is None else check_names(carry, "carry"), _pairs(plot)
        if not texts and not pairs:
            return cls(frame)
        if texts and frame.names is None and not isinstance(carry, Mapping):
            raise InputError(
                'this table has no names, so carry needs values, as in carry={"age": ages}'
            )
        frame = _with_given(frame, carry if isinstance(carry, Mapping) else {})
        names = frame.names or ()
        plotted = [[find_or_parse([text], names)[0] for text in pair] for pair in pairs]
        return cls(frame, find_or_parse(texts, names), plotted)

    def columns(self, fitted: Sequence[Column]) -> list[Column]:
        plotted = (own for pair in self.plotted for own in pair if own not in fitted)
        return list(dict.fromkeys([*self.listed, *plotted]))

    def read(
        self, selection: Selection, rows: np.ndarray, *, keep_placeholders: bool
    ) -> tuple[tuple[CarriedColumn, ...], Panels]:
        if not keep_placeholders:
            for source in sources_of(self.frame, selection.carried):
                _refuse_placeholders(_read(selection, source), rows)
        carried = tuple(_read(selection, column) for column in selection.carried)
        panels = tuple(dict.fromkeys((x.name, y.name) for x, y in self.plotted))
        for column in carried:
            if column.is_text and any(column.name in pair for pair in panels):
                raise text_error(column.masked, f"column {column.name!r} cannot be plotted: it")
        return carried, panels


def _as_stored(column: np.ma.MaskedArray, title: str) -> np.ma.MaskedArray:
    kind = column.dtype.kind
    present = [own for own in column.compressed() if own is not None] if kind == "O" else []
    if kind == "M" and column.ndim == 1:
        return np.ma.array(column.data.astype(str), mask=column.mask | np.isnat(column.data))
    numbers = kind == "O" and all(map(is_real, present))
    whole = numbers and all(isinstance(own, int | np.integer) or own != own for own in present)
    if column.ndim != 1 or kind in "fcm" or (numbers and not whole):
        return np.ma.masked_invalid(as_floats(column, title))
    return as_labels(column, title)


def _read(selection: Selection, column: Column) -> CarriedColumn:
    frame, encoding = selection.frame, selection.encoding([column])
    if column.expression is None:
        (place,) = column.sources
        given, unit = frame.column(place), frame.unit(place)
    else:
        matrix, (unit,), _ = selection.values([column])
        given = np.ma.array(matrix[:, 0])
    stored = _as_stored(given, f"the carried column {column.name!r}")
    values, missing = stored.data, np.ma.getmaskarray(stored)
    for code in encoding.missing[0] if values.dtype.kind in "fiu" else ():
        missing = missing | (matches(values, code) if values.dtype.kind == "f" else values == code)
    if values.dtype.kind == "f":
        values = np.where(missing, np.nan, values)
    shared = (own.name for own in selection.fitted if set(own.sources) & set(column.sources))
    period = encoding.periods[0] or 0.0
    return CarriedColumn(column.name, values, missing, unit, period, next(shared, ""))


def _refuse_placeholders(column: CarriedColumn, rows: np.ndarray) -> None:
    """A finding of rows at -9999 would look tight. Integers are spared, as they may be flags."""
    if column.values.dtype.kind == "f" and len(present := rows[~column.missing[rows]]):
        refuse_placeholders(column.values[present, None], [column.name])
