"""Checks of the arguments that several calls share."""

from typing import Any, TypeVar

import starfold_gpu.checks as checks
from starfold_gpu.errors import InputTypeError
from starfold_gpu.method.config import Config

Kind = TypeVar("Kind")


def checked_seed(seed: Any, name: str = "random_state") -> int:
    return checks.integer(name, seed, 0, 2**32 - 1)


def checked_type(name: str, value: Any, kind: type[Kind]) -> Kind:
    if not isinstance(value, kind):
        raise InputTypeError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value


def checked_config(config: Any) -> Config:
    return Config() if config is None else checked_type("config", config, Config)
