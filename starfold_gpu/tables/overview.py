"""What a table holds, column by column."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from starfold_gpu.tables.frames import as_frame
from starfold_gpu.tables.placeholders import find_placeholder

# How archives name the standard error of a column.
_ERROR_NAMES = (
    *("e_{}", "{}_err", "{}_error", "{}err", "err_{}", "sig_{}", "sigma_{}", "{}_sigma", "{}_unc"),
    "{}_e",
)


def _likely_error(name: str, names: Sequence[str]) -> str | None:
    by_case = {other.casefold(): other for other in names} | {other: other for other in names}
    spellings = (pattern.format(name) for pattern in _ERROR_NAMES)
    return next(
        (by_case[key] for s in spellings for key in (s, s.casefold()) if key in by_case), None
    )


def describe_columns(table: Any) -> list[dict[str, Any]]:
    frame, described = as_frame(table), []
    names = frame.names or []
    for index, name in enumerate(names):
        column = frame.column(index)
        vector = column.ndim > 1 or (
            column.dtype.kind == "O" and column.size and np.ndim(column.data[0])
        )
        numeric = not vector and column.dtype.kind in "fiub"
        values = column.compressed()
        values = values[np.isfinite(values)] if numeric else values
        ranged = numeric and len(values)
        pile = find_placeholder(values.astype(float)[:, None], 0) if ranged else None
        described.append(
            {
                "name": name,
                "type": "vector"
                if vector
                else re.sub(r"^(str|bytes|object).*", "text", column.dtype.name),
                "unit": frame.unit(index),
                "min": values.min().item() if ranged else None,
                "max": values.max().item() if ranged else None,
                "gaps": None if vector else len(column) - len(values),
                "error": _likely_error(name, names),
                "placeholder": pile[0] if pile else None,
            }
        )
    return described
