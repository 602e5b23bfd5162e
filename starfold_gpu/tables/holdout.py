"""Which rows are set aside for a test. No value that is fitted has a say, unless it is named."""

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.method.seeds import Stream, derive_seed

DEFAULT_SHARE = 0.2


def hold_out(units: np.ndarray, share: float, by: np.ndarray | None, seed: int) -> np.ndarray:
    """Whole units, at random or from the top of `by` down, until they hold `share` of the rows."""
    if by is None:
        ranks = np.random.default_rng(derive_seed(seed, Stream.HOLDOUT_ROWS)).permutation(
            units.max() + 1
        )
    else:
        ranks = np.full(units.max() + 1, -np.inf)
        np.fmax.at(ranks, units, by)
    own = ranks[units]
    held = own >= np.sort(own)[-max(1, round(share * len(units)))]
    if held.all():
        raise InputError(
            "the hold-out would take every row: it takes whole units, and rows that tie in "
            "holdout_by together"
        )
    return held
