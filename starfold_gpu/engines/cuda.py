"""The "cupy" engine: CuPy arrays, and kernels compiled by NVRTC."""

import functools
from collections.abc import Callable
from concurrent.futures import Future
from typing import Annotated, Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from starfold_gpu.engines import binding
from starfold_gpu.engines.cuda_code import build_cubin
from starfold_gpu.engines.engine import Engine, Outcome, Shape
from starfold_gpu.engines.language import I64, Kernel, kernel

BLOCK = 128
MEMORY_SHARE = 0.5  # of what is free: the pool fragments, and other programs share the card
# More work than this in one batch fills no more of any card, and would put off Ctrl-C.
LARGEST_BATCH_BYTES = 2**30
BUSY_ROWS = 8_000_000


@functools.cache
def _compiled(kernel: Kernel, dims: int, device: int) -> Any:
    path = build_cubin(kernel, dims, cupy.cuda.Device(device).compute_capability)
    return cupy.RawModule(path=str(path)).get_function(f"launch_{kernel.name}")


class CupyEngine(Engine):
    """Queues everything on the current stream. Only `download` waits for the device."""

    name = "cupy"
    shares_host_memory = False

    def empty(self, shape: Shape, dtype: DTypeLike) -> Any:
        return cupy.empty(shape, dtype)

    def upload(self, values: Any, dtype: DTypeLike) -> Any:
        return cupy.asarray(np.ascontiguousarray(values, dtype))

    def adopt(self, array: Any) -> Any:
        return array.astype(np.float64, order="C", copy=False).reshape(1, *array.shape)

    def download(self, array: Any) -> np.ndarray:
        return array.get()

    def copy(self, target: Any, source: Any) -> None:
        cupy.copyto(target, source)

    def sort(self, array: Any) -> None:
        if array.size:  # CuPy sorts in place only an array that owns its memory
            self.copy(array, cupy.sort(array, axis=-1))

    def launch(
        self, kernel: Kernel, grid: tuple[int, int], *arguments: Any, steps: int = 1, dims: int = 0
    ) -> None:
        blocks = -(-grid[0] * grid[1] // BLOCK)
        if blocks:
            flat = [*grid, *binding.flatten(kernel, arguments)]
            words = [np.int64(word) if isinstance(word, int) else word for word in flat]
            run = _compiled(kernel, dims, cupy.cuda.runtime.getDevice())
            for step in range(steps):
                run((blocks,), (BLOCK,), (np.int64(step), *words))

    def free_bytes(self) -> int:
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        limit = pool.get_limit()
        return min(free, limit - pool.used_bytes()) if limit else free

    def capacity(self, bytes_each: int) -> int:
        return max(1, int(min(MEMORY_SHARE * self.free_bytes(), LARGEST_BATCH_BYTES)) // bytes_each)

    def stride(self, rows_each: int) -> int:
        return max(1, BUSY_ROWS // rows_each)

    def _release_spare_memory(self) -> None:
        cupy.get_default_memory_pool().free_all_blocks()

    def on_host(self, function: Callable[..., Outcome], *arguments: Any) -> Future[Outcome]:
        return self._threads.submit(function, *arguments)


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
