"""The rows of a table that a run can use, and the refusal of tables that it cannot."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, TypedDict

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.config import MIN_ROWS
from starfold_gpu.tables import covariances
from starfold_gpu.tables.encoding import (
    ColumnEncoding,
    Names,
    declare,
    refuse_placeholders,
    refuse_undeclared_angles,
)
from starfold_gpu.tables.errors import check_errors, given_errors, named_errors
from starfold_gpu.tables.frames import Frame, as_frame, check_size
from starfold_gpu.tables.holdout import DEFAULT_SHARE, hold_out
from starfold_gpu.tables.labels import number_units, pick_column, refuse_identifiers
from starfold_gpu.tables.names import find_column, find_columns
from starfold_gpu.tables.numeric import as_floats, as_matrix, name_column

MIN_COLUMNS = 2


class TableOptions(TypedDict, total=False):
    """How to read a table; `recover` describes each."""

    columns: Sequence[str] | None
    errors: Sequence[str | float | None] | None
    units: Any
    missing: float | Sequence[float] | Mapping[Any, Any] | None
    periodic: Mapping[Any, float] | None
    keep_placeholders: bool


class LeftOut(IntEnum):
    KEPT = 0
    MISSING_VALUE = 1
    PLACEHOLDER = 2
    MISSING_ERROR = 3
    HELD_OUT = 4


@dataclass(frozen=True)
class Part:
    """Complete rows of the input."""

    matrix: np.ndarray  # float64
    rows: np.ndarray  # where they are in the input
    unit_ids: np.ndarray | None


@dataclass(frozen=True)
class KeptTable(Part):
    names: Names
    column_units: tuple[str, ...]
    reading: ColumnEncoding
    errors: np.ndarray | None  # deviations (row, column), or covariances (row, column, column)
    left_out: np.ndarray  # by input row
    held_out: Part | None
    resident: Any  # the input on a GPU, if the kept rows are its own


def choose_columns(frame: Frame, columns: Any, other_uses: Sequence[Any] = ()) -> list[int]:
    """By default, all but those that have another use. Those can never be fitted."""
    if frame.names is None:
        if columns is not None:
            raise InputError(
                "columns= picks by name, and this table has no names: index it instead"
            )
        return list(range(frame.shape[1]))
    used = {find_column(name, frame.names) for name in other_uses if isinstance(name, str)}
    if columns is None:
        return [index for index in range(frame.shape[1]) if index not in used]
    if isinstance(columns, str) or not all(isinstance(name, str) for name in columns):
        raise InputTypeError(f"columns must be a list of names, not {columns!r}")
    check_size(frame.shape[0], len(columns))
    chosen = find_columns(list(columns), frame.names)
    for index in used.intersection(chosen):
        raise InputError(
            f"column {frame.names[index]!r} cannot both be fitted and have another use"
        )
    return chosen


def _too_few_rows(matrix: np.ndarray, left_out: np.ndarray, names: Names) -> InputError:
    message = f"at least {MIN_ROWS} rows are needed, and the table has {len(matrix)}"
    if left_out.any():
        message += f", of which {(left_out == LeftOut.KEPT).sum()} can be used"
    if (gaps := (~np.isfinite(matrix)).sum(axis=0)).any():
        count = "every row" if gaps.max() == len(matrix) else f"{gaps.max()} rows"
        message += f": {name_column(names, int(gaps.argmax()))} is missing or not finite in {count}"
    elif left_out.any():
        message += ": the others are held out, or lack an error"
    return InputError(message)


def _blank(matrix: np.ndarray, errors: Sequence[np.ndarray], reading: ColumnEncoding) -> np.ndarray:
    """Turn placeholders into NaN, and say what each row lacks. Of several reasons, the first."""
    left_out = np.where(
        np.isfinite(matrix).all(axis=1), LeftOut.KEPT, LeftOut.MISSING_VALUE
    ).astype(np.int8)
    reading.blank(matrix)
    for arrays, reason in (([matrix], LeftOut.PLACEHOLDER), (errors, LeftOut.MISSING_ERROR)):
        for values in arrays:
            left_out[(left_out == LeftOut.KEPT) & ~np.isfinite(values).all(axis=1)] = reason
    return left_out


def _held_rows(
    frame: Frame, complete: np.ndarray, unit_ids: np.ndarray | None, share: Any, by: Any, seed: int
) -> np.ndarray:
    order = None if by is None else as_floats(pick_column(frame, by, "holdout_by"), "holdout_by")
    if order is not None and (lacking := np.flatnonzero(complete & np.isnan(order))).size:
        raise InputError(f"holdout_by is missing in row {lacking[0]} (counting from 0)")
    share = checks.fraction("holdout", DEFAULT_SHARE if share is None else share)
    return complete & hold_out(
        np.arange(len(complete)) if unit_ids is None else unit_ids, share, order, seed
    )


def _kept_errors(
    errors: np.ndarray,
    correlations: covariances.Correlations,
    kept: np.ndarray,
    names: Names,
    title: str,
) -> np.ndarray:
    """From deviations or covariances by input row."""
    if errors.ndim == 2:
        check_errors(errors[kept], np.flatnonzero(kept), names, title)
        if not correlations:
            return errors[kept]
        errors = covariances.with_correlations(errors, correlations)
    elif correlations:
        raise InputError("X_err holds covariances, so it takes no correlations")
    covariances.check_covariances(errors, kept)
    return errors[kept]


def keep_rows(
    data: Any,
    *,
    columns: Any = None,
    errors: Any = None,
    units: Any = None,
    missing: Any = None,
    periodic: Any = None,
    keep_placeholders: bool = False,
    x_err: Any = None,
    correlations: Any = None,
    holdout: float | None = None,
    holdout_by: Any = None,
    seed: int = 0,
    not_fitted: Sequence[Any] = (),
) -> KeptTable:
    frame = as_frame(data)
    error_names = [] if errors is None or isinstance(errors, str | numbers.Real) else [*errors]
    error_names += covariances.correlation_sources(correlations)
    if correlations and errors is None and x_err is None:
        raise InputError("correlations need the columns' errors too: give errors= (--errors)")
    other_uses = [*error_names, units, *not_fitted, holdout_by if columns is None else None]
    chosen = choose_columns(frame, columns, other_uses)
    if len(chosen) < MIN_COLUMNS:
        raise InputError(f"at least {MIN_COLUMNS} columns are needed, not {len(chosen)}")
    check_size(frame.shape[0], len(chosen))
    if columns is None:
        refuse_identifiers(frame, chosen)
    column_units = tuple(map(frame.unit, chosen))
    names = None if frame.names is None else [frame.names[index].strip() for index in chosen]
    matrix, reading = as_matrix(frame, chosen), declare(missing, periodic, names, len(chosen))
    measured = None if errors is None else named_errors(frame, errors, reading, names, column_units)
    pairs = covariances.read_correlations(frame, correlations or {}, reading, names)
    named = [own[:, None] for own in pairs.values()] + ([] if measured is None else [measured])
    left_out = _blank(matrix, named, reading)
    complete = left_out == LeftOut.KEPT
    unit_ids = None if units is None else number_units(frame, units, complete)
    holds_out = holdout is not None or holdout_by is not None
    if holds_out and complete.any():
        left_out[_held_rows(frame, complete, unit_ids, holdout, holdout_by, seed)] = (
            LeftOut.HELD_OUT
        )
    if len(rows := np.flatnonzero(left_out == LeftOut.KEPT)) < MIN_ROWS:
        raise _too_few_rows(matrix, left_out, names)

    def part(own: np.ndarray) -> Part:
        values = matrix if len(own) == len(matrix) else matrix[own]
        return Part(values, own, None if unit_ids is None else unit_ids[own])

    kept, held = part(rows), part(np.flatnonzero(left_out == LeftOut.HELD_OUT))
    if (kept.matrix == kept.matrix[0]).all():
        raise InputError("every column is constant, so all the rows are the same")
    if not checks.boolean("keep_placeholders", keep_placeholders):
        refuse_placeholders(kept.matrix, names)
    refuse_undeclared_angles(kept.matrix, reading, names)
    reading = reading.cut_for(kept.matrix)
    reading.unwrap(kept.matrix)
    reading.unwrap(held.matrix)
    if covariances.holds_matrices(x_err):
        measured = covariances.given_covariances(x_err, *matrix.shape)
    elif x_err is not None:
        measured = given_errors(x_err, len(matrix), names, column_units)
    if measured is not None:
        title = "the error" if x_err is None else "X_err"
        measured = _kept_errors(measured, pairs, left_out == LeftOut.KEPT, names, title)
    return KeptTable(
        **vars(kept),
        names=names,
        column_units=column_units,
        reading=reading,
        errors=measured,
        left_out=left_out,
        held_out=held if holds_out else None,
        resident=None if any(reading.periods) else frame.resident,
    )
