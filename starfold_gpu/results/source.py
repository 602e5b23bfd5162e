"""The table that a result was made from, which groups and clumps record alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starfold_gpu.method.units import Units
from starfold_gpu.tables.carried import CarriedColumn, Panels
from starfold_gpu.tables.columns import name_by_place
from starfold_gpu.tables.encoding import ColumnEncoding
from starfold_gpu.tables.left_out import Undefined


@dataclass(frozen=True)
class Identifiers:
    """By input row."""

    column: str
    values: np.ndarray
    missing: np.ndarray


@dataclass(frozen=True, repr=False, kw_only=True)
class Source:
    """`Result` describes each field."""

    kept_rows: np.ndarray
    provenance: dict[str, Any]
    # The rest is None or empty in a run that the CPU Starfold saved.
    table: np.ndarray | None = None
    columns: tuple[str, ...] | None = None
    column_units: tuple[str, ...] | None = None
    reading: ColumnEncoding | None = None
    left_out: np.ndarray | None = None
    ids: Identifiers | None = None
    representatives: np.ndarray | None = None
    n_repeats: int | None = None
    undefined: Undefined | None = None
    carried_columns: tuple[CarriedColumn, ...] = ()
    panels: Panels = ()

    @property
    def carried(self) -> dict[str, np.ma.MaskedArray]:
        return {own.name: own.masked[self.kept_rows] for own in self.carried_columns}

    @property
    def expressions(self) -> tuple[str, ...]:
        sources = self.reading.sources if self.reading else None
        return tuple(self.column_names[index] for index, own in enumerate(sources or ()) if own)

    @property
    def random_state(self) -> int:
        return self.provenance["random_state"]

    @property
    def units(self) -> Units:
        own = (
            np.arange(len(self.kept_rows)) if self.representatives is None else self.representatives
        )
        return Units(own, self.n_repeats or 0)

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.columns or tuple(map(name_by_place, range(self.provenance["n_features"])))

    @property
    def unit_names(self) -> tuple[str, ...]:
        return self.column_units or ("",) * self.provenance["n_features"]

    @property
    def n_input_rows(self) -> int:
        """Held-out rows included, unlike in the provenance."""
        return self.provenance["n_input_rows"] + self.provenance.get("n_held_out_rows", 0)
