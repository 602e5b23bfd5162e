"""A stand-in for CuPy's device memory. It offers only what the engine uses, refuses what CuPy
refuses, poisons fresh memory, and counts bytes, launches and synchronisations."""

import ctypes
import itertools
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace

import numpy as np

from starfold_gpu.engines.numba_code import compile_kernel
from tests.emulator.programs import program_of

POISON, ALIGNMENT = 0xA5, 512
MAX_BLOCKS, MAX_BLOCK = 2**31 - 1, 1024


class OutOfMemoryError(MemoryError):
    pass


class Pool:
    """It keeps no blocks, but remembers whether it would have any to give back."""

    def __init__(self) -> None:
        self.used = self.limit = self.allocations = 0
        self.has_spare_blocks = False

    def malloc(self, size: int) -> Callable[[], None]:
        """Returns what frees the block."""
        if self.limit and self.used + size > self.limit:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes (limit set)")
        self.used, self.allocations = self.used + size, self.allocations + 1

        def free() -> None:
            self.used, self.has_spare_blocks = self.used - size, True

        return free

    def free_all_blocks(self) -> None:
        self.has_spare_blocks = False

    def free_bytes(self) -> int:
        return 0

    def used_bytes(self) -> int:
        return self.used

    def get_limit(self) -> int:
        return self.limit

    def set_limit(self, size: int) -> None:
        self.limit = size


class DeviceArray:
    def __init__(self, device: "Device", memory: np.ndarray, base: "DeviceArray | None" = None):
        self._device, self._memory, self._base = device, memory, base
        self.shape, self.dtype, self.ndim = memory.shape, memory.dtype, memory.ndim
        self.size, self.flags = memory.size, memory.flags
        self.device = base.device if base else SimpleNamespace(id=0)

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

    def sort(self) -> None:
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        self._device.count_sort(self)
        # Thrust's work space: a second buffer, or row numbers and a buffer of (row, value) pairs.
        merged = min(self.size, max(2**22, self.shape[-1]))
        self._device.empty((self.size if self.ndim == 1 else 3 * merged,), np.int64)
        with self._device.working():
            self._memory.sort()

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
    if array.device.id != 0:
        raise RuntimeError("CUDA_ERROR_ILLEGAL_ADDRESS: the array is on another card")
    return array._memory


def run_with_numba(variant, step, done, first, entries, items, *arguments, part=None) -> None:
    """A launch's arguments, given to the CPU's code. `part` is a span of the items."""
    assert first == 0, "only the simulator runs the parts of a launch"
    step += done[0] if isinstance(done, np.ndarray) else 0
    words = [own.ctypes.data if isinstance(own, np.ndarray) else own for own in arguments]
    block, stop = ((step, step + 1), (0, entries), part or (0, items)), ctypes.c_int32(0)
    compile_kernel(variant.kernel, variant.dims)(
        *block, np.array(words, np.int64), ctypes.addressof(stop)
    )


class DefaultStream(nullcontext):
    ptr = 0


class Stream:
    """It serves only to capture a graph, whose launches keep the arguments that they were given."""

    def __init__(self, device: "Device", non_blocking: bool) -> None:
        assert non_blocking, "work on the default stream, from any thread, would spoil the capture"
        self._device, self.captured = device, None

    def begin_capture(self) -> None:
        self.captured = []

    def end_capture(self) -> SimpleNamespace:
        nodes, self.captured = self.captured, None

        def launch() -> None:
            self._device.counts["launches"] += 1
            for node in nodes:
                node()

        return SimpleNamespace(launch=launch)


