"""A stand-in for CuPy's device memory. It offers only what the engine uses, refuses what CuPy
refuses, poisons fresh memory, and counts bytes, launches and synchronisations."""

import ctypes
import time
import weakref
from collections import Counter
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import numpy as np

from starfold_gpu.engines.numba_code import compile_kernel
from tests.emulator.host_build import run_on_host

POISON = 0xA5
MAX_BLOCKS, MAX_BLOCK = 2**31 - 1, 1024


class OutOfMemoryError(MemoryError):
    pass


class DeviceArray:
    def __init__(self, device: "Device", memory: np.ndarray, base: "DeviceArray | None" = None):
        self._device, self._memory, self._base = device, memory, base
        self.shape, self.dtype, self.ndim = memory.shape, memory.dtype, memory.ndim
        self.size, self.flags = memory.size, memory.flags

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __getitem__(self, span: slice) -> "DeviceArray":
        if not isinstance(span, slice):
            raise TypeError("the engine promises only slices of the first axis")
        return DeviceArray(self._device, self._memory[span], self)

    def fill(self, value: float) -> None:
        self._device.counts["launches"] += 1
        with self._device.working():
            self._memory.fill(value)

    def astype(self, dtype, order: str, copy: bool) -> "DeviceArray":
        if self.dtype == dtype and self.flags.c_contiguous and not copy:
            return self
        converted = self._device.empty(self.shape, dtype)
        self._device.copyto(converted, self)
        return converted

    def reshape(self, *shape: int) -> "DeviceArray":
        return DeviceArray(self._device, self._memory.reshape(shape), self)

    @property
    def __cuda_array_interface__(self) -> dict:
        return self._memory.__array_interface__

    def get(self) -> np.ndarray:
        self._device.counts.update(synchronisations=1, bytes_to_host=self._memory.nbytes)
        self._device.downloads.append((self.dtype, self.shape))
        return self._memory.copy()


def _on_device(array: DeviceArray) -> np.ndarray:
    if not isinstance(array, DeviceArray):
        raise TypeError(f"Unsupported type {type(array)}")
    return array._memory


def _run_with_numba(kernel, dims: int, step: int, entries: int, items: int, *words: int) -> None:
    block, stop = ((step, step + 1), (0, entries), (0, items)), ctypes.c_int32(0)
    compile_kernel(kernel, dims)(*block, np.array(words, np.int64), ctypes.addressof(stop))


class Device:
    """`memory` is what it has; it reports `claimed`, as when another program takes the rest.

    With `fast`, launches run the CPU's code in place of the CUDA text, so that whole runs are
    quick. That tests the engine's batching, memory and transfers, but not the GPU's arithmetic.
    """

    def __init__(
        self, memory: int = 2**33, claimed: int = 0, sanitize: bool = False, fast: bool = False
    ):
        self.memory, self._claimed = memory, claimed or memory
        self._sanitize, self._fast = sanitize, fast
        self.seconds = 0.0  # of CPU, spent on what a GPU would do
        self.used = self.peak = 0
        self.counts: Counter[str] = Counter()
        self.downloads: list[tuple[np.dtype, tuple[int, ...]]] = []
        self.kernels: set[str] = set()

    @contextmanager
    def working(self):
        began = time.thread_time()
        yield
        self.seconds += time.thread_time() - began

    def empty(self, shape, dtype) -> DeviceArray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if self.used + size > self.memory:
            self.counts["out_of_memory"] += 1
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        with self.working():
            array = DeviceArray(self, np.full(size, POISON, np.uint8).view(dtype).reshape(shape))
        self.used += size
        self.peak = max(self.peak, self.used)
        weakref.finalize(array, self._release, size)
        return array

    def _release(self, size: int) -> None:
        self.used -= size

    def asarray(self, values: np.ndarray) -> DeviceArray:
        if isinstance(values, DeviceArray):
            return values
        array = self.empty(values.shape, values.dtype)
        array._memory[...] = values
        self.counts["bytes_to_device"] += values.nbytes
        return array

    def copyto(self, target: DeviceArray, source: DeviceArray) -> None:
        self.counts["launches"] += 1
        with self.working():
            np.copyto(_on_device(target), _on_device(source))

    def sort(self, array: DeviceArray, axis: int) -> DeviceArray:
        self.counts["sorts"] += 1
        ordered = self.empty(array.shape, array.dtype)
        self.empty((2, *array.shape), np.int64)  # about what Thrust's segmented sort works in
        with self.working():
            ordered._memory[...] = np.sort(_on_device(array), axis)
        return ordered

    def compile(self, kernel, dims: int, _device: int):
        def launch(grid: tuple[int], block: tuple[int], arguments: tuple) -> None:
            if not (0 < grid[0] <= MAX_BLOCKS and 0 < block[0] <= MAX_BLOCK):
                raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
            self.counts["launches"] += 1
            self.kernels.add(kernel.name)
            with self.working():
                words = [a if type(a) is np.int64 else _on_device(a).ctypes.data for a in arguments]
                if self._fast:
                    _run_with_numba(kernel, dims, *words)
                else:
                    run_on_host(kernel, dims, grid[0], block[0], words, sanitize=self._sanitize)

        return launch

    def as_cupy(self) -> SimpleNamespace:
        pool = SimpleNamespace(
            free_bytes=lambda: 0,
            used_bytes=lambda: self.used,
            get_limit=lambda: 0,
            free_all_blocks=lambda: None,
        )
        runtime = SimpleNamespace(
            getDevice=lambda: 0,
            deviceSynchronize=lambda: self.counts.update(synchronisations=1),
            memGetInfo=lambda: (self._claimed - self.used, self._claimed),
        )
        allocating = SimpleNamespace(runtime=runtime, allocator=pool)
        allocating.get_allocator = lambda: allocating.allocator
        allocating.set_allocator = partial(setattr, allocating, "allocator")
        return SimpleNamespace(
            **{name: getattr(self, name) for name in ("empty", "asarray", "copyto", "sort")},
            get_default_memory_pool=lambda: pool,
            cuda=allocating,
            from_dlpack=lambda lender: lender.array,
        )
