"""The tables of a run: the user's, and those derived from it, each named by how it was made."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F64, I32, kernel
from starfold_gpu.method.nulls.copies import Copier
from starfold_gpu.method.seeds import draw_rows

KEPT_COPIERS = 3


class Copy(NamedTuple):
    family: str
    seed: int


class Sample(NamedTuple):
    rows: int
    seed: int


# The steps that lead from the user's table to another. They are all that a worker needs.
TableRecipe = tuple[Copy | Sample, ...]


class Resident(NamedTuple):
    """Input that is on the device already, and which of its rows make the table."""

    array: Any
    rows: np.ndarray


@kernel()
def take_rows(
    _: int,
    row: int,
    source: Annotated[F64, "one source_row column"],
    rows: Annotated[I32, "row"],
    target: Annotated[F64, "one row column"],
) -> None:
    for column in range(target.shape[2]):
        target[0, row, column] = source[0, rows[row], column]


class Tables:
    """Builds any lineage's table on the device, with shape (1, row, column)."""

    def __init__(
        self, engine: Engine, matrix: np.ndarray, resident: Resident | None = None
    ) -> None:
        self._engine, self.matrix, self._resident = engine, matrix, resident
        self._copiers: dict[tuple[TableRecipe, str], Copier] = {}

    @cached_property
    def root(self) -> Any:
        if self._resident and (array := self._engine.adopt(self._resident.array)) is not None:
            whole = array.shape[1] == len(self.matrix)
            return array if whole else self._take(array, self._resident.rows)
        return self._engine.upload(self.matrix[None], np.float64)

    def rows(self, lineage: TableRecipe) -> int:
        return min([len(self.matrix), *(s.rows for s in lineage if isinstance(s, Sample))])

    def on_device(self, lineage: TableRecipe) -> Any:
        if not lineage:
            return self.root
        parent, step = lineage[:-1], lineage[-1]
        if isinstance(step, Sample):
            rows = draw_rows(step.seed, self.rows(parent), step.rows)
            return self._take(self.on_device(parent), rows)
        return self._copier(parent, step.family).draw(step.seed)

    def stacked(self, lineages: Sequence[TableRecipe]) -> Any:
        """Tables of one size, along the first axis."""
        if len(lineages) == 1:
            return self.on_device(lineages[0])
        shape = len(lineages), self.rows(lineages[0]), self.matrix.shape[1]
        stack = self._engine.empty(shape, np.float64)
        for index, lineage in enumerate(lineages):
            self._engine.copy(stack[index : index + 1], self.on_device(lineage))
        return stack

    def _take(self, source: Any, rows: np.ndarray) -> Any:
        engine = self._engine
        target = engine.empty((1, len(rows), source.shape[2]), np.float64)
        engine.launch(take_rows, (1, len(rows)), source, engine.upload(rows, np.int32), target)
        return target

    def _on_host(self, lineage: TableRecipe) -> np.ndarray:
        if not lineage:
            return self.matrix
        parent, step = lineage[:-1], lineage[-1]
        if isinstance(step, Sample):
            return self._on_host(parent)[draw_rows(step.seed, self.rows(parent), step.rows)]
        return self._engine.download(self.on_device(lineage))[0]

    def _copier(self, parent: TableRecipe, family: str) -> Copier:
        copier = self._copiers.pop((parent, family), None) or Copier(
            self._engine, self._on_host(parent), self.on_device(parent), family
        )
        self._copiers[parent, family] = copier
        if len(self._copiers) > KEPT_COPIERS:
            del self._copiers[next(iter(self._copiers))]
        return copier
