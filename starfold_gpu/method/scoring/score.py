"""The score of a setting on a table: held-out agreement, coverage and modularity."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from starfold_gpu.fitting.fits import FitError
from starfold_gpu.fitting.params import Params

LEADING_FITS = 2  # those by which a trial may be pruned
# Misplaced rows that even a perfect split is charged, as a few hundred cannot show fewer.
SLACK = 0.02
EASY = 0.6  # the reproduction that cutting up a single cloud can reach


def combine(agreement: float, coverage: float, modularity: float) -> float:
    product = math.prod(max(part, 0.0) for part in (agreement, coverage, modularity))
    return round(math.cbrt(product), 13)  # the last digit of a root varies with the maths library


def ordered_pairs(fits: int) -> list[tuple[int, ...]]:
    return list(itertools.permutations(range(fits), 2))


def _mean(values: tuple[float, ...]) -> float:
    return fmean(max(value, 0.0) for value in values) if values else 0.0


@dataclass(frozen=True)
class Score:
    """By ordered pair of fits, then by fit. If a fit failed there is only its error."""

    agreements: tuple[float, ...] = ()
    coverages: tuple[float, ...] = ()
    modularities: tuple[float, ...] = ()
    fit_counts: tuple[int, ...] = ()
    fit_noise: tuple[float, ...] = ()
    error: str = ""

    @property
    def agreement(self) -> float:
        return _mean(self.agreements)

    @property
    def coverage(self) -> float:
        return _mean(self.coverages)

    @property
    def modularity(self) -> float:
        return _mean(self.modularities)

    @property
    def reproduction(self) -> float:
        return self.agreement * self.coverage

    @property
    def value(self) -> float:
        return combine(self.agreement, self.coverage, self.modularity)

    @property
    def value_on_copy(self) -> float:
        """A failed fit on a copy is an error: counting it as 0 would inflate the gap."""
        if self.error:
            raise FitError(self.error)
        return self.value

    @property
    def pair_values(self) -> tuple[float, ...]:
        pairs = zip(self.agreements, self.coverages, strict=True)
        return tuple(combine(*pair, self.modularity) for pair in pairs)

    @property
    def leading(self) -> "Score":
        places = list(map(ordered_pairs(len(self.modularities)).index, ordered_pairs(LEADING_FITS)))
        return Score(
            tuple(self.agreements[place] for place in places),
            tuple(self.coverages[place] for place in places),
            self.modularities[:LEADING_FITS],
            self.fit_counts[:LEADING_FITS],
            self.fit_noise[:LEADING_FITS],
        )


def gap(own: Score, *on_copies: Score) -> float:
    """With no copy, a gap is just the score."""
    return own.value - _mean(tuple(score.value_on_copy for score in on_copies))


def clarity(own: Score, *on_copies: Score) -> float:
    """Modularity, times the log of how rarely a held-out row goes astray. At most the modularity.

    A gap barely tells a split that always recurs from one that mostly does, so the copy's noise
    decides between them; here that difference is the largest. Copies count against a setting only
    where they recur well themselves: rewarding it for failing on them picks fragile settings.
    """
    on_copy = _mean(tuple(score.reproduction for score in on_copies))
    astray_on_copies = min(1.0, (1 - on_copy) / (1 - EASY))
    ratio = (astray_on_copies + SLACK) / (1 - own.reproduction + SLACK)
    return round(own.modularity * math.log(ratio, 1 + 1 / SLACK), 13)


class Objective(NamedTuple):
    """What a search maximises, and what settles a tie before the trial's number does."""

    value: Callable[..., float]  # of a score and its copies'; with no copy, an upper bound
    tie_break: Callable[[Params], int]
    broad: bool  # whether it also looks for groups too large for the usual space


GAP = Objective(gap, lambda _: 0, broad=False)
# Settings that find the same split tie. The coarsest is the likeliest to find it on all rows too.
CLARITY = Objective(
    clarity, lambda params: params.n_neighbors * params.min_cluster_size, broad=True
)
