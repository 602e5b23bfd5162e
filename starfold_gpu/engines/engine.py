"""All that the rest of the package may ask of a device."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from starfold_gpu.engines.language import Kernel

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")
Shape = tuple[int, ...]


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Engine(ABC):
    """Memory, sorting and kernel launches on one device. Use it in a `with` block.

    Outside kernels, device arrays offer only `shape` and slices of their first axis.
    """

    name: str

    def __init__(self, n_jobs: int) -> None:
        self.n_jobs = n_jobs
        self._threads = ThreadPoolExecutor(n_jobs, "starfold")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._threads.shutdown(wait=error_type is None, cancel_futures=True)

    @abstractmethod
    def empty(self, shape: Shape, dtype: DTypeLike) -> Any: ...

    def full(self, shape: Shape, value: float, dtype: DTypeLike) -> Any:
        array = self.empty(shape, dtype)
        array.fill(value)
        return array

    @abstractmethod
    def upload(self, values: Any, dtype: DTypeLike) -> Any:
        """`values` as a C-ordered device array. It may share their memory: do not write to it."""

    @abstractmethod
    def download(self, array: Any) -> np.ndarray: ...

    @abstractmethod
    def copy(self, target: Any, source: Any) -> None: ...

    @abstractmethod
    def sort(self, array: Any) -> None:
        """Sort along the last axis, in place."""

    @abstractmethod
    def launch(
        self, kernel: Kernel, grid: tuple[int, int], *arguments: Any, steps: int = 1, dims: int = 0
    ) -> None:
        """Run `kernel` on a grid of (entries, items); `dims` becomes its constant `DIMS`."""

    @abstractmethod
    def capacity(self, bytes_each: int) -> int:
        """How many things of this size to hold at once; at least one."""

    @abstractmethod
    def in_batches(
        self,
        work: Callable[[Sequence[Job]], Sequence[Outcome]],
        jobs: Sequence[Job],
        bytes_each: int,
    ) -> list[Outcome]:
        """Call `work` on slices of `jobs` and join what it returns. The cuts change no result."""

    @abstractmethod
    def on_host(self, function: Callable[..., Outcome], *arguments: Any) -> Future[Outcome]:
        """Start a step that runs on the host, without holding up the device."""
