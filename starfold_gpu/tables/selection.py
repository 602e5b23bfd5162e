"""The chosen columns of a table as one matrix, with what was declared of them and their sources."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.tables.arithmetic import Term
from starfold_gpu.tables.columns import Column, compute, own_column, unit_text
from starfold_gpu.tables.encoding import ColumnEncoding, Names, SourceColumn, declare
from starfold_gpu.tables.frames import Frame, check_size
from starfold_gpu.tables.numeric import as_matrix


class Values(NamedTuple):
    """Of some columns, by input row."""

    matrix: np.ndarray
    units: tuple[str, ...]
    terms: dict[int, Term]  # of the expressions, by their place in the matrix


def read_values(
    frame: Frame,
    columns: Sequence[Column],
    missing: dict[int, tuple[float, ...]],
    with_errors: Collection[int] = (),
) -> Values:
    """`missing` is for the sources of expressions. Other columns keep their placeholders."""
    check_size(frame.shape[0], len(columns))
    matrix = as_matrix(frame, [column.sources[0] for column in columns])
    units, terms = [frame.unit(column.sources[0]) for column in columns], {}
    for index, column in enumerate(columns):
        if column.expression is not None:
            terms[index] = term = compute(frame, column, missing, with_errors)
            matrix[:, index], units[index] = term.values, unit_text(term)
    return Values(matrix, tuple(units), terms)


def sources_of(frame: Frame, columns: Sequence[Column]) -> list[Column]:
    places = dict.fromkeys(place for column in columns for place in column.sources)
    return [own_column(frame, place) for place in places]


@dataclass(frozen=True)
class Selection:
    frame: Frame
    fitted: Sequence[Column]
    carried: Sequence[Column] = ()
    missing: Any = None
    periodic: Any = None
    unnamed: bool = False  # whether the frame's names are only ours

    def names(self, columns: Sequence[Column]) -> Names:
        return None if self.unnamed else [column.name for column in columns]

    @cached_property
    def _declared(self) -> tuple[dict[Column, int], ColumnEncoding]:
        """Of every column that an option may name, the fitted ones first."""
        asked = [*self.fitted, *self.carried]
        known = list(dict.fromkeys([*asked, *sources_of(self.frame, asked)]))
        names = [column.name for column in known] if self.carried else self.names(known)
        computed = [index for index, own in enumerate(known) if own.expression is not None]
        declared = declare(self.missing, self.periodic, names, len(known), computed)
        for column, period in zip(known, declared.periods, strict=True):
            if period and column not in asked:
                raise InputError(
                    f"periodic names {column.name!r}, which is only a part of an expression: name "
                    "the whole expression if that is an angle"
                )
        return {column: index for index, column in enumerate(known)}, declared

    def encoding(self, columns: Sequence[Column]) -> ColumnEncoding:
        places, declared = self._declared
        return declared.of([places[column] for column in columns])

    def missing_in_sources(self, columns: Sequence[Column]) -> dict[int, tuple[float, ...]]:
        sources = sources_of(self.frame, columns)
        places = [source.sources[0] for source in sources]
        return dict(zip(places, self.encoding(sources).missing, strict=True))

    def values(self, columns: Sequence[Column], with_errors: Collection[int] = ()) -> Values:
        return read_values(self.frame, columns, self.missing_in_sources(columns), with_errors)

    @property
    def reading(self) -> ColumnEncoding:
        """Of the fitted columns, with all that new rows need to repeat the expressions."""
        if all(column.expression is None for column in self.fitted):
            return self.encoding(self.fitted)
        missing = self.missing_in_sources(self.fitted)

        def source(place: int) -> SourceColumn:
            name = own_column(self.frame, place).name
            return SourceColumn(name, self.frame.unit(place), missing[place])

        sources = (() if c.expression is None else map(source, c.sources) for c in self.fitted)
        return replace(self.encoding(self.fitted), sources=tuple(map(tuple, sources)))
