"""One column within each finding and outside it, for all the findings from a single sort."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from starfold_gpu.tables.periodic import find_origin, into_turn

IQR_OF_A_GAUSSIAN = 1.3489795003921634


class Comparison(NamedTuple):
    """By finding. A value is NaN if a side that it needs has no rows."""

    rows: np.ndarray
    rows_outside: np.ndarray
    above: np.ndarray  # the most by which its share above some value exceeds the other rows' share
    below: np.ndarray  # the same for the shares below a value
    median: np.ndarray
    spread: np.ndarray
    median_outside: np.ndarray
    spread_outside: np.ndarray

    @property
    def effect_size(self) -> np.ndarray:
        """Kuiper's statistic, which is the same wherever a circle is cut open."""
        return np.minimum(self.above + self.below, 1)

    @property
    def p_value(self) -> np.ndarray:
        """The tail of that statistic, with Stephens' allowance for few rows. Ties only raise it."""
        with np.errstate(all="ignore"):
            root = np.sqrt(self.rows * self.rows_outside / (self.rows + self.rows_outside))
            scaled = np.maximum((root + 0.155 + 0.24 / root) * self.effect_size, 0.4)
            squares = np.square(np.arange(1, 16) * scaled[..., None])
            return np.minimum(2 * ((4 * squares - 1) * np.exp(-2 * squares)).sum(axis=-1), 1)


def _median_and_spread(
    value_at: Callable[[np.ndarray], np.ndarray], sizes: np.ndarray, first: np.ndarray, turn: float
) -> tuple[np.ndarray, np.ndarray]:
    """`value_at` gives each set's k-th value. On a circle, the count starts at its `first`."""
    counts = np.maximum(sizes, 1)
    places = np.array([[0.25], [0.5], [0.75]]) * (counts - 1)
    low, high = (
        value_at(own % counts) + turn * (own // counts)
        for own in (np.floor(places).astype(int) + first, np.ceil(places).astype(int) + first)
    )
    with np.errstate(over="ignore", invalid="ignore"):
        lower, median, upper = np.where(sizes > 0, low + places % 1 * (high - low), np.nan)
        return median, (upper - lower) / IQR_OF_A_GAUSSIAN


def _far_sides(values: np.ndarray, labels: np.ndarray, count: int, period: float) -> np.ndarray:
    """Opposite the mean direction of each finding, and of its other rows."""
    arrows = np.exp(2j * np.pi / period * values)
    real, imaginary = (
        np.bincount(labels + 1, w, count + 1)[1:] for w in (arrows.real, arrows.imag)
    )
    sums = real + 1j * imaginary
    return np.angle([-sums, sums - arrows.sum()]) * period / (2 * np.pi) % period


def compare(values: np.ndarray, labels: np.ndarray, count: int, period: float = 0) -> Comparison:
    """`values` may have NaN, and `labels` are from -1, for no finding, to `count` - 1."""
    present = np.flatnonzero(np.isfinite(values))
    given = values[present]
    order = np.argsort(on_circle := given % period if period else given)
    ordered, labels = on_circle[order], labels[present[order]]
    members = np.flatnonzero(labels >= 0)
    if not len(members):
        none, unknown = np.zeros(count, int), np.full(count, np.nan)
        return Comparison(none, none + len(given), *[unknown] * 6)
    # The members' places in the sorted column, finding by finding. Small labels sort by radix.
    members = members[np.argsort(labels[members].astype(np.min_scalar_type(count)), kind="stable")]
    own, total = labels[members].astype(np.int64), len(ordered)
    sizes = np.bincount(own, minlength=count)
    others, starts = total - sizes, np.cumsum(sizes) - sizes
    ranks = np.arange(len(members)) - starts[own]

    # The two distribution functions differ most just before a member, or just after one.
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    level, edges = np.cumsum(is_new)[members] - 1, np.append(np.flatnonzero(is_new), total)
    inside, outside = sizes[own], np.maximum(others, 1)[own]
    above, below = np.zeros((2, count))
    np.maximum.at(above, own, (edges[level] - ranks) / outside - ranks / inside)
    np.maximum.at(below, own, (ranks + 1) / inside - (edges[level + 1] - ranks - 1) / outside)
    above[(sizes == 0) | (others == 0)] = below[(sizes == 0) | (others == 0)] = np.nan

    def member_at(k: np.ndarray) -> np.ndarray:
        return ordered[members[np.minimum(starts + k, len(members) - 1)]]

    def other_at(k: np.ndarray) -> np.ndarray:
        """It is k places on, and one more for each member with at most k others before it."""
        keys = own * total + members - ranks
        passed = np.searchsorted(keys, np.arange(count) * total + k, "right") - starts
        return ordered[np.minimum(k + passed, total - 1)]

    first = first_other = np.zeros(count, int)
    if period:
        cuts = _far_sides(ordered, labels, count, period)
        first, skipped = (np.bincount(own[ordered[members] < c[own]], None, count) for c in cuts)
        first_other = np.searchsorted(ordered, cuts[1]) - skipped
    median, spread = _median_and_spread(member_at, sizes, first, period)
    median_outside, spread_outside = _median_and_spread(other_at, others, first_other, period)
    if period:
        origin = find_origin(given, period)
        median, median_outside = (into_turn(m, period, origin) for m in (median, median_outside))
    return Comparison(sizes, others, above, below, median, spread, median_outside, spread_outside)
