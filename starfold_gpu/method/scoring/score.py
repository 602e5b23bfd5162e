"""The score of a setting on a table: held-out agreement, coverage and modularity."""

import itertools
import math
from dataclasses import dataclass
from statistics import fmean

from starfold_gpu.fitting.fits import FitError

LEADING_FITS = 2  # those by which a trial may be pruned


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
