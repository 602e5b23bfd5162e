"""The format "starfold-result-2": a result as one JSON document and a set of named arrays."""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

from starfold_gpu.method.consensus import ConsensusCheck
from starfold_gpu.method.plans import ResamplePlan
from starfold_gpu.results.result import Result, derive_flags

FORMAT = "starfold-result-2"
SUPPORT_TOLERANCE = 1e-4

# Each array's type and axes. An axis has one length throughout.
_ARRAYS: dict[str, tuple[Any, str]] = {
    "labels": (np.int32, "row"),
    "strengths": (np.float32, "row"),
    "default_labels": (np.int32, "row"),
    "kept_rows": (np.intp, "row"),
    "plan_indices": (np.intp, "subset subset_row"),
    "world_labels": (np.int16, "world row"),
    "n_sampled": (np.uint16, "row"),
    "support": (np.float32, "row group"),
    "unresolved": (np.float32, "row"),
    "own_support": (np.float32, "row"),
    "group_recurrence": (np.float32, "group"),
    "group_recurrence_band": (np.float32, "group bound"),
    "count_values": (np.int16, "world"),
    "property_median": (np.float64, "group column"),
    "property_band": (np.float64, "group column bound"),
    "world_agreement": (np.float32, "world"),
    "consensus_labels": (np.int32, "checked_row"),
    "consensus_rows": (np.intp, "checked_row"),
    "embedding": (np.float32, "row component"),
    "table": (np.float64, "row column"),
    "columns": (np.str_, "column"),
}
_PREFIXES = {ConsensusCheck: "consensus_", ResamplePlan: "plan_"}


def _array_name(owner: type, field: str, hint: Any) -> str | None:
    """The member of `arrays.npz` that holds this field, if one does."""
    if (
        hint is np.ndarray
        or np.ndarray in typing.get_args(hint)
        or (owner, field) == (Result, "columns")
    ):
        return _PREFIXES.get(owner, "") + field
    return None


def _checked(arrays: Mapping[str, Any]) -> dict[str, np.ndarray]:
    checked, extents = {}, {"bound": 2}
    for name, (dtype, axes) in _ARRAYS.items():
        if name in arrays:
            found = np.asarray(arrays[name])
            expected = tuple(map(extents.setdefault, axes.split(), found.shape))
            if found.shape != expected or found.ndim != len(axes.split()):
                raise ValueError(f"{name} has shape {found.shape}, which does not fit the others")
            checked[name] = found.astype(dtype, casting="same_kind", copy=False)
            if found.dtype.kind in "iu" and not np.array_equal(found, checked[name]):
                raise ValueError(f"{name} holds values that do not fit {np.dtype(dtype)}")
    return checked


def _to_json(value: Any, arrays: dict[str, Any]) -> Any:
    if dataclasses.is_dataclass(value):
        document = {}
        for field, hint in typing.get_type_hints(type(value)).items():
            member, name = getattr(value, field), _array_name(type(value), field, hint)
            if name is None:
                document[field] = _to_json(member, arrays)
            elif member is not None:
                arrays[name] = member
        return document
    if isinstance(value, dict):
        return {key: _to_json(member, arrays) for key, member in value.items()}
    if isinstance(value, tuple | list):
        return [_to_json(member, arrays) for member in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _from_json(hint: Any, value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is types.UnionType:
        return None if value is None else _from_json(parts[0], value, arrays)
    if dataclasses.is_dataclass(hint):
        return _record(hint, value, arrays)
    if hint is float and (value is None or type(value) is int):
        return math.nan if value is None else float(value)
    if not isinstance(value, list if origin is tuple else origin or hint):
        raise TypeError(f"found {value!r} in place of {getattr(hint, '__name__', hint)}")
    if origin is tuple:
        hints = parts[:1] * len(value) if parts[-1] is Ellipsis else parts
        return tuple(_from_json(*pair, arrays) for pair in zip(hints, value, strict=True))
    return value


def _record(owner: Any, document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    values: dict[str, Any] = {}
    for field, hint in typing.get_type_hints(owner).items():
        name = _array_name(owner, field, hint)
        ours = getattr(owner, field, ...) is None  # so the CPU Starfold's files lack it
        if ours and (name not in arrays if name else field not in document):
            continue
        if name is None:
            values[field] = _from_json(hint, document[field], arrays)
        elif name == "columns":
            values[field] = tuple(arrays[name].tolist())
        else:
            values[field] = tuple(arrays[name]) if name == "plan_indices" else arrays[name]
    return owner(**values)


def _check_consistent(result: Result) -> None:
    worlds = result.worlds
    totals = worlds.support.sum(axis=1, dtype=np.float64) + worlds.unresolved
    if not (np.abs(totals[worlds.n_sampled > 0] - 1) <= SUPPORT_TOLERANCE).all():
        raise ValueError("a row's support and unresolved share do not add up to 1")
    if result.flags != (derived := derive_flags(result)):
        raise ValueError(f"its flags are {result.flags}, but its fields give {derived}")


def encode(result: Result) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    _check_consistent(result)
    arrays: dict[str, Any] = {}
    return {"format": FORMAT} | _to_json(result, arrays), _checked(arrays)


def decode(document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Result:
    if document["format"] != FORMAT:
        raise ValueError(f"its format is {document['format']!r}, and this version reads {FORMAT!r}")
    result = _record(Result, document, _checked(arrays))
    _check_consistent(result)
    return result
