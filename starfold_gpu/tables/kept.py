"""The rows of a table that a run can use, and the refusal of tables that it cannot."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputError
from starfold_gpu.method.config import MIN_ROWS
from starfold_gpu.tables import covariances
from starfold_gpu.tables.carried import CarriedColumn, Carrying, Panels
from starfold_gpu.tables.columns import choose_columns
from starfold_gpu.tables.encoding import (
    ColumnEncoding,
    Names,
    refuse_placeholders,
    refuse_undeclared_angles,
)
from starfold_gpu.tables.errors import given_errors
from starfold_gpu.tables.frames import Frame, as_frame, check_size
from starfold_gpu.tables.holdout import DEFAULT_SHARE, hold_out
from starfold_gpu.tables.labels import number_units, pick_column, refuse_identifiers
from starfold_gpu.tables.left_out import LeftOut, Undefined, blank_and_mark, mark_undefined
from starfold_gpu.tables.measured import NamedErrors, checked_errors, error_sources
from starfold_gpu.tables.numeric import as_floats, name_column
from starfold_gpu.tables.propagation import measured_columns
from starfold_gpu.tables.selection import Selection, sources_of

MIN_COLUMNS = 2

# For each fitted column in turn, or by the name of the column that it is the error of.
Errors = Sequence[str | float | None] | Mapping[Any, str | float | None]


class TableOptions(TypedDict, total=False):
    """How to read a table; `recover` describes each."""

    columns: Sequence[str] | None
    errors: Errors | None
    units: Any
    missing: float | Sequence[float] | Mapping[Any, Any] | None
    periodic: Mapping[Any, float] | None
    keep_placeholders: bool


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
    undefined: Undefined | None
    carried: tuple[CarriedColumn, ...]
    panels: Panels


def _too_few_rows(
    matrix: np.ndarray, left_out: np.ndarray, names: Names, undefined: Undefined | None
) -> InputError:
    message = f"at least {MIN_ROWS} rows are needed, and the table has {len(matrix)}"
    if left_out.any():
        message += f", of which {(left_out == LeftOut.KEPT).sum()} can be used"
    if (gaps := (~np.isfinite(matrix)).sum(axis=0)).any():
        count = "every row" if gaps.max() == len(matrix) else f"{gaps.max()} rows"
        message += f": {name_column(names, int(gaps.argmax()))} is missing or not finite in {count}"
    elif left_out.any():
        message += ": the others are held out, or lack an error"
    return InputError("; ".join([message, *(undefined.causes if undefined else ())]))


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


def _select(
    frame: Frame, columns: Any, other_uses: Sequence[Any], carrying: Carrying, **declared: Any
) -> Selection:
    fitted = choose_columns(frame, columns, other_uses)
    if columns is None:
        fitted = [column for column in fitted if column not in carrying.listed]
    if len(fitted) < MIN_COLUMNS:
        raise InputError(f"at least {MIN_COLUMNS} columns are needed, not {len(fitted)}")
    check_size(frame.shape[0], len(fitted))
    if columns is None:
        refuse_identifiers(frame, [column.sources[0] for column in fitted])
    carried = carrying.columns(fitted)
    return Selection(carrying.frame, fitted, carried, **declared, unnamed=frame.names is None)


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
    carry: Any = None,
    plot: Any = None,
) -> KeptTable:
    frame, error_names = as_frame(data), error_sources(errors, correlations)
    if correlations and errors is None and x_err is None:
        raise InputError("correlations need the columns' errors too: give errors= (--errors)")
    other_uses = [*error_names, units, *not_fitted, holdout_by if columns is None else None]
    carrying = Carrying.of(frame, carry, plot)
    selection = _select(frame, columns, other_uses, carrying, missing=missing, periodic=periodic)
    fitted, measured = selection.fitted, measured_columns(selection, errors)
    values = selection.values(fitted, measured.places if isinstance(errors, Mapping) else ())
    matrix, names, reading = values.matrix, selection.names(fitted), selection.reading
    named = NamedErrors(selection, measured, correlations, values)

    # Placeholders are looked for before any arithmetic, which would disguise them.
    left_out, sources = np.zeros(len(matrix), np.int8), sources_of(frame, fitted)
    raw = selection.values(sources).matrix if values.terms else matrix
    blank_and_mark(left_out, raw, selection.encoding(sources))
    undefined = mark_undefined(values, left_out)
    if values.terms:
        blank_and_mark(left_out, matrix, reading)
    named.mark_missing(left_out)
    complete = left_out == LeftOut.KEPT
    unit_ids = None if units is None else number_units(frame, units, complete)
    holds_out = holdout is not None or holdout_by is not None
    if holds_out and complete.any():
        left_out[_held_rows(frame, complete, unit_ids, holdout, holdout_by, seed)] = (
            LeftOut.HELD_OUT
        )
    if len(rows := np.flatnonzero(left_out == LeftOut.KEPT)) < MIN_ROWS:
        raise _too_few_rows(matrix, left_out, names, undefined)

    def part(own: np.ndarray) -> Part:
        values = matrix if len(own) == len(matrix) else matrix[own]
        return Part(values, own, None if unit_ids is None else unit_ids[own])

    kept, held = part(rows), part(np.flatnonzero(left_out == LeftOut.HELD_OUT))
    if (kept.matrix == kept.matrix[0]).all():
        raise InputError("every column is constant, so all the rows are the same")
    if not checks.boolean("keep_placeholders", keep_placeholders):
        refuse_placeholders(raw[rows] if values.terms else kept.matrix, selection.names(sources))
    refuse_undeclared_angles(kept.matrix, reading, names)
    reading = reading.cut_for(kept.matrix)
    reading.unwrap(kept.matrix)
    reading.unwrap(held.matrix)
    is_kept = left_out == LeftOut.KEPT
    kept_errors = named.of_rows(is_kept)
    if x_err is not None:
        given = (
            covariances.given_covariances(x_err, *matrix.shape)
            if covariances.holds_matrices(x_err)
            else given_errors(x_err, len(matrix), names, values.units)
        )
        kept_errors = checked_errors(given, named.pairs, is_kept, names, "X_err")[is_kept]
    carried, panels = carrying.read(selection, rows, keep_placeholders=keep_placeholders)
    whole = not any(reading.periods) and len(fitted) == frame.shape[1]
    return KeptTable(
        **vars(kept),
        names=names,
        column_units=values.units,
        reading=reading,
        errors=kept_errors,
        left_out=left_out,
        held_out=held if holds_out else None,
        resident=frame.resident if whole else None,
        undefined=undefined,
        carried=carried,
        panels=panels,
    )
