"""The subsets on which a setting is scored."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.method.nulls.recipes import Sample
from starfold_gpu.method.seeds import Stream, derive_seed

FEWEST_FIT_ROWS = 3


@dataclass(frozen=True)
class ResamplePlan:
    n: int
    fraction: float
    seed: int
    indices: tuple[np.ndarray, ...]
    seeds: tuple[int, ...]

    @property
    def m(self) -> int:
        return len(self.indices[0])

    @property
    def n_resamples(self) -> int:
        return len(self.indices)


def subset_size(rows: int, fraction: float, name: str) -> int:
    size = round(fraction * rows)
    if size < FEWEST_FIT_ROWS:
        raise InputError(f"{name}={fraction} leaves {size} of {rows} rows, too few to fit")
    return size


def draws(rows: int, n_resamples: int, fraction: float, seed: int) -> list[tuple[Sample, int]]:
    """Each subset of a plan, and the seed of its fits."""
    size = subset_size(rows, fraction, "resample_fraction")
    seeds = partial(derive_seed, seed)
    return [
        (Sample(size, seeds(Stream.SUBSET_ROWS, r)), seeds(Stream.SUBSET_FIT, r))
        for r in range(n_resamples)
    ]


def make_plan(rows: int, n_resamples: int, fraction: float, seed: int) -> ResamplePlan:
    samples, seeds = zip(*draws(rows, n_resamples, fraction, seed), strict=True)
    return ResamplePlan(rows, fraction, seed, tuple(sample.of(rows) for sample in samples), seeds)
