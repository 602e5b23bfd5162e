"""All that the rest of the package may ask of a device."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from starfold_gpu.engines.language import Kernel

Shape = tuple[int, ...]
# (points, (neighbours, distances), UMAP's arguments, HDBSCAN's) -> labels, strengths, layout
LibraryFit = Callable[[Any, tuple[Any, Any], Mapping[str, Any], Mapping[str, Any]], Any]


class TooLargeError(MemoryError):
    """Even the smallest piece of work does not fit."""


def is_out_of_memory(error: BaseException) -> bool:
    """CuPy's pool raises a `MemoryError`. Memory taken outside it, to load a kernel or for its
    threads' local arrays, fails with a `RuntimeError` of the driver, the runtime or Thrust."""
    names = "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation"
    return isinstance(error, MemoryError) or any(name in str(error) for name in names)


class Engine(ABC):
    """Memory, sorting and kernel launches on one device. Use it in a `with` block.

    Outside kernels, device arrays offer only `shape`, `fill`, `reshape` and slices of their first
    axis.
    """

    name: str
    shares_host_memory: bool
    walks_at_once = 1  # with fewer tree walks than this, a launch is no quicker
    library_fit: LibraryFit | None = None  # set if the engine brings its own UMAP and HDBSCAN

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs
        self._own_thread = threading.local()
        marking = self._own_thread, "marked", True
        self._threads = ThreadPoolExecutor(n_jobs, "starfold", setattr, marking)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.close(wait=error_type is None)

    @property
    def memory_name(self) -> str:
        return "memory" if self.shares_host_memory else "the GPU's memory"

    def close(self, wait: bool) -> None:
        self._threads.shutdown(wait, cancel_futures=True)

    @abstractmethod
    def empty(self, shape: Shape, dtype: DTypeLike) -> Any: ...

    def full(self, shape: Shape, value: float, dtype: DTypeLike) -> Any:
        array = self.empty(shape, dtype)
        array.fill(value)
        return array

    @abstractmethod
    def upload(self, values: Any, dtype: DTypeLike) -> Any:
        """`values` as a C-ordered device array. It may share their memory: do not write to it."""

    def adopt(self, array: Any) -> Any | None:
        """A GPU array (row, column) as float64 (1, row, column), if this engine can use it."""
        return None

    @abstractmethod
    def download(self, array: Any) -> np.ndarray: ...

    @abstractmethod
    def copy(self, target: Any, source: Any) -> None: ...

    @abstractmethod
    def sort(self, array: Any, bits: int = 64) -> None:
        """Sort along the last axis, in place. It may be quicker for int64 keys in [0, 2^bits)."""

    @abstractmethod
    def launch(
        self, kernel: Kernel, grid: tuple[int, int], *arguments: Any, steps: int = 1, dims: int = 0
    ) -> None:
        """Run `kernel` on a grid of (entries, items); `dims` becomes its constant `DIMS`."""

    def packet_size(self, kernel: Kernel) -> int:
        """The items that one call of a kernel takes: its `LANES`, unless it is `as_written`."""
        return kernel.lanes

    @abstractmethod
    def free_bytes(self) -> int: ...

    def library_bytes(self, rows: int, min_samples: int) -> int:
        """What `library_fit` holds beyond the memory of one of our own fits."""
        return 0

    @abstractmethod
    def stride(self, rows_each: int) -> int:
        """The fewest jobs of this size that keep the device busy."""

    @abstractmethod
    def capacity(self, bytes_each: int) -> int:
        """How many things of this size to hold at once; at least one."""

    def in_groups[Job, Outcome](
        self,
        work: Callable[[Sequence[Job]], Sequence[Outcome]],
        jobs: Sequence[Job],
        bytes_each: int,
    ) -> list[Outcome]:
        """Call `work` on slices of `jobs` in turn, and join what it returns.

        A slice is as long as memory allows, and is halved if that runs out. The cuts must change
        no result.
        """
        outcomes: list[Outcome] = []
        size, last_try = self.capacity(bytes_each), False
        while len(outcomes) < len(jobs):
            group = jobs[len(outcomes) : len(outcomes) + size]
            try:
                outcomes += work(group)
                last_try = False
                continue
            except (MemoryError, RuntimeError) as error:
                if not is_out_of_memory(error) or (last_try and isinstance(error, TooLargeError)):
                    raise
                if last_try:
                    raise TooLargeError(self._shortage(bytes_each)) from None
            # Out here the exception is gone, and with it the arrays that its frames held.
            self._release_spare_memory()
            size, last_try = max(1, len(group) // 2), len(group) == 1
        return outcomes

    def in_batches[Job, Outcome](
        self,
        work: Callable[[Sequence[Job]], Sequence[Outcome]],
        jobs: Sequence[Job],
        bytes_each: int,
        alike: bool = False,
    ) -> list[Outcome]:
        """As `in_groups`, for work that may run on several slices at once.

        Jobs that are `alike` need no padding to go together, so small ones may share launches.
        """
        return self.in_groups(work, jobs, bytes_each)

    def one_job[Outcome](self, work: Callable[[], Outcome], needed_bytes: int) -> Outcome:
        """As `in_batches`, for a lone job: a small one's launches stay on one thread of a CPU."""
        return self.in_batches(lambda _: [work()], [None], needed_bytes)[0]

    def _shortage(self, needed: int) -> str:
        return (
            f"one fit needs about {needed / 2**20:,.1f} MiB more of {self.memory_name}, and "
            f"{self.free_bytes() / 2**20:,.1f} MiB are free. Free some, or use fewer rows."
        )

    @abstractmethod
    def _release_spare_memory(self) -> None: ...

    def on_host[Outcome](
        self, function: Callable[..., Outcome], *arguments: Any
    ) -> Future[Outcome]:
        """Start a step that runs on the host, without holding up the device."""
        if self._is_caller():
            return self._threads.submit(self._as_the_caller(function), *arguments)
        done: Future[Outcome] = Future()
        done.set_result(function(*arguments))
        return done

    def map_on_host[Outcome](
        self, function: Callable[..., Outcome], *arguments: Iterable[Any]
    ) -> list[Outcome]:
        """`map`, on the host's threads."""
        started = [self.on_host(function, *own) for own in zip(*arguments, strict=True)]
        futures.wait(started)  # so that after a failure none still holds memory
        return [future.result() for future in started]

    def _as_the_caller[Outcome](self, function: Callable[..., Outcome]) -> Callable[..., Outcome]:
        """The function, in whatever state of this thread the device's work depends on."""
        return function

    def _is_caller(self) -> bool:
        return not hasattr(self._own_thread, "marked")
