"""The table that a command's options name, and how they say to read it."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from starfold_gpu.errors import InputError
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
    if_present: Sequence[str] = (),
) -> Any:
    request = Request(columns, options.table, exact, options.separator, options.header, if_present)
    return read_file(options.file, request)


def _missing_by_column(options: Namespace) -> dict[str, list[float]]:
    missing: dict[str, list[float]] = {}
    for column, value in options.missing:
        for name in [column] if column else options.columns:
            missing.setdefault(name, []).append(value)
    return missing


def _correlations(options: Namespace) -> dict[tuple[str, str], str]:
    by_pair = {(first, second): name for first, second, name in options.correlation}
    if len(by_pair) < len(options.correlation):
        raise InputError("--correlation is given twice for one pair of columns")
    return by_pair


def read_arguments(options: Namespace, *also_read: str | None) -> Arguments:
    check_size(0, len(options.columns))
    errors, correlations = options.errors or [], _correlations(options)
    # A number among the errors is a constant, unless the file has a column of that name.
    numbers = [item for item in errors if _CONSTANT.fullmatch(item)]
    measured = [*(item for item in errors if item not in numbers), *correlations.values()]
    names = list(filter(None, (options.id, options.units, options.truth)))
    wanted = list(filter(None, [*options.columns, *measured, *names, *also_read]))
    table = read_input(options, wanted, names, numbers)
    constants = set(numbers) - set(map(str.strip, table.colnames))
    return table, {
        "columns": options.columns,
        "errors": [float(item) if item in constants else item or None for item in errors] or None,
        "correlations": correlations,
        "ids": options.id,
        "units": options.units,
        "truth": options.truth,
        "background": options.background,
        "missing": _missing_by_column(options),
        "keep_placeholders": options.keep_placeholders,
        "periodic": dict(options.periodic),
    }
