"""A result as one JSON document and a set of named arrays."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.codecs import Arrays, plain
from starfold_gpu.results.findings import concluded, derive_flags
from starfold_gpu.results.result import Result
from starfold_gpu.results.schema import CLUMP_RESULT, RESULT, SUPPORT

SHARED_FORMAT, LARGE_FORMAT = "starfold-result-2", "starfold-gpu-result-1"
CLUMPS_FORMAT = "starfold-gpu-clumps-1"
LARGEST_DENSE_SUPPORT = 2**28  # bytes
SUPPORT_TOLERANCE = 1e-4


def to_json(value: Any) -> Any:
    """Any part of a result but its arrays, for other programs to read."""
    if dataclasses.is_dataclass(value):
        value = {name: own for name, own in vars(value).items() if not isinstance(own, np.ndarray)}
    if isinstance(value, dict):
        return {name: to_json(own) for name, own in value.items()}
    return plain(value)


def _check_consistent(result: Result, arrays: Mapping[str, np.ndarray]) -> None:
    worlds = result.worlds
    if "support" in arrays:
        totals = arrays["support"].sum(axis=1, dtype=np.float64) + worlds.unresolved
        if not (np.abs(totals[worlds.n_sampled > 0] - 1) <= SUPPORT_TOLERANCE).all():
            raise InputError("a row's support and unresolved share do not add up to 1")
    elif worlds.composition is None:
        raise KeyError("support")
    if result.flags != (derived := derive_flags(result)):
        raise InputError(f"its flags are {result.flags}, but its fields give {derived}")


def _fits_shared_format(result: Result) -> bool:
    narrow = result.worlds.world_labels.dtype == np.int16 and result.n_groups < 2**15
    return narrow and 4 * len(result.labels) * result.n_groups <= LARGEST_DENSE_SUPPORT


def encode(result: Result | ClumpResult) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    arrays = Arrays()
    if isinstance(result, ClumpResult):
        return {"format": CLUMPS_FORMAT} | CLUMP_RESULT.write(result, arrays), arrays
    document = RESULT.write(result, arrays)
    shared = "support" in arrays or _fits_shared_format(result)
    if shared:
        SUPPORT.write(result.support, arrays)
    _check_consistent(result, arrays)
    return {"format": SHARED_FORMAT if shared else LARGE_FORMAT} | document, arrays


def decode(document: Mapping[str, Any], members: Mapping[str, np.ndarray]) -> Result | ClumpResult:
    if document["format"] == CLUMPS_FORMAT:
        return CLUMP_RESULT.read(document, Arrays(members))
    if document["format"] not in (SHARED_FORMAT, LARGE_FORMAT):
        known = f"{SHARED_FORMAT!r}, {LARGE_FORMAT!r} and {CLUMPS_FORMAT!r}"
        raise InputError(f"its format is {document['format']!r}, and this version reads {known}")
    result = RESULT.read(document, arrays := Arrays(members))
    _check_consistent(result, arrays)
    if result.worlds.composition:  # the dense support is then built when asked for
        result = dataclasses.replace(
            result, worlds=dataclasses.replace(result.worlds, saved_support=None)
        )
    return result if result.verdict else concluded(result)  # the CPU Starfold gives no verdict
