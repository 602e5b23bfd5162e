"""The "cupy" engine: CuPy arrays, and kernels compiled by NVRTC."""

import functools
import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated, Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from starfold_gpu.engines import binding
from starfold_gpu.engines.binding import Variant
from starfold_gpu.engines.cuda_code import build_cubin
from starfold_gpu.engines.cuda_sorts import place_by_rank, tag_rows
from starfold_gpu.engines.cuda_text import BLOCK
from starfold_gpu.engines.engine import Engine, Shape
from starfold_gpu.engines.language import I64, Kernel, kernel

MEMORY_SHARE = 0.5  # of what is free: the pool fragments, and other programs share the card
# A batch waits once for its longest walks, so it should be large; but more would put off Ctrl-C.
LARGEST_BATCH_BYTES = 2**33
BUSY_ROWS = 8_000_000
LONG_ROW = 2**18  # elements that are worth the launches of a sort of their own
SHORT_ROW = 512  # up to this, comparing all pairs costs less than a merge sort
BLOCKS_UNDER_WATCHDOG = 4  # in a launch, for each multiprocessor: all of them run at once
STEPS_IN_A_GRAPH = 20  # capturing a launch costs the host as much as making it; a replay far less

_ZERO = np.int64(0)
_compiler_lock = threading.Lock()


@functools.cache
def _compiled(variant: Variant, device: int) -> Any:
    module = cupy.cuda.Module()
    with _compiler_lock:  # CuPy's JIT does not claim to be thread-safe
        module.load(build_cubin(variant, cupy.cuda.Device(device).compute_capability))
    return module.get_function(f"launch_{variant.kernel.name}")


@functools.cache
def properties(device: int) -> dict[str, Any]:
    return cupy.cuda.runtime.getDeviceProperties(device)


def _most_blocks(kernel: Kernel, device: int) -> int | None:
    """Windows, WSL and a Linux desktop end a launch after a few seconds, which a tree walk over a
    whole batch can take. The steps of a kernel are short, and too many to cut up."""
    card = properties(device)
    if card["kernelExecTimeoutEnabled"] and not kernel.stepped:
        return BLOCKS_UNDER_WATCHDOG * card["multiProcessorCount"]
    return None


def _words(*flat: Any) -> list[Any]:
    return [np.int64(word) if isinstance(word, int) else word for word in flat]


@kernel()
def count_steps(_: int, item: int, done: Annotated[I64, "one"], steps: int) -> None:
    """The last node of a graph: done += steps."""
    done[item] += steps


