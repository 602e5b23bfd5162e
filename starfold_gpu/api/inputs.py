"""What `recover` and `find_clumps` read from their arguments, and keep of it in a result."""

import numbers
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.method.units import Units
from starfold_gpu.method.validation.truth import Classes
from starfold_gpu.results.source import Identifiers
from starfold_gpu.tables.frames import Frame, as_frame
from starfold_gpu.tables.kept import KeptTable, keep_rows
from starfold_gpu.tables.labels import as_labels, pick_column
from starfold_gpu.tables.names import LISTED


class Inputs(NamedTuple):
    table: KeptTable
    ids: Identifiers | None
    classes: Classes | None

    def source(self, units: Units) -> dict[str, Any]:
        """The fields of a `Source`, but for its provenance."""
        table = self.table
        return {
            "kept_rows": table.rows,
            "table": table.matrix,
            "columns": None if table.names is None else tuple(table.names),
            "column_units": table.column_units,
            "reading": table.reading,
            "left_out": table.left_out,
            "ids": self.ids,
            "representatives": units.representatives,
            "n_repeats": units.n_repeats,
            "undefined": table.undefined,
            "carried_columns": table.carried,
            "panels": table.panels,
        }


def _background_name(values: np.ndarray, names: tuple[str, ...], background: Any) -> str:
    """A number names its class however it is written, as -1 does "-1.0"."""
    if not isinstance(background, str | numbers.Real | np.bool_):
        raise InputTypeError(f"background must be one of the classes, not {background!r}")
    if (text := str(background).strip()) in names:
        return text
    with suppress(ValueError):  # either is no number
        if len(equal := np.flatnonzero(values.astype(float) == float(background))) == 1:
            return names[equal[0]]
    listed = ", ".join(map(repr, names[:LISTED])) + ", ..." * (len(names) > LISTED)
    raise InputError(f"the background {background!r} is none of the kept rows' classes: {listed}")


def known_classes(column: np.ma.MaskedArray, background: Any) -> Classes:
    labels = as_labels(column, "truth")
    if not labels.count():
        raise InputError("truth is missing in every kept row")
    by_row = np.full(len(labels), NOISE, np.int32)
    values, by_row[~np.ma.getmaskarray(labels)] = np.unique(
        labels.compressed(), return_inverse=True
    )
    names = tuple(map(str, values.tolist()))
    named = None if background is None else _background_name(values, names, background)
    return Classes(names, by_row, named)


def _identifiers(frame: Frame, ids: Any) -> Identifiers:
    column = as_labels(pick_column(frame, ids, "ids"), "ids")
    name = ids if isinstance(ids, str) else "id"
    return Identifiers(name, column.data, np.ma.getmaskarray(column))


def read_inputs(
    data: Any, *, ids: Any, truth: Any, background: Any, sampler: Any = None, **options: Any
) -> Inputs:
    """The `options` are those of `keep_rows`."""
    kinds = {"X_err": options["x_err"], "errors": options["errors"], "measurement_sampler": sampler}
    if len(given := [name for name, own in kinds.items() if own is not None]) > 1:
        raise InputError(f"give one of {given[0]} and {given[1]}, not both")
    if sampler is not None and not callable(sampler):
        raise InputTypeError("measurement_sampler must be a function of (rows, indices, rng)")
    if background is not None and truth is None:
        raise InputError("the background is one of the known classes: give truth= (--truth) too")
    frame = as_frame(data)
    table = keep_rows(frame, not_fitted=(ids, truth), **options)
    identifiers = None if ids is None else _identifiers(frame, ids)
    if truth is None:
        return Inputs(table, identifiers, None)
    classes = known_classes(pick_column(frame, truth, "truth")[table.rows], background)
    return Inputs(table, identifiers, classes)
