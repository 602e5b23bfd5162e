"""Rows that are not independent count as one *unit*, and one of them stands for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.errors import InputError
from starfold_gpu.method.config import MIN_ROWS, Config
from starfold_gpu.method.nulls.recipes import Copy, Tables
from starfold_gpu.method.seeds import Stream, derive_seed

CHANCE_COPIES = 4
BEYOND_CHANCE = 10  # times the share of repeats in a copy


@dataclass(frozen=True)
class Units:
    representatives: np.ndarray  # for each row, the row that stands for it
    n_repeats: int  # rows merged because they repeat another

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows that are fitted, ascending."""
        return np.flatnonzero(self.representatives == np.arange(len(self.representatives)))

    @property
    def owners(self) -> np.ndarray:
        """For each row, the place among `rows` of the one that stands for it."""
        return np.searchsorted(self.rows, self.representatives)


def first_identical(matrix: np.ndarray) -> np.ndarray:
    """For each row, the first row with the same values."""
    firsts = np.arange(len(matrix))
    # Identical rows have equal sums, so only rows whose sums tie need the slow comparison.
    weights = (
        np.random.default_rng(0).integers(2**62, size=matrix.shape[1], dtype=np.uint64) * 2 + 1
    )
    bits = np.ascontiguousarray(matrix + 0.0).view(np.uint64)
    _, places, counts = np.unique(bits @ weights, return_inverse=True, return_counts=True)
    tied = np.flatnonzero(counts[places] > 1)
    whole_rows = bits[tied].view(f"V{8 * matrix.shape[1]}")[:, 0]
    _, first, places = np.unique(whole_rows, return_index=True, return_inverse=True)
    firsts[tied] = tied[first[places]]
    return firsts


def _repeat_share(firsts: np.ndarray) -> float:
    return float((firsts != np.arange(len(firsts))).mean())


def _repeats_by_chance(engine: Engine, distinct: np.ndarray, seed: int) -> float:
    """Copies of the distinct rows repeat only if the columns are coarse."""
    tables = Tables(engine, distinct)
    seeds = [derive_seed(seed, Stream.REPEAT_COPY, copy) for copy in range(CHANCE_COPIES)]
    copies = (engine.download(tables.on_device((Copy("gaussian_copula", s),)))[0] for s in seeds)
    return sum(_repeat_share(first_identical(copy)) for copy in copies) / CHANCE_COPIES


def one_row_each(unit_ids: np.ndarray, seed: int) -> np.ndarray:
    shuffled = np.random.default_rng(derive_seed(seed, Stream.UNIT_ROWS)).permutation(len(unit_ids))
    _, first = np.unique(unit_ids[shuffled], return_index=True)
    return shuffled[first][np.unique(unit_ids, return_inverse=True)[1]]


def find_units(
    engine: Engine, matrix: np.ndarray, unit_ids: np.ndarray | None, config: Config, seed: int
) -> Units:
    units = Units(np.arange(len(matrix)) if unit_ids is None else one_row_each(unit_ids, seed), 0)
    rows = units.rows
    if len(rows) < MIN_ROWS:
        raise InputError(f"at least {MIN_ROWS} units are needed, and the rows make {len(rows)}")
    if not config.merge_repeats:
        return units
    firsts = first_identical(matrix[rows])
    share, distinct = _repeat_share(firsts), rows[np.unique(firsts)]
    if not share or share <= BEYOND_CHANCE * _repeats_by_chance(engine, matrix[distinct], seed):
        return units
    if len(distinct) < MIN_ROWS:
        raise InputError(
            f"at least {MIN_ROWS} distinct rows are needed, and these {len(rows):,} only repeat "
            f"{len(distinct)}. If the repeats are independent, use Config(merge_repeats=False)."
        )
    return Units(rows[firsts][units.owners], len(rows) - len(distinct))
