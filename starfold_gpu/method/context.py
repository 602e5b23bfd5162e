"""A table on its device, with the options and the seed that it is studied under."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import Needs
from starfold_gpu.method.config import Config
from starfold_gpu.method.copies import Copier
from starfold_gpu.method.plans import ResamplePlan, make_plan
from starfold_gpu.method.seeds import derive_seed


@dataclass
class Context:
    engine: Engine
    matrix: np.ndarray  # on the host
    config: Config
    random_state: int
    on_fits: Callable[[int], object] = int
    _copiers: dict[str, Copier] = field(default_factory=dict, init=False)

    @cached_property
    def table(self) -> Any:
        """The matrix on the device, with shape (1, row, column)."""
        return self.engine.upload(self.matrix[None], np.float64)

    def seed(self, *path: int) -> int:
        return derive_seed(self.random_state, *path)

    def plan(self, seed: int) -> ResamplePlan:
        config = self.config
        return make_plan(len(self.matrix), config.n_resamples, config.resample_fraction, seed)

    def needs(self, settings: Iterable[Params]) -> Needs:
        neighbours, components = zip(
            *((p.n_neighbors, p.n_components) for p in settings), strict=True
        )
        return Needs(self.config.scaling, max(neighbours), max(components))

    def copier(self, family: str) -> Copier:
        if family not in self._copiers:
            self._copiers[family] = Copier(self.engine, self.matrix, self.table, family)
        return self._copiers[family]

    def with_copies(self, seeds: Sequence[int]) -> Any:
        """The table, then a copy for each seed if gaps are taken against copies."""
        family = self.config.copy_family
        if family is None:
            return self.table
        tables = self.engine.empty((1 + len(seeds), *self.matrix.shape), np.float64)
        self.engine.copy(tables[:1], self.table)
        self.copier(family).draw(seeds, tables[1:])
        return tables
