"""A stand-in for CuPy's device memory. It offers only what the engine uses, refuses what CuPy
refuses, poisons fresh memory, and counts bytes, launches and synchronisations."""

import weakref
from collections import Counter
from types import SimpleNamespace

import numpy as np

from bench.emulator.host_build import run_on_host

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
        self._memory.fill(value)

    def get(self) -> np.ndarray:
        self._device.counts.update(synchronisations=1, bytes_to_host=self._memory.nbytes)
        self._device.downloads.append((self.dtype, self.shape))
        return self._memory.copy()


def _on_device(array: DeviceArray) -> np.ndarray:
    if not isinstance(array, DeviceArray):
        raise TypeError(f"Unsupported type {type(array)}")
    return array._memory


class Device:
    """`memory` is what it has; it reports `claimed`, as when another program takes the rest."""

    def __init__(self, memory: int = 2**33, claimed: int | None = None, sanitize: bool = False):
        self.memory, self._claimed, self._sanitize = memory, claimed or memory, sanitize
        self.used = self.peak = 0
        self.counts: Counter[str] = Counter()
        self.downloads: list[tuple[np.dtype, tuple[int, ...]]] = []
        self.kernels: set[str] = set()

    def empty(self, shape, dtype) -> DeviceArray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if self.used + size > self.memory:
            self.counts["out_of_memory"] += 1
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        array = DeviceArray(self, np.full(size, POISON, np.uint8).view(dtype).reshape(shape))
        self.used += size
        self.peak = max(self.peak, self.used)
        weakref.finalize(array, self._release, size)
        return array

    def _release(self, size: int) -> None:
        self.used -= size

    def asarray(self, values: np.ndarray) -> DeviceArray:
        array = self.empty(values.shape, values.dtype)
        array._memory[...] = values
        self.counts["bytes_to_device"] += values.nbytes
        return array

    def copyto(self, target: DeviceArray, source: DeviceArray) -> None:
        self.counts["launches"] += 1
        np.copyto(_on_device(target), _on_device(source))

    def sort(self, array: DeviceArray, axis: int) -> DeviceArray:
        self.counts["sorts"] += 1
        ordered = self.empty(array.shape, array.dtype)
        self.empty((2, *array.shape), np.int64)  # about what Thrust's segmented sort works in
        ordered._memory[...] = np.sort(_on_device(array), axis, kind="stable")
        return ordered

    def compile(self, kernel, dims: int, _device: int):
        def launch(grid: tuple[int], block: tuple[int], arguments: tuple) -> None:
            if not (0 < grid[0] <= MAX_BLOCKS and 0 < block[0] <= MAX_BLOCK):
                raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
            self.counts["launches"] += 1
            self.kernels.add(kernel.name)
            words = [a if type(a) is np.int64 else _on_device(a).ctypes.data for a in arguments]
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
            getDevice=lambda: 0, memGetInfo=lambda: (self._claimed - self.used, self._claimed)
        )
        return SimpleNamespace(
            **{name: getattr(self, name) for name in ("empty", "asarray", "copyto", "sort")},
            get_default_memory_pool=lambda: pool,
            cuda=SimpleNamespace(runtime=runtime),
        )
