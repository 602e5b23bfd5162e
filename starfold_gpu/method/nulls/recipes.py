"""The tables of a run: the user's, and those derived from it, each named by its recipe."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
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
    """A seeded draw of some rows."""

    size: int
    seed: int

    def of(self, rows: int) -> np.ndarray:
        return draw_rows(self.seed, rows, self.size)


@dataclass(frozen=True)
class Given:
    """An array that a job carries, known by its digest. In a recipe it takes the table's place."""

    matrix: np.ndarray = field(repr=False, compare=False)
    digest: str = field(init=False)

    def __post_init__(self) -> None:
        digest = hashlib.sha256(np.ascontiguousarray(self.matrix).data).hexdigest()
        object.__setattr__(self, "digest", f"{self.matrix.dtype}{self.matrix.shape}{digest}")


# The steps that lead from the user's table to another. They are all that a worker needs.
TableRecipe = tuple[Copy | Sample | Given, ...]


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
    """Gather rows: target[i] = source[rows[i]]."""
    for column in range(target.shape[2]):
        target[0, row, column] = source[0, rows[row], column]


class Tables:
    """Builds any recipe's table on the device, with shape (1, row, column)."""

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

    def rows(self, recipe: TableRecipe) -> int:
        match recipe:
            case (*_, Sample(size, _)):
                return size
            case (*_, Given(matrix)):
                return len(matrix)
        return self.rows(recipe[:-1]) if recipe else len(self.matrix)

    def on_device(self, recipe: TableRecipe) -> Any:
        parent = recipe[:-1]
        match recipe:
            case (*_, Sample() as sample):
                return self._take(self.on_device(parent), sample.of(self.rows(parent)))
            case (*_, Copy(family, seed)):
                return self._copier(parent, family).draw(seed)
            case (*_, Given(matrix)):
                return self._engine.upload(matrix[None], np.float64)
        return self.root

    def on_host(self, recipe: TableRecipe) -> np.ndarray:
        match recipe:
            case (*_, Sample() as sample):
                return self.on_host(recipe[:-1])[sample.of(self.rows(recipe[:-1]))]
            case (*_, Copy()):
                return self._engine.download(self.on_device(recipe))[0]
            case (*_, Given(matrix)):
                return matrix
        return self.matrix

    def stacked(self, recipes: Sequence[TableRecipe]) -> Any:
        """Tables of one size, along the first axis."""
        if len(recipes) == 1:
            return self.on_device(recipes[0])
        shape = len(recipes), self.rows(recipes[0]), self.matrix.shape[1]
        stack = self._engine.empty(shape, np.float64)
        for index, recipe in enumerate(recipes):
            self._engine.copy(stack[index : index + 1], self.on_device(recipe))
        return stack

    def _take(self, source: Any, rows: np.ndarray) -> Any:
        engine = self._engine
        target = engine.empty((1, len(rows), source.shape[2]), np.float64)
        engine.launch(take_rows, (1, len(rows)), source, engine.upload(rows, np.int32), target)
        return target

    def _copier(self, parent: TableRecipe, family: str) -> Copier:
        copier = self._copiers.pop((parent, family), None) or Copier(
            self._engine, self.on_host(parent), self.on_device(parent), family
        )
        self._copiers[parent, family] = copier
        if len(self._copiers) > KEPT_COPIERS:
            del self._copiers[next(iter(self._copiers))]
        return copier
