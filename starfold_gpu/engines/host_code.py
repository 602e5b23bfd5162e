"""Compiles functions with Numba, through a disk cache that can never stop a run.

Numba's own `cache=True` raises where no folder can be written or the disk is full, and runs
whatever a damaged file holds.
"""

import functools
import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import caching, serialize
from tqdm import tqdm

from starfold_gpu.progress import silence


@functools.cache
def _announce_no_cache() -> None:
    if not silence.is_set():
        text = (
            "starfold_gpu: compiled code cannot be saved, so every run compiles it again. "
            "To keep it, set NUMBA_CACHE_DIR to a folder that you can write to."
        )
        tqdm.write(text, file=sys.stderr)


class _Checksummed(caching.CompileResultCacheImpl):
    """Damaged machine code may still load, and then crash or give wrong numbers."""

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        data = serialize.dumps(super().reduce(compiled))
        return hashlib.sha256(data).digest(), data

    def rebuild(self, context: Any, saved: tuple[bytes, bytes]) -> Any:
        digest, data = saved
        intact = hashlib.sha256(data).digest() == digest
        return super().rebuild(context, pickle.loads(data)) if intact else None


class _DiskCache(caching.FunctionCache):
    """A file that cannot be read is a miss, and one that cannot be written is done without."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()  # saving reads the index again
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # a full disk, or a damaged index that could not be replaced
            _announce_no_cache()


class _NoCache(caching.NullCache):
    def save_overload(self, signature: Any, compiled: Any) -> None:
        _announce_no_cache()


def cached_njit(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit(function, cache=True, **options)`, but safe."""
    dispatcher = numba.njit(function, **options)
    try:
        dispatcher._cache = _DiskCache(function)  # as `Dispatcher.enable_caching` sets its own
    except RuntimeError:  # Numba found no folder that it can write to
        dispatcher._cache = _NoCache()
    return dispatcher


def host_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a sequential step that runs on the host. It releases the GIL, and divides as NumPy."""
    return cached_njit(function, nogil=True, error_model="numpy")
