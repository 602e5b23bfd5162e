"""Correlated measurement errors: a covariance matrix for each row."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.engines.host import free_host_bytes
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.clumps.measurements import check_errors
from starfold_gpu.tables.encoding import ColumnEncoding, Names, position
from starfold_gpu.tables.frames import Frame, as_frame, unit_of
from starfold_gpu.tables.labels import pick_column
from starfold_gpu.tables.numeric import as_floats, as_matrix, name_column
from starfold_gpu.tables.placeholders import matches

# By the places of two fitted columns, a correlation for each input row.
Correlations = dict[tuple[int, int], np.ndarray]

COPIES = 5  # of the matrices that are in memory at once, to check them or to factor them


def zero_matrices(rows: int, columns: int) -> np.ndarray:
    """They grow with the square of the columns, so a table that fits in memory is no guarantee."""
    if (needed := COPIES * 8 * rows * columns**2) > (free := free_host_bytes()):
        raise MemoryError(
            "the errors are correlated, as given or because expressions share a column, so each "
            f"of {rows:,} rows has a covariance of {columns:,} x {columns:,}. That needs about "
            f"{needed / 2**20:,.0f} MiB of memory, and {free / 2**20:,.0f} MiB are free. Fit fewer "
            "rows or columns, or give each fitted column an independent error of its own."
        )
    return np.zeros((rows, columns, columns))


def holds_matrices(data: Any) -> bool:
    return (
        getattr(np.array(data, object) if isinstance(data, list | tuple) else data, "ndim", 0) > 2
    )


def given_covariances(data: Any, rows: int, columns: int) -> np.ndarray:
    stack, shape = (
        np.array(data, object) if isinstance(data, list | tuple) else data,
        (columns,) * 2,
    )
    if tuple(stack.shape) != (rows, *shape):
        raise InputError(
            f"X_err must have shape {rows, *shape} to hold a covariance for each row, not "
            f"{tuple(stack.shape)}"
        )
    if unit_of(stack):
        raise InputError("covariances in X_err must be plain numbers, in the columns' own units")
    slices = (as_frame(stack[:, index], "X_err") for index in range(columns))
    return np.stack([as_matrix(own, range(columns), "X_err") for own in slices], axis=1)


def correlation_sources(correlations: Any) -> list[Any]:
    if not isinstance(correlations, Mapping | None):
        raise InputTypeError(
            "correlations must map pairs of columns to their correlations, as in "
            f'{{("pmra", "pmdec"): "pmra_pmdec_corr"}}, not {correlations!r}'
        )
    return list((correlations or {}).values())


def _pair(key: Any, names: Names, count: int) -> tuple[int, int]:
    if not isinstance(key, tuple) or len(key) != 2:
        raise InputError(f"each key of correlations must be a pair of columns, not {key!r}")
    first, second = sorted(position(own, names, count, "correlations") for own in key)
    if first == second:
        raise InputError(f"correlations pairs {name_column(names, first)} with itself")
    return first, second


def read_correlations(
    frame: Frame, correlations: Mapping[Any, Any], encoding: ColumnEncoding, names: Names
) -> Correlations:
    """A placeholder of either column is missing here too, unless it could be a correlation."""
    found: Correlations = {}
    for key, source in correlations.items():
        first, second = pair = _pair(key, names, len(encoding.missing))
        title = f"the correlation of {name_column(names, first)} and {name_column(names, second)}"
        if pair in found:
            raise InputError(f"{title} is given twice")
        if isinstance(source, numbers.Real):
            source = np.full(frame.shape[0], checks.real(title, source, -1, 1))
        found[pair] = values = as_floats(pick_column(frame, source, "correlations"), title)
        for code in (*encoding.missing[first], *encoding.missing[second]):
            values[matches(values, code) & (abs(code) > 1)] = np.nan
        if (beyond := np.flatnonzero(np.abs(values) > 1)).size:
            raise InputError(
                f"{title} must be from -1 to 1, and is {values[beyond[0]]:.7g} in row {beyond[0]} "
                "(counting from 0)"
            )
    return found


def with_correlations(deviations: np.ndarray, correlations: Correlations) -> np.ndarray:
    matrices = zero_matrices(*deviations.shape)
    np.einsum("rii->ri", matrices)[:] = 1
    for (first, second), values in correlations.items():
        matrices[:, first, second] = matrices[:, second, first] = values
    with np.errstate(over="ignore", invalid="ignore"):  # `check_covariances` refuses the outcome
        matrices *= deviations[:, None] * deviations[:, :, None]
    return matrices


def check_covariances(covariances: np.ndarray, kept: np.ndarray) -> None:
    """They are by input row, so that a refusal names that. Only the `kept` rows count."""
    check_errors(np.where(kept[:, None, None], covariances, 0), *covariances.shape[:2])