class CupyEngine(Engine):
    """Queues everything on the current stream. Only `download` waits for the device.

    It has a memory pool of its own, as importing cuML leaves CuPy with none.
    """

    name = "cupy"
    shares_host_memory = False
    walks_at_once = 8192
    packets = True  # or else every thread works alone

    def __init__(self, n_jobs: int) -> None:
        super().__init__(n_jobs)
        self._pool, users = cupy.cuda.MemoryPool(), cupy.get_default_memory_pool()
        users.free_all_blocks()
        if limit := users.get_limit():
            self._pool.set_limit(max(1, limit - users.used_bytes()))  # 0 would lift it

    def close(self, wait: bool) -> None:
        super().close(wait)
        self._pool.free_all_blocks()

    def empty(self, shape: Shape, dtype: DTypeLike) -> Any:
        with self._own_pool():
            return cupy.empty(shape, dtype)

    def upload(self, values: Any, dtype: DTypeLike) -> Any:
        with self._own_pool():
            return cupy.asarray(np.ascontiguousarray(values, dtype))

    def adopt(self, array: Any) -> Any | None:
        if array.device.id != cupy.cuda.runtime.getDevice():  # a launch would not check
            return None
        with self._own_pool():
            return array.astype(np.float64, order="C", copy=False).reshape(1, *array.shape)

    def download(self, array: Any) -> np.ndarray:
        return array.get()

    def copy(self, target: Any, source: Any) -> None:
        cupy.copyto(target, source)

    def sort(self, array: Any, bits: int = 64) -> None:
        """CuPy sorts a 1-D array by radix, with 8 more bytes for each element. Any other shape,
        even (1, n), takes a merge sort of (row, value) pairs, with 24, and is the last resort."""
        if not array.size:
            return
        grid = count, length = math.prod(array.shape[:-1]), array.shape[-1]
        rows = array.reshape(*grid)
        with self._own_pool():
            if count == 1 or length >= LONG_ROW:
                for row in range(count):
                    rows[row : row + 1].reshape(length).sort()
            elif count << bits <= 1 << 63:
                self.launch(tag_rows, grid, rows, bits)
                rows.reshape(array.size).sort()
                self.launch(tag_rows, grid, rows, bits)
            elif length <= SHORT_ROW and array.dtype == np.int64:
                ascending = self.empty(grid, np.int64)
                self.launch(place_by_rank, grid, rows, ascending)
                self.copy(rows, ascending)
            else:
                array.sort()

    def launch(
        self, kernel: Kernel, grid: tuple[int, int], *arguments: Any, steps: int = 1, dims: int = 0
    ) -> None:
        blocks = -(-grid[0] * grid[1] // BLOCK)
        if not blocks:
            return
        lanes, device = self.packet_size(kernel), cupy.cuda.runtime.getDevice()
        if grid[1] % lanes:
            raise ValueError(f"{kernel.name}: {grid[1]} items do not fill {lanes} lanes")
        flat, replayed = binding.flatten(kernel, arguments), 0
        run = _compiled(Variant(kernel, dims, lanes, binding.fixed_lengths(kernel, flat)), device)
        words, most = _words(*grid, *flat), _most_blocks(kernel, device) or blocks
        if steps >= 2 * STEPS_IN_A_GRAPH:
            replayed = self._replay(run, blocks, words, steps // STEPS_IN_A_GRAPH)
        parts = [(min(most, blocks - at), np.int64(at * BLOCK)) for at in range(0, blocks, most)]
        for step in range(replayed, steps):
            for size, first in parts:
                if first:  # Windows would hand the queued parts to the card, and time them, as one
                    cupy.cuda.runtime.streamQuery(cupy.cuda.get_current_stream().ptr)
                run((size,), (BLOCK,), (np.int64(step), _ZERO, first, *words))

    def _replay(self, run: Any, blocks: int, words: list[Any], times: int) -> int:
        """Capture some steps as a CUDA graph, and launch that. Returns the steps made."""
        done = self.full((1,), 0, np.int64)
        count = _compiled(Variant(count_steps), cupy.cuda.runtime.getDevice())
        counting = _words(1, 1, *binding.flatten(count_steps, (done, STEPS_IN_A_GRAPH)))
        stream = cupy.cuda.Stream(non_blocking=True)  # the default stream cannot be captured
        stream.begin_capture()
        try:
            for step in range(STEPS_IN_A_GRAPH):
                run((blocks,), (BLOCK,), (np.int64(step), done, _ZERO, *words), stream=stream)
            count((1,), (BLOCK,), (_ZERO, _ZERO, _ZERO, *counting), stream=stream)
        finally:
            graph = stream.end_capture()
        for _ in range(times):
            graph.launch()  # on the current stream. CUDA frees a graph only once it has run
        return times * STEPS_IN_A_GRAPH

    def packet_size(self, kernel: Kernel) -> int:
        return kernel.lanes if kernel.packets and self.packets else 1

    def free_bytes(self) -> int:
        free = cupy.cuda.runtime.memGetInfo()[0] + self._pool.free_bytes()
        limit = self._pool.get_limit()
        return min(free, limit - self._pool.used_bytes()) if limit else free

    def capacity(self, bytes_each: int) -> int:
        return max(1, int(min(MEMORY_SHARE * self.free_bytes(), LARGEST_BATCH_BYTES)) // bytes_each)

    def stride(self, rows_each: int) -> int:
        return max(1, BUSY_ROWS // rows_each)

    def _own_pool(self) -> AbstractContextManager[None]:
        return cupy.cuda.using_allocator(self._pool.malloc)

    def _release_spare_memory(self) -> None:
        self._pool.free_all_blocks()
        cupy.get_default_memory_pool().free_all_blocks()

    def _as_the_caller[Outcome](self, function: Callable[..., Outcome]) -> Callable[..., Outcome]:
        device, stream = cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream()

        def call(*arguments: Any) -> Outcome:
            cupy.cuda.runtime.setDevice(device)
            with stream:
                return function(*arguments)

        return call


def borrow(data: Any) -> Any:
    """Another library's GPU array as CuPy's, sharing its memory."""
    if hasattr(data, "__cuda_array_interface__"):
        return cupy.asarray(data)
    return cupy.from_dlpack(data)


@kernel()
def write_numbers(entry: int, item: int, numbers: Annotated[I64, "entry item"]) -> None:
    """A smoke test: numbers[entry, item] = -item."""
    numbers[entry, item] = -item


def probe() -> None:
    """Raise unless the device can allocate, compile, launch and sort."""
    with CupyEngine(1) as engine:
        numbers = engine.full((2, 2), 1, np.int64)
        engine.launch(write_numbers, numbers.shape, numbers)
        engine.sort(numbers)
        if (found := engine.download(numbers).tolist()) != [[-1, 0], [-1, 0]]:
            raise RuntimeError(f"a test kernel gave {found}")
