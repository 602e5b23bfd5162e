"""Whether two values have the same bits, and where they first differ."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np


def _leaves(value: Any, path: str, ignored: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    if dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if not field.name.endswith(ignored):
                yield from _leaves(getattr(value, field.name), f"{path}.{field.name}", ignored)
    elif isinstance(value, dict):
        yield from _leaves(sorted(value.items()), path, ignored)
    elif isinstance(value, tuple | list):
        yield f"{path} (length)", len(value)
        for index, member in enumerate(value):
            yield from _leaves(member, f"{path}[{index}]", ignored)
    else:
        yield path, value


def _bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"u{array.itemsize}") if array.dtype.kind == "f" else array


def first_difference(
    first: Any, second: Any, name: str = "result", ignored: tuple[str, ...] = ()
) -> str | None:
    """`ignored` holds the endings of the names of dataclass fields that are left out."""
    leaves = (_leaves(own, name, ignored) for own in (first, second))
    for (path, a), (_, b) in zip(*leaves, strict=True):
        if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
            if repr(a) != repr(b):
                return f"{path}: {a!r} against {b!r}"
        elif (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"{path}: {a.dtype} {a.shape} against {b.dtype} {b.shape}"
        elif len(differing := np.argwhere(_bits(a) != _bits(b))):
            index = tuple(differing[0].tolist())
            return f"{path}{list(index)}: {a[index]!r} against {b[index]!r}"
    return None
