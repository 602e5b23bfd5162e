"""Rows that are not independent count as one *unit*, and one of them stands for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.primitives.scaling import LARGEST_SCALED
from starfold_gpu.method.config import MIN_ROWS, Config
from starfold_gpu.method.nulls.recipes import Copy, Tables
from starfold_gpu.method.seeds import Stream, derive_seed

CHANCE_COPIES = 4
BEYOND_CHANCE = 10  # times the share of repeats that chance would give
NEAR = 2e-5  # of the range of a column's central 98%: 1e-4 sigma, if it is Gaussian
ISOLATION = 100  # a set's distance from all other rows, over its own extent
CHUNK_ROWS = 65_536


@dataclass(frozen=True)
class Units:
    representatives: np.ndarray  # for each row, the row that stands for it
    n_repeats: int  # rows merged because they repeat another

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows that are fitted, ascending."""
        return _own_firsts(self.representatives)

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


def _in_central_ranges(matrix: np.ndarray) -> np.ndarray:
    halves = matrix / 2  # so that no difference overflows
    sample = halves[:: 1 + len(halves) // CHUNK_ROWS]
    low, high = np.quantile(sample, [0.01, 0.99], axis=0, method="nearest")
    widths = np.where(high > low, high - low, np.ptp(sample, axis=0))
    with np.errstate(over="ignore"):
        scaled = (halves - low) / np.where(widths > 0, widths, 1)
    return scaled.clip(-LARGEST_SCALED, LARGEST_SCALED)


def _isolated_sets(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the size and the first point of its set of near-repeats."""
    from scipy.spatial import KDTree

    tree, sizes, firsts = KDTree(points), np.ones(len(points), int), np.arange(len(points))
    nearest = tree.query(points, 2, p=np.inf, distance_upper_bound=NEAR)[0][:, 1]
    candidates = np.flatnonzero(nearest < NEAR)
    for start in range(0, len(candidates), CHUNK_ROWS):
        own = candidates[start : start + CHUNK_ROWS]
        distances, others = tree.query(
            points[own], MIN_ROWS, p=np.inf, distance_upper_bound=NEAR * ISOLATION
        )
        extents, gaps = distances[:, :-1], distances[:, 1:]
        ends_a_set = (extents < NEAR) & (gaps > ISOLATION * extents)
        sizes[own] = (ends_a_set * np.arange(1, MIN_ROWS)).max(axis=1, initial=1)
        inside = np.arange(MIN_ROWS) < sizes[own, None]
        firsts[own] = np.where(inside, others, own[:, None]).min(axis=1)
    return sizes, firsts


def _first_near(distinct: np.ndarray) -> np.ndarray:
    """For each row, the first of its near-repeats.

    They are within `NEAR` in every column, and `ISOLATION` times farther from any other row.
    A set of `MIN_ROWS` or more is a group, however tight.
    """
    points, own = _in_central_ranges(distinct), np.arange(len(distinct))
    if not _repeat_share(first_identical(np.round(points / (10 * NEAR)))):
        return own  # no two rows share a cell of this grid, which spares most tables the tree
    sizes, firsts = _isolated_sets(points)
    # Even along a line, chance leaves only about ISOLATION^(1 - m) of the rows in sets of m.
    shares = np.bincount(sizes)[sizes] / len(sizes)
    merged = (shares > BEYOND_CHANCE * ISOLATION ** (1.0 - sizes)) & (sizes[firsts] == sizes)
    return np.where(merged & (firsts[firsts] == firsts), firsts, own)


def _own_firsts(firsts: np.ndarray) -> np.ndarray:
    """The rows that stand for themselves, which are all that any row names."""
    return np.flatnonzero(firsts == np.arange(len(firsts)))


def first_repeated(matrix: np.ndarray, identical: np.ndarray) -> np.ndarray:
    """For each row, the first row that it repeats or nearly does, given `first_identical`'s."""
    distinct, places = np.unique(identical, return_inverse=True)
    return distinct[_first_near(matrix[distinct])][places]


def _repeat_share(firsts: np.ndarray) -> float:
    return float((firsts != np.arange(len(firsts))).mean())


def _repeats_by_chance(engine: Engine, distinct: np.ndarray, seed: int) -> float:
    """Copies of the distinct rows repeat only if the columns are coarse."""
    tables = Tables(engine, distinct)
    seeds = [derive_seed(seed, Stream.REPEAT_COPY, copy) for copy in range(CHANCE_COPIES)]
    copies = (engine.download(tables.on_device((Copy("gaussian_copula", s),)))[0] for s in seeds)
    return sum(_repeat_share(first_identical(copy)) for copy in copies) / CHANCE_COPIES


def _first_beyond_chance(engine: Engine, matrix: np.ndarray, seed: int) -> np.ndarray:
    """As `first_repeated`, but identical rows stay apart if coarse columns explain them."""
    identical = first_identical(matrix)
    firsts = first_repeated(matrix, identical)
    share, distinct = _repeat_share(identical), _own_firsts(identical)
    if share and share <= BEYOND_CHANCE * _repeats_by_chance(engine, matrix[distinct], seed):
        return np.where(firsts == identical, np.arange(len(matrix)), firsts)
    return firsts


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
    firsts = _first_beyond_chance(engine, matrix[rows], seed)
    distinct = np.flatnonzero(np.bincount(firsts))
    if len(distinct) < MIN_ROWS:
        raise InputError(
            f"at least {MIN_ROWS} distinct rows are needed, and these {len(rows):,} only repeat "
            f"{len(distinct)}. If the repeats are independent, use merge_repeats=False."
        )
    return Units(rows[firsts][units.owners], len(rows) - len(distinct))
