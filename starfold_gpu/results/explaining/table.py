"""One finding's effects as a table."""

from typing import Any

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputError
from starfold_gpu.results.explaining.effects import Effects
from starfold_gpu.results.explaining.phrases import phrase
from starfold_gpu.results.listing import column

_MEASURES = {
    "effect_size": "Largest difference, within one range, of its share and the others' share",
    "direction": "How it differs",
    "shift": "Difference of the medians, in spreads",
    "median": "Median of its rows",
    "spread": "Their interquartile range over 1.349",
    "median_outside": "Median of the other rows",
    "spread_outside": "Their interquartile range over 1.349",
    "rows": "Its independent rows with a value",
    "p_value": "How often chance gives this in any finding and carried column",
}
_FORMATS = {"effect_size": ".3f", "shift": ".2f", "p_value": ".2g"}


def explanation(effects: Effects, kind: str, finding: Any) -> Any:
    from astropy.table import Table

    if not effects.columns:
        raise InputError("this run does not store its table, so it cannot say what defines a group")
    if not (count := len(effects.rows)):
        raise InputError(f"there is no {kind} to explain")
    finding = checks.integer(kind, finding, 0, count - 1)
    names, units, _, carried = map(np.array, zip(*effects.columns, strict=True))
    columns = {"column": column(names, "Column")}
    for name, words in _MEASURES.items():
        values = getattr(effects, name)[finding]
        columns[name] = column(values, words, gaps=name == "p_value")
        columns[name].format = _FORMATS.get(name, ".6g" if values.dtype.kind == "f" else None)
    columns |= {
        "follows": column(effects.follows[finding].astype(str), "What may account for the effect"),
        "role": column(np.where(carried, "carried", "fitted"), "Whether the fits saw it"),
        "unit": column(units, "Of the medians and spreads"),
    }
    meta = {kind.upper(): finding, "PHRASE": phrase(effects, finding)}
    return Table(columns, meta=meta, copy=False)[effects.ranking(finding)]
