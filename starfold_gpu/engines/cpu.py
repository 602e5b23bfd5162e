"""The "cpu" engine: NumPy arrays, and kernels compiled by Numba on a pool of threads."""

import gc
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from starfold_gpu.engines import binding
from starfold_gpu.engines.engine import Engine, Shape
from starfold_gpu.engines.host import free_host_bytes
from starfold_gpu.engines.language import Kernel, round_up
from starfold_gpu.engines.numba_code import address, compile_kernel

WORKING_BYTES = 256 * 2**20  # for each thread; larger jobs are shared among them
HELD_BYTES = 128 * 2**20  # for each thread, in graphs and copies that wait their turn
BUSY_ROWS = 50_000  # for each thread
ITEMS_WORTH_A_BARRIER = 16_384  # below this, threads would mostly wait for each other's steps
BYTES_WORTH_SPLITTING = 2**21  # a smaller job is done before its pieces are handed out
BYTES_WORTH_SHARING = 2**22  # in a smaller batch, the launches cost as much as their work
PIECES_PER_THREAD = 4
CACHE_LINE = 64

_compiler_lock = threading.Lock()


def _cut(count: int, pieces: int, multiple: int = 1) -> list[tuple[int, int]]:
    size = round_up(-(-count // pieces), multiple)
    return [(first, min(first + size, count)) for first in range(0, count, size)]


class CpuEngine(Engine):
    """Gives each thread whole fits, which stay in its cache, or else splits each launch.

    The calling thread only waits, so Ctrl-C reaches it at once; leaving the `with` block then
    raises a flag that running kernels poll.
    """

    name = "cpu"
    shares_host_memory = True

    def __init__(self, n_jobs: int) -> None:
        super().__init__(n_jobs)
        self._stop = np.zeros(1, np.int32)
        self._stop_address = self._stop.ctypes.data
        self._compiled: dict[tuple[Kernel, int], Callable[..., None]] = {}

    def close(self, wait: bool) -> None:
        self._stop[0] = 1
        super().close(wait)

    def empty(self, shape: Shape, dtype: DTypeLike) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raw = np.empty(size + CACHE_LINE, np.uint8)
        start = -address(raw) % CACHE_LINE  # so that a vector does not straddle two lines
        return np.ndarray(shape, dtype, raw, start)

    def upload(self, values: Any, dtype: DTypeLike) -> np.ndarray:
        return np.ascontiguousarray(values, dtype)

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def copy(self, target: np.ndarray, source: np.ndarray) -> None:
        np.copyto(target, source)

    def sort(self, array: np.ndarray, bits: int = 64) -> None:
        if not self._is_caller():
            array.sort()
        elif array.size:
            rows = array.reshape(-1, array.shape[-1])
            self._run_all(rows[slice(*span)].sort for span in _cut(len(rows), self._pieces()))

    def launch(
        self, kernel: Kernel, grid: tuple[int, int], *arguments: Any, steps: int = 1, dims: int = 0
    ) -> None:
        entries, items = grid
        if items % kernel.lanes:
            raise ValueError(f"{kernel.name}: {items} items do not fill {kernel.lanes} lanes")
        if entries == 0 or items == 0:
            return
        if (kernel, dims) not in self._compiled:
            self._run_all([partial(self._compile, kernel, dims)])
        flat = binding.flatten(kernel, arguments)
        words = np.array([w if isinstance(w, int) else address(w) for w in flat], np.int64)

        def run(*block: tuple[int, int], _keep_alive: object = flat) -> None:
            self._compiled[kernel, dims](*block, words, self._stop_address)

        pieces = self._pieces()
        if not self._is_caller():
            run((0, steps), (0, entries), (0, items))
        elif steps > 1 and (pieces == 1 or items < ITEMS_WORTH_A_BARRIER):
            self._run_all(partial(run, (0, steps), e, (0, items)) for e in _cut(entries, entries))
        else:
            spans = _cut(items, -(-pieces // entries), kernel.lanes)
            blocks = list(itertools.product(_cut(entries, pieces), spans))
            for step in range(steps):
                self._run_all(partial(run, (step, step + 1), *block) for block in blocks)
        self._check_not_stopped()

    def capacity(self, bytes_each: int) -> int:
        return max(1, self.n_jobs * HELD_BYTES // bytes_each)

    def free_bytes(self) -> int:
        return free_host_bytes()

    def stride(self, rows_each: int) -> int:
        return self.n_jobs * max(1, BUSY_ROWS // rows_each)

    def in_batches[Job, Outcome](
        self,
        work: Callable[[Sequence[Job]], Sequence[Outcome]],
        jobs: Sequence[Job],
        bytes_each: int,
        alike: bool = False,
    ) -> list[Outcome]:
        size = max(1, alike * min(BYTES_WORTH_SHARING // bytes_each, len(jobs) // self.n_jobs))
        batches = [partial(work, jobs[i : i + size]) for i in range(0, len(jobs), size)]
        lone = len(jobs) == 1 and self.n_jobs > 1 and bytes_each > BYTES_WORTH_SPLITTING
        one_by_one = lone or bytes_each > WORKING_BYTES  # each launch is split among the threads
        outcomes = [batch() for batch in batches] if one_by_one else self._run_all(batches)
        return list(itertools.chain.from_iterable(outcomes))

    def _release_spare_memory(self) -> None:
        gc.collect()

    def _pieces(self) -> int:
        return self.n_jobs * PIECES_PER_THREAD if self._is_caller() and self.n_jobs > 1 else 1

    def _run_all[Outcome](self, tasks: Iterable[Callable[[], Outcome]]) -> list[Outcome]:
        if not self._is_caller():
            return [task() for task in tasks]
        return [future.result() for future in [self._threads.submit(task) for task in tasks]]

    def _compile(self, kernel: Kernel, dims: int) -> None:
        with _compiler_lock:
            self._check_not_stopped()
            self._compiled[kernel, dims] = compile_kernel(kernel, dims)

    def _check_not_stopped(self) -> None:
        # A stopped kernel leaves its output half written; nothing may go on to read it.
        if self._stop[0]:
            raise CancelledError
