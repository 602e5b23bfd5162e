"""Checks of the arguments that several calls share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.config import Config
from starfold_gpu.tables.columns import name_by_place
from starfold_gpu.tables.kept import KeptTable
from starfold_gpu.tables.names import find_columns

# For each fitted column in turn, or by name for those whose weight is not 1.
Weights = Sequence[float] | Mapping[Any, float]


def checked_seed(seed: Any, name: str = "random_state") -> int:
    return checks.integer(name, seed, 0, 2**32 - 1)


def checked_type[Kind](name: str, value: Any, kind: type[Kind]) -> Kind:
    if not isinstance(value, kind):
        raise InputTypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def checked_config(config: Any) -> Config:
    return Config() if config is None else checked_type("config", config, Config)


def with_scaling(
    config: Config, scaling: str | None, weights: Weights | None, table: KeptTable
) -> Config:
    """A call's own `scaling` and `weights` replace those of its configuration."""
    if weights is not None and hasattr(weights, "keys"):  # a pandas Series has names too
        by_name: dict[Any, Any] = dict(weights)
        names = table.names or list(map(name_by_place, range(table.matrix.shape[1])))
        places = find_columns([_column_name(key, names) for key in by_name], names)
        by_place = dict(zip(places, by_name.values(), strict=True))
        weights = [by_place.get(place, 1) for place in range(len(names))]
    given: dict[str, Any] = {"scaling": scaling, "weights": weights}
    return replace(config, **{name: own for name, own in given.items() if own is not None})


def _column_name(key: Any, names: Sequence[str]) -> str:
    if isinstance(key, str):
        return key
    return names[checks.integer("a column's place in weights", key, 0, len(names) - 1)]


def check_weights(config: Config, table: KeptTable) -> None:
    if config.weights and (count := len(config.weights)) != table.matrix.shape[1]:
        raise InputError(f"there are {count} weights for {table.matrix.shape[1]} fitted columns")
