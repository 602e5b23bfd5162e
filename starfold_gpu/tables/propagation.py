"""Errors of the table's own columns, carried through expressions to first order."""

import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.tables.arithmetic import Term
from starfold_gpu.tables.columns import Column
from starfold_gpu.tables.covariances import zero_matrices
from starfold_gpu.tables.encoding import position
from starfold_gpu.tables.selection import Selection, sources_of

# For each fitted column, its derivatives by the measured columns, under their places among those.
Slopes = list[dict[int, Any]]


class Measured(NamedTuple):
    """The columns whose errors are given, and each one's error as it was given."""

    columns: Sequence[Column]
    errors: Any

    @property
    def places(self) -> dict[int, int]:
        """By its place in the table, the place among them of each that is no expression."""
        own = enumerate(self.columns)
        return {column.sources[0]: index for index, column in own if column.expression is None}


def _refuse_by_position(selection: Selection, errors: Any) -> None:
    """`e_J_z` in the place of `log10(J_z)` could be the error of either."""
    fitted = selection.fitted
    given = [] if isinstance(errors, str | numbers.Real) else list(errors)
    for index, column in enumerate(fitted):
        if column.expression is not None and (
            len(given) != len(fitted) or given[index] is not None
        ):
            names = [source.name for source in sources_of(selection.frame, [column])]
            raise InputError(
                f"with the expression {column.name!r}, say which column each error is of, as in "
                f"errors={ {name: f'e_{name}' for name in names} } (--errors "
                f"{','.join(f'{name}=e_{name}' for name in names)}). An error of the whole "
                "expression goes under its own name."
            )


def measured_columns(selection: Selection, errors: Any) -> Measured:
    """An expression stands for itself if it has an error of its own, and else its sources do."""
    if not isinstance(errors, Mapping):
        if errors is not None:
            _refuse_by_position(selection, errors)
        return Measured(selection.fitted, errors)
    frame, fitted = selection.frame, selection.fitted
    known = list(dict.fromkeys([*fitted, *sources_of(frame, fitted)]))
    names = selection.names(known)
    given = {known[position(key, names, len(known), "errors")]: own for key, own in errors.items()}
    if len(given) < len(errors):
        raise InputError("errors names a column twice")
    parts = ([own] if own in given else sources_of(frame, [own]) for own in fitted)
    columns = list(dict.fromkeys(itertools.chain(*parts)))
    for column in given:
        if column not in columns:
            raise InputError(
                f"errors names {column.name!r} and each expression that it is in: give the error "
                "of the parts or of the whole, not both"
            )
    return Measured(columns, [given.get(column) for column in columns])


def slopes_of(fitted: Sequence[Column], measured: Measured, terms: Mapping[int, Term]) -> Slopes:
    own, places = {column: index for index, column in enumerate(measured.columns)}, measured.places
    return [
        {own[column]: 1.0}
        if column in own
        else {places[place]: slope for place, slope in terms[index].slopes.items()}
        for index, column in enumerate(fitted)
    ]


def _contributions(deviations: np.ndarray, slopes: Slopes) -> Slopes:
    """An exact value adds no error, even where the derivative by it is infinite."""
    with np.errstate(all="ignore"):
        return [
            {k: np.where(deviations[:, k] == 0, 0, slope * deviations[:, k]) for k, slope in own}
            for own in map(dict.items, slopes)
        ]


def propagate(
    deviations: np.ndarray, correlations: Mapping[tuple[int, int], np.ndarray], slopes: Slopes
) -> np.ndarray:
    """J C J^T by input row; or its deviations, if the fitted columns' errors are independent."""
    parts = [
        {k: part for k, part in own.items() if deviations[:, k].any()}
        for own in _contributions(deviations, slopes)
    ]
    related = {(k, k): 1.0 for k in range(deviations.shape[1])} | dict(correlations)
    cells: dict[tuple[int, int], np.ndarray] = {}
    with np.errstate(all="ignore"):
        for i, j in itertools.combinations_with_replacement(range(len(parts)), 2):
            for (k, first), (m, second) in itertools.product(parts[i].items(), parts[j].items()):
                if (correlation := related.get((min(k, m), max(k, m)))) is not None:
                    cells[i, j] = cells.get((i, j), 0.0) + correlation * first * second
    variances = np.zeros((len(deviations), len(parts)))
    for i in range(len(parts)):  # rounding may leave a variance just below 0
        variances[:, i] = np.maximum(cells.pop((i, i), 0.0), 0)
    if not cells:
        return np.sqrt(variances)
    covariances = zero_matrices(*variances.shape)
    np.einsum("rii->ri", covariances)[:] = variances
    for (i, j), values in cells.items():
        covariances[:, i, j] = covariances[:, j, i] = values
    return covariances
