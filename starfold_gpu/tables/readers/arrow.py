"""Arrow's tables as astropy's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from astropy.table import Column, MaskedColumn, Table

from starfold_gpu.tables.frames import from_arrow


def as_astropy(columns: dict[str, Any], units: Sequence[str]) -> Any:
    converted = []
    for (name, column), unit in zip(columns.items(), units, strict=True):
        values = from_arrow(column)
        if column.type in (pa.string(), pa.large_string()):
            values = np.ma.array(values.filled("").astype(str), mask=values.mask)
        kind = MaskedColumn if np.ma.is_masked(values) else Column
        converted.append(kind(values, name, unit=unit or None))
    return Table(converted, copy=False)
