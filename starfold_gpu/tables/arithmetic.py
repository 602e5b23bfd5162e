"""The operations of an expression: their values, their derivatives and their units."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.tables.errors import parse_unit

LARGEST_POWER = 100
_TOO_LARGE = "it is too large"
_NOT_POSITIVE = "the argument is not positive"


@dataclass(frozen=True)
class Term:
    """A part of an expression, for every row."""

    values: Any
    unit: Any = None  # astropy's, or None if it is not known
    slopes: Mapping[int, Any] = field(default_factory=dict)  # by each column that has an error
    faults: Mapping[str, np.ndarray] = field(default_factory=dict)  # by cause, the undefined rows
    is_column: bool = False
    rescaled: bool = False  # by a number, which may have been meant to change the unit

    @property
    def is_number(self) -> bool:
        return np.ndim(self.values) == 0

    @property
    def has_unit(self) -> bool:
        return self.unit is not None and bool(str(self.unit))

    def times(self, factor: float, unit: Any) -> "Term":
        slopes = {key: slope * factor for key, slope in self.slopes.items()}
        return replace(self, values=self.values * factor, unit=unit, slopes=slopes)


def constant(number: float) -> Term:
    return Term(np.float64(number))


def source(values: np.ndarray, unit: str, key: int | None) -> Term:
    """With a `key`, the derivatives by this column are kept under it."""
    try:
        known = parse_unit(unit) if unit else None
    except ValueError:
        known = None
    return Term(values, known, {} if key is None else {key: 1.0}, is_column=True)


# Each rule of units gives the operands as they are to be used, and the unit of the outcome.
Converted = tuple[Sequence[Term], Any]


def _kept(*terms: Term) -> Converted:
    return terms, terms[0].unit


def _dropped(*terms: Term) -> Converted:
    return terms, None


def _pure(term: Term) -> Converted:
    """A ratio such as mas / arcsec is reduced. Any other value is taken in its own unit."""
    reducible = term.unit is not None and term.unit.is_equivalent("")
    return [term.times(term.unit.to(""), None) if reducible else term], None


def _shared(first: Term, second: Term) -> Converted:
    if not first.has_unit or not second.has_unit or first.unit == second.unit:
        return (first, second), second.unit if second.has_unit else first.unit
    if first.rescaled or second.rescaled or not second.unit.is_equivalent(first.unit):
        raise InputError(
            f"joins values in {first.unit} and in {second.unit}. To take "
            "a column's numbers as they are, write value(column)"
        )
    return (first, second.times(second.unit.to(first.unit), first.unit)), first.unit


def _product(power: int) -> Callable[[Term, Term], Converted]:
    def rule(first: Term, second: Term) -> Converted:
        if second.is_number:
            return (replace(first, rescaled=True), second), first.unit
        if second.unit is None or (first.unit is None and not first.is_number):
            return (first, second), None
        if first.is_number:
            return (first, replace(second, rescaled=True)), second.unit**power
        unit = first.unit * second.unit**power
        if unit.is_equivalent(""):
            return (first.times(unit.to(""), None), second), parse_unit("")
        return (first, second), unit

    return rule


def _power(base: Term, exponent: Term) -> Converted:
    if not exponent.is_number:
        return (*_pure(base)[0], *_pure(exponent)[0]), None
    if abs(power := float(exponent.values)) > LARGEST_POWER:
        raise InputError(f"has a power beyond {LARGEST_POWER}")
    return (base, exponent), None if base.unit is None else base.unit**power


def _root(term: Term) -> Converted:
    return [term], None if term.unit is None else term.unit**0.5


def _angle(term: Term, assumed: str, wanted: str) -> Converted:
    unit = term.unit if term.has_unit else parse_unit(assumed)
    if not unit.is_equivalent(wanted):
        raise InputError(f"needs an angle, not values in {unit}")
    return [term.times(unit.to(wanted), None)], parse_unit(wanted)


def _of_angle(term: Term) -> Converted:
    if term.unit is None and term.is_column and (np.abs(term.values) > 2.001 * math.pi).any():
        raise InputError(
            "needs radians, and its column has no unit and goes beyond a whole turn. If that is "
            "in degrees, put radians() around it"
        )
    return _angle(term, "rad", "rad")[0], parse_unit("")


def _bearing(first: Term, second: Term) -> Converted:
    return _shared(first, second)[0], parse_unit("rad")


class _Rule(NamedTuple):
    value: Callable[..., Any]
    slopes: Sequence[Callable[..., Any]]  # by each operand
    units: Callable[..., Converted]
    fault: str = _TOO_LARGE


def _one(*_: Any) -> float:
    return 1.0


def _minus_one(*_: Any) -> float:
    return -1.0


_OPERATORS = {
    "+": _Rule(np.add, (_one, _one), _shared),
    "-": _Rule(np.subtract, (_one, _minus_one), _shared),
    "*": _Rule(np.multiply, (lambda a, b: b, lambda a, b: a), _product(1)),
    "/": _Rule(
        np.divide, (lambda a, b: 1 / b, lambda a, b: -a / b / b), _product(-1), "it divides by zero"
    ),
    "**": _Rule(
        np.power,
        (lambda a, b: b * a ** (b - 1), lambda a, b: a**b * np.log(a)),
        _power,
        "the power is not real, or is too large",
    ),
    "negative": _Rule(np.negative, (_minus_one,), _kept),
}
_FUNCTIONS = {
    "log10": _Rule(np.log10, (lambda a: 1 / (a * math.log(10)),), _pure, _NOT_POSITIVE),
    "ln": _Rule(np.log, (np.reciprocal,), _pure, _NOT_POSITIVE),
    "exp": _Rule(np.exp, (np.exp,), _pure),
    "sqrt": _Rule(np.sqrt, (lambda a: 0.5 / np.sqrt(a),), _root, "the argument is negative"),
    "abs": _Rule(np.abs, (lambda a: np.copysign(1, a),), _kept),
    "asinh": _Rule(np.arcsinh, (lambda a: 1 / np.hypot(a, 1),), _pure),
    "sin": _Rule(np.sin, (np.cos,), _of_angle),
    "cos": _Rule(np.cos, (lambda a: -np.sin(a),), _of_angle),
    "tan": _Rule(np.tan, (lambda a: np.cos(a) ** -2,), _of_angle),
    "hypot": _Rule(
        np.hypot, (lambda a, b: a / np.hypot(a, b), lambda a, b: b / np.hypot(a, b)), _shared
    ),
    "atan2": _Rule(
        np.arctan2, (lambda a, b: b / (a * a + b * b), lambda a, b: -a / (a * a + b * b)), _bearing
    ),
    "radians": _Rule(np.positive, (_one,), lambda term: _angle(term, "deg", "rad")),
    "degrees": _Rule(np.positive, (_one,), lambda term: _angle(term, "rad", "deg")),
    "value": _Rule(np.positive, (_one,), _dropped),
}
_RULES = _OPERATORS | _FUNCTIONS
FUNCTIONS = {name: len(rule.slopes) for name, rule in _FUNCTIONS.items()}  # with their arguments


def apply(name: str, operands: Sequence[Term], text: str) -> Term:
    """A row that is NaN in an operand stays NaN, though NumPy gives 1 for NaN**0."""
    rule, slopes = _RULES[name], dict[int, Any]()
    with np.errstate(all="ignore"):
        try:
            operands, unit = rule.units(*operands)
        except InputError as error:
            raise InputError(f"{text} {error}") from None
        given = [own.values for own in operands]
        values = rule.value(*given)
        for own, slope in zip(operands, rule.slopes, strict=True):
            for key, inner in own.slopes.items():
                slopes[key] = slopes.get(key, 0.0) + slope(*given) * inner
    lacking, finite = np.isnan(given[0]) | np.isnan(given[-1]), np.isfinite(values)
    faults = {cause: rows for own in operands for cause, rows in own.faults.items()}
    if (undefined := ~(finite | lacking)).any():
        faults[f"{text} is undefined where {rule.fault}"] = undefined
    rescaled = unit is not None and any(own.rescaled for own in operands)
    values = np.where(finite & ~lacking, values, np.nan)
    return Term(values, unit, slopes, faults, rescaled=rescaled)