class Device:
    """`memory` is what it has; it reports `claimed`, as when another program takes the rest.

    With `fast`, launches run the CPU's code in place of the simulator, so that whole runs are
    quick. That tests the engine's batching, memory and transfers, but not the GPU's arithmetic.
    With `strict`, every index is checked against its own axis, and lanes are scheduled apart.
    With `watchdog`, it says that it limits a launch's time. `faults` maps a kernel's name to a
    function that is called after each of its launches, with the memory of the arrays it was given.
    """

    def __init__(
        self,
        memory: int = 2**33,
        claimed: int = 0,
        strict: bool = False,
        fast: bool = False,
        watchdog: bool = False,
        faults: dict[str, Callable[[list[np.ndarray]], None]] | None = None,
    ):
        self.memory, self.claimed = memory, claimed or memory
        self._strict, self._fast = strict, fast
        self.seconds = 0.0  # of CPU, spent on what a GPU would do
        self.used = self.peak = 0
        self._seeds = itertools.count()
        self.counts: Counter[str] = Counter()
        self.downloads: list[tuple[np.dtype, tuple[int, ...]]] = []
        self.kernels: set[str] = set()
        self.most_blocks: Counter[str] = Counter()  # in one launch, by kernel
        self.faults = faults or {}
        self.properties = {
            "name": b"Emulated",
            "uuid": bytes(16),
            "multiProcessorCount": 1,
            "kernelExecTimeoutEnabled": int(watchdog),
        }
        self.driver_version, self._stream_lock = 13000, threading.RLock()
        self.default_pool, self._thread = Pool(), threading.local()
        self._allocator = self.default_pool.malloc

    def get_allocator(self):
        return getattr(self._thread, "allocator", None) or self._allocator

    def set_allocator(self, allocator) -> None:
        self._allocator = allocator

    @contextmanager
    def using_allocator(self, allocator):
        before, self._thread.allocator = getattr(self._thread, "allocator", None), allocator
        try:
            yield
        finally:
            self._thread.allocator = before

    @contextmanager
    def working(self):
        with self._stream_lock:  # as on one stream, whichever thread queued it
            began = time.thread_time()
            yield
            self.seconds += time.thread_time() - began

    def empty(self, shape, dtype) -> DeviceArray:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        if self.used + size > self.memory:
            self.counts["out_of_memory"] += 1
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
        free = self.get_allocator()(size)
        with self.working():
            raw = np.full(size + 2 * ALIGNMENT, POISON, np.uint8)  # so that no two arrays touch
            memory = raw[-raw.ctypes.data % ALIGNMENT :][:size]
            array = DeviceArray(self, memory.view(dtype).reshape(shape))
        self.used += size
        self.peak = max(self.peak, self.used)
        weakref.finalize(array, self._release, size, free)
        return array

    def _release(self, size: int, free: Callable[[], None]) -> None:
        self.used -= size
        free()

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

    def count_sort(self, array: DeviceArray) -> None:
        self.counts.update(sorts=1, merge_sorts=int(array.ndim > 1))

    def execute(self, variant, blocks: int, block: int, words: list) -> None:
        if self._fast:
            run_with_numba(variant, *words)
        else:
            program = program_of(variant, checked=self._strict)
            program.launch(blocks, block, words, independent=self._strict, seed=next(self._seeds))

    def compile(self, variant, _device: int):
        kernel = variant.kernel

        def run(blocks: int, block: int, arguments: tuple) -> None:
            self.kernels.add(kernel.name)
            self.most_blocks[kernel.name] = max(self.most_blocks[kernel.name], blocks)
            with self.working():
                words = [a if type(a) is np.int64 else _on_device(a) for a in arguments]
                self.execute(variant, blocks, block, words)
            if fault := self.faults.get(kernel.name):
                fault([word for word in words[2:] if isinstance(word, np.ndarray)])

        def launch(grid: tuple[int], block: tuple[int], arguments: tuple, stream=None) -> None:
            if not (0 < grid[0] <= MAX_BLOCKS and 0 < block[0] <= MAX_BLOCK):
                raise RuntimeError("CUDA_ERROR_INVALID_VALUE: invalid argument")
            self.counts["launches"] += 1
            if stream is None:
                run(*grid, *block, arguments)
            else:
                stream.captured.append(partial(run, *grid, *block, arguments))

        return launch

    def as_cupy(self) -> SimpleNamespace:
        def own(*names: str) -> dict:
            return {name: getattr(self, name) for name in names}

        runtime = SimpleNamespace(
            getDevice=lambda: 0,
            setDevice=lambda _: None,
            driverGetVersion=lambda: self.driver_version,
            deviceSynchronize=lambda: self.counts.update(synchronisations=1),
            streamQuery=lambda _: self.counts.update(queries=1),
            memGetInfo=lambda: (self.claimed - self.used, self.claimed),
        )
        cuda = SimpleNamespace(
            **own("get_allocator", "set_allocator", "using_allocator"),
            runtime=runtime,
            MemoryPool=Pool,
            Stream=partial(Stream, self),
            get_current_stream=DefaultStream,
        )
        return SimpleNamespace(
            **own("empty", "asarray", "copyto"),
            __version__="emulated",
            get_default_memory_pool=lambda: self.default_pool,
            cuda=cuda,
            from_dlpack=lambda lender: lender.array,
        )
