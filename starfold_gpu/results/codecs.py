"""The pieces from which `schema.py` says how each field is written to a file, and read back."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from starfold_gpu.errors import InputError, InputTypeError

ABSENT: Any = object()  # in place of a key that the document lacks


class Arrays(dict[str, np.ndarray]):
    """The members of `arrays.npz`. An axis of one name has one length in all of them."""

    def __init__(self, members: Mapping[str, np.ndarray] | None = None) -> None:
        super().__init__(members or {})
        self.extents = {"bound": 2}


class Codec(Protocol):
    def write(self, value: Any, arrays: Arrays) -> Any: ...

    def read(self, stored: Any, arrays: Arrays) -> Any: ...


def plain(value: Any) -> Any:
    """As JSON holds it, with None for a float that is not finite."""
    if isinstance(value, dict):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, tuple | list):
        return list(map(plain, value))
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Value:
    kind: type

    def write(self, value: Any, arrays: Arrays) -> Any:
        return plain(value)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        if self.kind is float and (stored is None or type(stored) is int):
            return math.nan if stored is None else float(stored)
        if not isinstance(stored, self.kind):
            raise InputTypeError(f"found {stored!r} in place of {self.kind.__name__}")
        return stored


@dataclass(frozen=True)
class Many:
    """A tuple, as a list."""

    item: Codec

    def write(self, value: Any, arrays: Arrays) -> Any:
        return [self.item.write(member, arrays) for member in value]

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return tuple(self.item.read(member, arrays) for member in Value(list).read(stored, arrays))


@dataclass(frozen=True)
class Nullable:
    """None is `null`."""

    inner: Codec

    def write(self, value: Any, arrays: Arrays) -> Any:
        return None if value is None else self.inner.write(value, arrays)

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return None if stored is None else self.inner.read(stored, arrays)


@dataclass(frozen=True)
class Array:
    """A member of `arrays.npz`. With no `dtype` it keeps its own."""

    name: str
    dtype: Any
    axes: str
    restore: Callable[[np.ndarray], Any] = np.asarray

    def write(self, value: Any, arrays: Arrays) -> Any:
        arrays[self.name] = self._checked(np.asarray(value), arrays)
        return ABSENT

    def read(self, stored: Any, arrays: Arrays) -> Any:
        return self.restore(self._checked(arrays[self.name], arrays))

    def _checked(self, found: np.ndarray, arrays: Arrays) -> np.ndarray:
        axes = self.axes.split()
        expected = tuple(map(arrays.extents.setdefault, axes, found.shape))
        if found.shape != expected or found.ndim != len(axes):
            raise InputError(f"{self.name} has shape {found.shape}, which does not fit the others")
        cast = found.astype(self.dtype or found.dtype, casting="same_kind", copy=False)
        if found.dtype.kind in "iu" and not np.array_equal(found, cast):
            raise InputError(f"{self.name} holds values that do not fit {cast.dtype}")
        return cast


@dataclass(frozen=True)
class Optional:
    """Left out of the file if None or (), and left at its default if the file lacks it."""

    inner: Codec


@dataclass(frozen=True)
class Numbered:
    """A tuple of records that hold arrays, as a list. Each has a codec for its own number."""

    item: Callable[[int], Codec]

    def write(self, value: Any, arrays: Arrays) -> Any:
        return [self.item(number).write(member, arrays) for number, member in enumerate(value)]

    def read(self, stored: Any, arrays: Arrays) -> Any:
        members = enumerate(Value(list).read(stored, arrays))
        return tuple(self.item(number).read(member, arrays) for number, member in members)


class Fields:
    """A dataclass, as a JSON object. Each keyword is a key of the file.

    A key is also its field's name, unless `renamed` maps it to another.
    """

    def __init__(
        self, kind: type, renamed: Mapping[str, str] | None = None, /, **keys: Codec | Optional
    ) -> None:
        self.kind, self.keys = kind, keys
        self.names = {key: key for key in keys} | dict(renamed or {})

    def write(self, value: Any, arrays: Arrays) -> Any:
        document = {}
        for key, codec in self.keys.items():
            member = getattr(value, self.names[key])
            if isinstance(codec, Optional):
                if member is None or (isinstance(member, tuple) and not member):
                    continue
                codec = codec.inner
            if (stored := codec.write(member, arrays)) is not ABSENT:
                document[key] = stored
        return document

    def read(self, stored: Any, arrays: Arrays) -> Any:
        values = {}
        for key, codec in self.keys.items():
            inner = codec.inner if isinstance(codec, Optional) else codec
            place, name = (arrays, inner.name) if isinstance(inner, Array) else (stored, key)
            if name in place or not isinstance(codec, Optional):
                values[self.names[key]] = inner.read(place[name], arrays)
        return self.kind(**values)
