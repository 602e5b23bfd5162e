"""Further panels for a finished run, from the columns that it stores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.results.listing import by_input_row
from starfold_gpu.results.source import Source
from starfold_gpu.tables.carried import Carrying
from starfold_gpu.tables.columns import own_column
from starfold_gpu.tables.frames import Frame
from starfold_gpu.tables.selection import Selection


def _stored_columns(result: Source) -> Frame:
    """By input row: the fitted columns, and then the carried ones."""
    if (table := result.table) is None:
        raise InputError("this run does not store its table, so there is nothing to plot")
    fitted = result.reading.in_own_turn(table) if result.reading else table
    carried = [own for own in result.carried_columns if own.name not in result.column_names]
    names = [*result.column_names, *(own.name for own in carried)]
    units = [*result.unit_names, *(own.unit for own in carried)]

    def column(place: int) -> np.ma.MaskedArray:
        beyond = place - fitted.shape[1]
        return by_input_row(result, fitted[:, place]) if beyond < 0 else carried[beyond].masked

    return Frame((result.n_input_rows, len(names)), column, names, units.__getitem__)


def with_panels[AnySource: Source](result: AnySource, plot: Sequence[tuple[str, str]]) -> AnySource:
    """An expression of its columns becomes a carried column."""
    if not plot:
        return result
    frame = _stored_columns(result)
    carrying = Carrying.of(frame, None, plot)
    fitted = [own_column(frame, place) for place in range(len(result.column_names))]
    selection = Selection(frame, fitted, carrying.columns(fitted))
    carried, panels = carrying.read(selection, result.kept_rows, keep_placeholders=True)
    added = [own for own in carried if own.name not in (frame.names or ())]
    return replace(
        result,
        carried_columns=(*result.carried_columns, *added),
        panels=tuple(dict.fromkeys([*result.panels, *panels])),
    )
