"""A result as one JSON document and a set of named arrays. docs/formats.md has both formats."""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.ensemble.consensus_check import ConsensusCheck
from starfold_gpu.method.ensemble.evidence import WorldEvidence
from starfold_gpu.method.ensemble.support import ClusterComposition
from starfold_gpu.method.scoring.plans import ResamplePlan
from starfold_gpu.method.validation.truth import LabelComparison
from starfold_gpu.results.result import Identifiers, Result, derive_flags

SHARED_FORMAT, LARGE_FORMAT = "starfold-result-2", "starfold-gpu-result-1"
LARGEST_DENSE_SUPPORT = 2**28  # bytes
SUPPORT_TOLERANCE = 1e-4

# Each array's type and axes. An axis has one length throughout; None is a type of its own choice.
_ARRAYS: dict[str, tuple[Any, str]] = {
    "labels": (np.int32, "row"),
    "strengths": (np.float32, "row"),
    "default_labels": (np.int32, "row"),
    "kept_rows": (np.intp, "row"),
    "plan_indices": (np.intp, "subset subset_row"),
    "world_labels": (None, "world row"),
    "n_sampled": (np.uint16, "row"),
    "support": (np.float32, "row group"),
    "unresolved": (np.float32, "row"),
    "own_support": (np.float32, "row"),
    "group_recurrence": (np.float32, "group"),
    "group_recurrence_band": (np.float32, "group bound"),
    "count_values": (None, "world"),
    "property_median": (np.float64, "group column"),
    "property_band": (np.float64, "group column bound"),
    "world_agreement": (np.float32, "world"),
    "consensus_labels": (np.int32, "checked_row"),
    "consensus_rows": (np.intp, "checked_row"),
    "embedding": (np.float32, "row component"),
    "map": (np.float32, "row bound"),
    "table": (np.float64, "row column"),
    "columns": (np.str_, "column"),
    "representatives": (np.intp, "row"),
    "left_out": (np.int8, "input_row"),
    "id_values": (None, "input_row"),
    "id_missing": (np.bool_, "input_row"),
    "make_up_first_cluster": (np.int64, "world"),
    "make_up_keys": (np.int64, "cell"),
    "make_up_shares": (np.float64, "cell"),
    "truth_recall": (np.float64, "class"),
    "truth_recall_interval": (np.float64, "class bound"),
    "truth_precision": (np.float64, "class"),
    "truth_precision_interval": (np.float64, "class bound"),
    "truth_cells": (np.int64, "class_cell part"),
}
_PREFIXES = {
    ConsensusCheck: "consensus_",
    ResamplePlan: "plan_",
    Identifiers: "id_",
    ClusterComposition: "make_up_",
    LabelComparison: "truth_",
}
_RENAMED = {(Result, "columns"): "columns", (WorldEvidence, "saved_support"): "support"}
_hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _array_name(owner: type, field: str, hint: Any) -> str | None:
    """The member of `arrays.npz` that holds this field, if one does."""
    holds_arrays = hint is np.ndarray or np.ndarray in typing.get_args(hint)
    return _RENAMED.get((owner, field), _PREFIXES.get(owner, "") + field if holds_arrays else None)


def _is_optional(owner: type, field: str) -> bool:
    """Ours, so the CPU Starfold's files lack it."""
    return getattr(owner, field, ...) is None


def _checked(arrays: Mapping[str, Any]) -> dict[str, np.ndarray]:
    checked, extents = {}, {"bound": 2}
    for name, (dtype, axes) in _ARRAYS.items():
        if name in arrays:
            found = np.asarray(arrays[name])
            expected = tuple(map(extents.setdefault, axes.split(), found.shape))
            if found.shape != expected or found.ndim != len(axes.split()):
                raise InputError(f"{name} has shape {found.shape}, which does not fit the others")
            checked[name] = found.astype(dtype or found.dtype, casting="same_kind", copy=False)
            if found.dtype.kind in "iu" and not np.array_equal(found, checked[name]):
                raise InputError(f"{name} holds values that do not fit {np.dtype(dtype)}")
    return checked


def to_json(value: Any, arrays: dict[str, Any]) -> Any:
    """Plain data, with the arrays set aside by name and None for a float that is not finite."""
    if dataclasses.is_dataclass(value):
        owner, document = type(value), {}
        for field, hint in _hints(owner).items():
            member, name = getattr(value, field), _array_name(owner, field, hint)
            if member is None and _is_optional(owner, field):
                continue
            if name is None:
                document[field] = to_json(member, arrays)
            else:
                arrays[name] = member
        return document
    if isinstance(value, dict):
        return {key: to_json(member, arrays) for key, member in value.items()}
    if isinstance(value, tuple | list):
        return [to_json(member, arrays) for member in value]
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
        raise InputTypeError(f"found {value!r} in place of {getattr(hint, '__name__', hint)}")
    if origin is tuple:
        hints = parts[:1] * len(value) if parts[-1] is Ellipsis else parts
        return tuple(_from_json(*pair, arrays) for pair in zip(hints, value, strict=True))
    return value


def _record(owner: Any, document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Any:
    values: dict[str, Any] = {}
    for field, hint in _hints(owner).items():
        name = _array_name(owner, field, hint)
        if _is_optional(owner, field) and (name not in arrays if name else field not in document):
            continue
        if name is None:
            values[field] = _from_json(hint, document[field], arrays)
        elif name == "columns":
            values[field] = tuple(arrays[name].tolist())
        else:
            values[field] = tuple(arrays[name]) if name == "plan_indices" else arrays[name]
    return owner(**values)


def _check_consistent(result: Result, arrays: Mapping[str, np.ndarray]) -> None:
    worlds = result.worlds
    if "support" in arrays:
        totals = arrays["support"].sum(axis=1, dtype=np.float64) + worlds.unresolved
        if not (np.abs(totals[worlds.n_sampled > 0] - 1) <= SUPPORT_TOLERANCE).all():
            raise InputError("a row's support and unresolved share do not add up to 1")
    elif worlds.make_up is None:
        raise KeyError("support")
    if result.flags != (derived := derive_flags(result)):
        raise InputError(f"its flags are {result.flags}, but its fields give {derived}")


def _fits_shared_format(result: Result) -> bool:
    narrow = result.worlds.world_labels.dtype == np.int16 and result.n_groups < 2**15
    return narrow and 4 * len(result.labels) * result.n_groups <= LARGEST_DENSE_SUPPORT


def encode(result: Result) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays: dict[str, Any] = {}
    document = to_json(result, arrays)
    shared = "support" in arrays or _fits_shared_format(result)
    if shared:
        arrays["support"] = result.support
    _check_consistent(result, arrays)
    if result.search.origin:  # for other programs; loading judges again
        document |= {"verdict": result.verdict, "verdict_reason": result.verdict_reason}
    return {"format": SHARED_FORMAT if shared else LARGE_FORMAT} | document, _checked(arrays)


def decode(document: Mapping[str, Any], members: Mapping[str, np.ndarray]) -> Result:
    if document["format"] not in (SHARED_FORMAT, LARGE_FORMAT):
        known = f"{SHARED_FORMAT!r} and {LARGE_FORMAT!r}"
        raise InputError(f"its format is {document['format']!r}, and this version reads {known}")
    arrays = _checked(members)
    factored = "make_up" in document["worlds"]  # the dense support is then built when asked for
    kept = {name: array for name, array in arrays.items() if not (factored and name == "support")}
    result = _record(Result, document, kept)
    _check_consistent(result, arrays)
    return result
