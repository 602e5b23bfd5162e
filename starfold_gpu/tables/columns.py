"""The columns that a user asks for: a table's own, or expressions of them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.tables import arithmetic, expressions
from starfold_gpu.tables.frames import Frame, check_size
from starfold_gpu.tables.names import find_column, find_columns, no_such_column, plain
from starfold_gpu.tables.numeric import as_matrix
from starfold_gpu.tables.placeholders import blank

_QUOTING = "In an expression, put quotes around a name that is not one word, as in 'BP-RP'"


@dataclass(frozen=True)
class Column:
    name: str
    sources: tuple[int, ...]  # the table's columns that it is made from
    expression: expressions.Node | None = None


def _parsed(text: str, names: Sequence[str], known: Collection[str]) -> expressions.Node:
    if text.isidentifier():
        raise no_such_column(text, names)
    try:
        node = expressions.parse(text)
    except InputError as error:
        absent = no_such_column(text, names)
        raise InputError(f"{absent}. Nor can it be an expression: {error}") from None
    for name in expressions.names_in(node):
        if plain(name) not in known:
            raise InputError(
                f"{no_such_column(text, names)}. Nor can it be an expression: there is no column "
                f"{name!r}. {_QUOTING}"
            )
    return node


def parse_expressions(texts: Sequence[str], names: Sequence[str]) -> dict[str, expressions.Node]:
    """Those of the texts that are no column's name."""
    known = set(map(plain, names))
    return {text: _parsed(text.strip(), names, known) for text in texts if plain(text) not in known}


def check_names(given: Any, option: str) -> list[str]:
    listed = not isinstance(given, str) and hasattr(given, "__iter__")
    if not listed or not all(isinstance(name, str) for name in given):
        raise InputTypeError(f"{option} must be a list of names, not {given!r}")
    return list(given)


def find_or_parse(texts: Sequence[str], names: Sequence[str]) -> list[Column]:
    parsed, found = parse_expressions(texts, names), list[Column]()
    places = iter(find_columns([text for text in texts if text not in parsed], names))
    for text in texts:
        if text not in parsed:
            found.append(Column(names[place := next(places)].strip(), (place,)))
            continue
        sources = (find_column(name, names) for name in expressions.names_in(parsed[text]))
        if (column := Column(text.strip(), tuple(sources), parsed[text])) in found:
            raise InputError(f"column {text!r} is asked for twice")
        found.append(column)
    return found


def name_by_place(place: int) -> str:
    """Of a column in a table that has no names."""
    return f"x{place}"


def own_column(frame: Frame, place: int) -> Column:
    name = name_by_place(place) if frame.names is None else frame.names[place].strip()
    return Column(name, (place,))


def choose_columns(frame: Frame, columns: Any, other_uses: Sequence[Any] = ()) -> list[Column]:
    """By default, all but those that have another use. Those can never be fitted."""
    if frame.names is None:
        if columns is not None:
            raise InputError(
                "columns= picks by name, and this table has no names: index it instead"
            )
        return [own_column(frame, place) for place in range(frame.shape[1])]
    used = {find_column(name, frame.names) for name in other_uses if isinstance(name, str)}
    if columns is None:
        return [own_column(frame, place) for place in range(frame.shape[1]) if place not in used]
    check_size(frame.shape[0], len(texts := check_names(columns, "columns")))
    chosen = find_or_parse(texts, frame.names)
    for column in chosen:
        if column.expression is None and column.sources[0] in used:
            raise InputError(f"column {column.name!r} cannot both be fitted and have another use")
    return chosen


def compute(
    frame: Frame,
    column: Column,
    missing: Mapping[int, Sequence[float]],
    with_errors: Collection[int] = (),
) -> arithmetic.Term:
    """An expression's values, after the `missing` values of each source have become NaN."""
    assert column.expression is not None
    terms = {}
    for name, place in zip(expressions.names_in(column.expression), column.sources, strict=True):
        values = as_matrix(frame, [place])[:, 0]
        values[np.isinf(values)] = np.nan
        blank(values, missing[place])
        terms[name] = arithmetic.source(
            values, frame.unit(place), place if place in with_errors else None
        )
    return expressions.evaluate(column.expression, terms)


def unit_text(term: arithmetic.Term) -> str:
    return "" if term.unit is None else str(term.unit)
