"""The subsets on which a setting is scored."""

from dataclasses import dataclass

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.method.seeds import Stream, derive_seed, draw_rows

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


def make_plan(rows: int, n_resamples: int, fraction: float, seed: int) -> ResamplePlan:
    size, numbers = subset_size(rows, fraction, "resample_fraction"), range(n_resamples)
    return ResamplePlan(
        n=rows,
        fraction=fraction,
        seed=seed,
        indices=tuple(
            draw_rows(derive_seed(seed, Stream.SUBSET_ROWS, r), rows, size) for r in numbers
        ),
        seeds=tuple(derive_seed(seed, Stream.SUBSET_FIT, r) for r in numbers),
    )
