"""Every random choice of a run has its own stream, derived from `random_state`."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """0 to 9 are the CPU Starfold's, so that plans and refits take the same rows as there."""

    SUBSET_ROWS = 0
    SUBSET_FIT = 1
    REFIT_ROWS = 2
    REFIT = 3
    FINAL_FIT = 4
    CALIBRATION_COPY = 5
    FRESH_PLAN = 6
    CHECKS = 7
    FRESH_COPY = 8
    SEARCH_COPY = 9
    CONFIRMATION_PLAN = 10
    CONFIRMATION_COPY = 11
    UNIT_ROWS = 12
    REPEAT_COPY = 13
    SEARCH_ROWS = 14
    HOLDOUT_ROWS = 15
    TEST_FIT = 16
    TEST_COPY = 17
    TEST_BOOTSTRAP = 18
    GROUP_TEST_COPY = 19
    REPRODUCTION_PLAN = 20


def derive_seed(random_state: int, *path: int) -> int:
    return int(np.random.SeedSequence([random_state, *path]).generate_state(1)[0])


def draw_rows(seed: int | np.random.Generator, rows: int, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).choice(rows, count, replace=False))
