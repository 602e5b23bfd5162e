"""What both compilers read off a kernel: its parameters and the global names it uses."""

import functools
import hashlib
import inspect
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.engines.language import Builtin, DeviceFunction, Kernel

LONGEST_FIXED = 16  # unrolling a longer axis would outgrow the registers
# Python's own functions that the compilers would otherwise implement differently.
_PYTHON_BUILTINS = {name: Builtin(name) for name in ("min", "max")}


@dataclass(frozen=True)
class ArrayParameter:
    dtype: np.dtype
    axes: tuple[str, ...]
    constants: tuple[int, ...]  # each axis's length if it was declared, as in "lane=16", or else 0


@dataclass(frozen=True)
class RecordParameter:
    """A named tuple of arrays and integers."""

    record: type
    fields: dict[str, "Parameter"]


type Parameter = ArrayParameter | RecordParameter | type[int]


def _annotated(owner: Any) -> dict[str, Parameter]:
    hints = typing.get_type_hints(owner, include_extras=True)
    return {name: _parameter(hint) for name, hint in hints.items() if name != "return"}


def _parameter(hint: Any) -> Parameter:
    if hint is int:
        return int
    if typing.get_origin(hint) is typing.Annotated:
        array, axes = typing.get_args(hint)
        names, _, lengths = zip(*(axis.partition("=") for axis in axes.split()), strict=True)
        return ArrayParameter(np.dtype(array.element), names, tuple(int(n or 0) for n in lengths))
    return RecordParameter(hint, _annotated(hint))


@functools.cache
def parameters(kernel: Kernel) -> dict[str, Parameter]:
    """The parameters that a launch supplies: all but the step, the entry and the item."""
    return dict(list(_annotated(kernel.function).items())[2 + kernel.stepped :])


@functools.cache
def _leaves(kernel: Kernel) -> list[tuple[str, Any]]:
    """The parameters by name, with each record's fields in its place."""
    groups = (
        parameter.fields if isinstance(parameter, RecordParameter) else {name: parameter}
        for name, parameter in parameters(kernel).items()
    )
    return [leaf for group in groups for leaf in group.items()]


@functools.cache
def constant_lengths(kernel: Kernel) -> dict[str, int]:
    arrays = (own for _, own in _leaves(kernel) if isinstance(own, ArrayParameter))
    pairs = (pair for own in arrays for pair in zip(own.axes, own.constants, strict=True))
    return {axis: length for axis, length in pairs if length}


def flatten(kernel: Kernel, arguments: Sequence[Any]) -> list[Any]:
    """A launch's arguments as words: integers, and each array followed by its extents.

    Compiled code checks nothing, so this refuses an array of another type or layout than
    declared, and axes that share a name but not a length.
    """
    words: list[Any] = []
    extents = dict(constant_lengths(kernel))
    values = [value for own in arguments for value in (own if isinstance(own, tuple) else (own,))]
    for (name, parameter), value in zip(_leaves(kernel), values, strict=True):
        if parameter is int:
            words.append(int(value))
            continue
        shape = value.shape
        known = tuple(map(extents.setdefault, parameter.axes, shape))
        if value.dtype != parameter.dtype or len(shape) != len(parameter.axes) or shape != known:
            raise TypeError(
                f"{kernel.name}: {name} must be {parameter.dtype} with axes "
                f"{parameter.axes} = {known}, not {value.dtype} {shape}"
            )
        if not value.flags.c_contiguous:
            raise TypeError(f"{kernel.name}: {name} must be C-contiguous")
        words += value, *shape
    return words


class Variant(NamedTuple):
    """A kernel with the constants that a GPU compiles into it."""

    kernel: Kernel
    dims: int = 0
    lanes: int = 1  # threads in a packet
    lengths: tuple[int, ...] = ()  # of its fixed axes; 0 leaves one to the launch


def fixed_lengths(kernel: Kernel, words: Sequence[Any]) -> tuple[int, ...]:
    """Read from what `flatten` gave."""
    lengths = (words[_axis_names(kernel).index(axis)] for axis in kernel.fixed_axes)
    return tuple(length if length <= LONGEST_FIXED else 0 for length in lengths)


@functools.cache
def _axis_names(kernel: Kernel) -> list[str]:
    """For each word, the axis whose extent it is, if any."""
    return [axis for _, own in _leaves(kernel) for axis in ("", *getattr(own, "axes", ()))]


def _global_names(function: Callable[..., Any]) -> dict[str, Any]:
    scope = _PYTHON_BUILTINS | function.__globals__
    return {name: scope[name] for name in function.__code__.co_names if name in scope}


def dependencies(function: Callable[..., Any]) -> Iterator[Any]:
    """The function, and every helper and constant that it reaches."""
    yield function
    for value in _global_names(function).values():
        if isinstance(value, DeviceFunction):
            yield from dependencies(value.function)
        else:
            yield value


def rebind(function: Callable[..., Any], translate: Callable[[Any], Any]) -> FunctionType:
    """A copy of `function` that sees `translate(value)` in place of each global value."""
    scope = {name: translate(value) for name, value in _global_names(function).items()}
    scope["__name__"] = function.__module__
    return FunctionType(function.__code__, scope)


@functools.cache
def _file_digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def source_digest(function: Callable[..., Any], compiler: Iterable[str], *context: Any) -> str:
    """Of all that a function's compiled code depends on, given the files of its compiler."""
    reached = list(dependencies(function))
    files = {inspect.getfile(own) for own in reached if isinstance(own, FunctionType)}
    sources = sorted(map(_file_digest, {__file__, *compiler, *files}))
    constants = [own for own in reached if not isinstance(own, FunctionType)]
    return hashlib.sha256(repr((sources, constants, context)).encode()).hexdigest()[:16]
