"""Checks of single arguments. Each returns the plain Python value or names the field."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError


def _refuse(name: str, wanted: str, value: Any) -> InputError:
    return InputError(f"{name} must be {wanted}, not {value!r}")


def _bounds(low: float, high: float) -> str:
    return f"of at least {low}" if high == math.inf else f"from {low} to {high}"


def integer(name: str, value: Any, low: int, high: float = math.inf) -> int:
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (whole and low <= value <= high):
        raise _refuse(name, f"an integer {_bounds(low, high)}", value)
    return int(value)


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def real(name: str, value: Any, low: float, high: float = math.inf) -> float:
    if not (_is_finite_number(value) and low <= value <= high):
        raise _refuse(name, f"a number {_bounds(low, high)}", value)
    return float(value)


def fraction(name: str, value: Any) -> float:
    if not (_is_finite_number(value) and 0 < value < 1):
        raise _refuse(name, "a number strictly between 0 and 1", value)
    return float(value)


def boolean(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise _refuse(name, "True or False", value)
    return bool(value)


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise _refuse(name, "one of " + ", ".join(map(repr, options)), value)
    return str(value)


def choices(name: str, values: Any, options: Sequence[str]) -> tuple[str, ...]:
    if not isinstance(values, tuple | list):
        raise _refuse(name, "a tuple of names", values)
    chosen = tuple(choice(name, value, options) for value in values)
    if len(set(chosen)) < len(chosen):
        raise _refuse(name, "free of repeats", values)
    return chosen


def set_fields(frozen: object, **values: Any) -> None:
    """Store checked values on a frozen dataclass, from its `__post_init__`."""
    for name, value in values.items():
        object.__setattr__(frozen, name, value)
