"""One engine with one table: the place where jobs are done, in this process or a Dask worker."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.method.nulls.recipes import Resident, Tables


class Worker:
    def __init__(
        self, engine: Engine, matrix: np.ndarray, resident: Resident | None = None
    ) -> None:
        self.engine, self.tables = engine, Tables(engine, matrix, resident)
        self.on_fits: Callable[[int], object] | None = None
        self.kept: list[Any] = []  # what jobs have left on the device for those that follow


class Job[Outcome](ABC):
    """A small frozen dataclass that fixes its outcome bit for bit.

    So it can be done anywhere and in any company, and be remembered by its `repr`.
    """

    outcome: ClassVar[type]  # a dataclass of arrays, text, numbers and tuples of numbers

    @property
    def fit_keys(self) -> Sequence[int]:
        """A hash of each fit that it asks for, so that a run can count them."""
        return ()

    @classmethod
    @abstractmethod
    def run(cls, worker: Worker, jobs: Sequence[Self]) -> Sequence[Outcome]: ...
