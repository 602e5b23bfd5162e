"""The errors of the fitted columns, from all that a user gave."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.tables import covariances
from starfold_gpu.tables.encoding import Names
from starfold_gpu.tables.errors import check_errors, named_errors
from starfold_gpu.tables.left_out import LeftOut, mark_lacking
from starfold_gpu.tables.propagation import Measured, propagate, slopes_of
from starfold_gpu.tables.selection import Selection, Values


def checked_errors(
    errors: np.ndarray,
    correlations: covariances.Correlations,
    kept: np.ndarray,
    names: Names,
    title: str,
) -> np.ndarray:
    """Deviations or covariances by input row, with any correlations put in."""
    if errors.ndim == 2:
        check_errors(errors[kept], np.flatnonzero(kept), names, title)
        if not correlations:
            return errors
        errors = covariances.with_correlations(errors, correlations)
    elif correlations:
        raise InputError("X_err holds covariances, so it takes no correlations")
    covariances.check_covariances(errors, kept)
    return errors


class NamedErrors:
    """What `errors` and `correlations` give, by input row."""

    def __init__(
        self, selection: Selection, measured: Measured, correlations: Any, values: Values
    ) -> None:
        frame, columns = selection.frame, measured.columns
        encoding, self.names = selection.encoding(columns), selection.names(columns)
        self.deviations = self.propagated = None
        if measured.errors is not None:
            fitted = dict(zip(selection.fitted, values.units, strict=True))
            units = [fitted.get(own, frame.unit(own.sources[0])) for own in columns]
            self.deviations = named_errors(frame, measured.errors, encoding, self.names, units)
        self.pairs = covariances.read_correlations(frame, correlations or {}, encoding, self.names)
        if self.deviations is not None and list(columns) != list(selection.fitted):
            slopes = slopes_of(selection.fitted, measured, values.terms)
            self.propagated = propagate(self.deviations, self.pairs, slopes)

    def mark_missing(self, left_out: np.ndarray) -> None:
        for own in (*self.pairs.values(), self.deviations, self.propagated):
            if own is not None:
                mark_lacking(left_out, own, LeftOut.MISSING_ERROR)

    def of_rows(self, kept: np.ndarray) -> np.ndarray | None:
        if self.deviations is None:
            return None
        errors = checked_errors(self.deviations, self.pairs, kept, self.names, "the error")
        errors = errors if self.propagated is None else self.propagated
        return errors if kept.all() else errors[kept]


def error_sources(errors: Any, correlations: Any) -> list[Any]:
    given = errors.values() if isinstance(errors, Mapping) else errors
    listed = [] if given is None or isinstance(given, str | numbers.Real) else [*given]
    return listed + covariances.correlation_sources(correlations)
