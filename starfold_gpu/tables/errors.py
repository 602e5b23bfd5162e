"""Measurement errors: one standard deviation for each value."""

import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputError
from starfold_gpu.tables.encoding import ColumnEncoding, Names
from starfold_gpu.tables.frames import Frame, as_frame, unit_of
from starfold_gpu.tables.labels import pick_column
from starfold_gpu.tables.names import find_column, plain
from starfold_gpu.tables.numeric import as_floats, as_matrix, name_column

# What archives add to a column's name, to name its standard error.
_ERROR_MARK = re.compile(r"^(e|err|sig|sigma)_|_?(err|error)$|_(sigma|unc)$", re.IGNORECASE)


def parse_unit(text: str) -> Any:
    """The error of a logarithm, as of mag(AB) or [cm/s2], is in plain mag or dex."""
    from astropy.units import Unit

    try:
        unit = Unit(text)
    except ValueError:
        unit = Unit(text, format="cds")
    return getattr(unit, "function_unit", unit)


def _conversion(error_unit: str, unit: str, column: str) -> float:
    """The factor to the column's own unit. It is 1 unless both units are stated."""
    if not error_unit or not unit or error_unit == unit:
        return 1.0
    try:
        return float(parse_unit(error_unit).to(parse_unit(unit)))
    except ValueError as error:
        raise InputError(
            f"{column} is in {unit} and its error in {error_unit}, which cannot be converted to "
            "that: give the error in the column's unit"
        ) from error


def _convert(
    errors: np.ndarray, error_units: Sequence[str], names: Names, units: Sequence[str]
) -> np.ndarray:
    pairs = enumerate(zip(error_units, units, strict=True))
    errors *= [_conversion(*pair, name_column(names, index)) for index, pair in pairs]
    return errors


def _is_constant(given: Any) -> bool:
    """None, a number, or a quantity such as ``0.1 * u.mas``."""
    return (
        given.ndim == 0 if isinstance(given, np.ndarray) else isinstance(given, numbers.Real | None)
    )


def _error_column(frame: Frame, given: Any) -> np.ndarray:
    if given is None:
        return np.zeros(frame.shape[0])
    if _is_constant(given):
        value = given.view(np.ndarray).item() if isinstance(given, np.ndarray) else given
        return np.full(frame.shape[0], checks.real("a constant error", value, 0))
    return as_floats(pick_column(frame, given, "errors"), f"the error column {given!r}")


def named_errors(
    frame: Frame,
    errors: Sequence[Any],
    encoding: ColumnEncoding,
    names: Names,
    units: Sequence[str],
) -> np.ndarray:
    """A column with no error is exact. A placeholder in an error column is missing there too."""
    if isinstance(errors, str | numbers.Real) or len(errors) != len(units):
        raise InputError(f"errors must have one item for each of the {len(units)} columns")
    matrix = np.column_stack([_error_column(frame, given) for given in errors])
    constant = list(map(_is_constant, errors))
    constants = matrix[:1, constant]
    encoding.blank(matrix)
    matrix[:, constant] = constants
    error_units = [
        frame.unit(find_column(name, frame.names or ())) if isinstance(name, str) else unit_of(name)
        for name in errors
    ]
    return _convert(matrix, error_units, names, units)


def _match_by_name(error_names: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """For each fitted column, the error that has its name, alone or with a mark such as `e_`.

    None if the names leave the match to position.
    """
    bare = [_ERROR_MARK.sub("", name.strip(), count=1) for name in error_names]
    fitted = list(map(plain, names))
    for spellings in (bare, error_names):
        if sorted(map(plain, spellings)) == sorted(fitted) and len(set(names)) == len(names):
            return [find_column(name, spellings) for name in names]
    for error_name, stem, name in zip(error_names, bare, fitted, strict=True):
        meant = {plain(error_name), plain(stem)}
        if name not in meant and not meant.isdisjoint(fitted):
            raise InputError(
                f"X_err has {error_name!r} in the place of another column's error: give its "
                f"columns the names of the fitted ones, or their order ({', '.join(names)})"
            )
    return None


def given_errors(data: Any, rows: int, names: Names, units: Sequence[str]) -> np.ndarray:
    frame, shape = as_frame(data, "X_err"), (rows, len(units))
    if frame.shape != shape:
        raise InputError(f"X_err must have the shape of X, {shape}, not {frame.shape}")
    by_name = _match_by_name(frame.names, names) if frame.names and names else None
    order = by_name or range(len(units))
    return _convert(as_matrix(frame, order, "X_err"), list(map(frame.unit, order)), names, units)


def check_errors(errors: np.ndarray, rows: np.ndarray, names: Names, title: str) -> None:
    for fault, faulty in (
        ("negative", errors < 0),
        ("missing or not finite", ~np.isfinite(errors)),
    ):
        if faulty.any():
            row, column = np.argwhere(faulty)[0]
            place = f"row {rows[row]}, {name_column(names, column)}"
            raise InputError(f"{title} is {fault} in {place} (and {faulty.sum() - 1} more cells)")
