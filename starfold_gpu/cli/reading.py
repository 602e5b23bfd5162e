"""The table that a command's options name, and how they say to read it."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from starfold_gpu.errors import InputError
from starfold_gpu.tables.columns import find_or_parse
from starfold_gpu.tables.files import read_file
from starfold_gpu.tables.frames import check_size
from starfold_gpu.tables.readers.request import Request

# A table and its options, as `recover` and `find_clumps` take them.
Arguments = tuple[Any, dict[str, Any]]

_CONSTANT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def read_input(
    options: Namespace,
    columns: Sequence[str] | None = None,
    exact: Sequence[str] = (),
    **further: Sequence[str],
) -> Any:
    request = Request(columns, options.table, exact, options.separator, options.header, **further)
    return read_file(options.file, request)


def _missing_by_column(options: Namespace, asked: Sequence[str], table: Any) -> dict[str, Any]:
    """A value for all columns is for those within expressions, and not for their outcomes."""
    names, missing = table.colnames, dict[str, list[float]]()
    places = {place for own in asked for place in find_or_parse([own], names)[0].sources}
    for column, value in options.missing:
        for name in [column] if column else [names[place].strip() for place in sorted(places)]:
            missing.setdefault(name, []).append(value)
    return missing


def _split_errors(items: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns that they are the errors of, if they say so, and the errors."""
    if not any("=" in item[1:] for item in items):
        return [], list(items)
    pairs = [[part.strip() for part in item.split("=", 1)] for item in items]
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise InputError("--errors takes COLUMN=ERROR for all of its items, or for none")
    columns, errors = map(list, zip(*pairs, strict=True))
    if len(set(columns)) < len(columns):
        raise InputError("--errors names a column twice")
    return columns, errors


def _correlations(options: Namespace) -> dict[tuple[str, str], str]:
    by_pair = {(first, second): name for first, second, name in options.correlation}
    if len(by_pair) < len(options.correlation):
        raise InputError("--correlation is given twice for one pair of columns")
    return by_pair


def read_arguments(options: Namespace, *also_read: str | None) -> Arguments:
    check_size(0, len(options.columns))
    (erring, errors), correlations = _split_errors(options.errors or []), _correlations(options)
    # A number among the errors is a constant, unless the file has a column of that name.
    numbers = [item for item in errors if _CONSTANT.fullmatch(item)]
    measured = [*(item for item in errors if item not in numbers), *correlations.values()]
    names = list(filter(None, (options.id, options.units, options.truth)))
    asked = [*options.columns, *options.carry, *(name for pair in options.plot for name in pair)]
    wanted = list(filter(None, [*asked, *measured, *names, *also_read]))
    table = read_input(
        options, wanted, names, if_present=numbers, expressions=asked, carried=options.carry
    )
    constants = set(numbers) - set(map(str.strip, table.colnames))
    given = [float(item) if item in constants else item or None for item in errors]
    return table, {
        "columns": options.columns,
        "errors": dict(zip(erring, given, strict=True)) if erring else given or None,
        "carry": options.carry,
        "plot": options.plot,
        "correlations": correlations,
        "ids": options.id,
        "units": options.units,
        "truth": options.truth,
        "background": options.background,
        "missing": _missing_by_column(options, asked, table) if options.missing else {},
        "keep_placeholders": options.keep_placeholders,
        "periodic": dict(options.periodic),
    }
