"""Which rows are drawn, when there are too many."""

from collections.abc import Iterable

import numpy as np

MOST_POINTS = 60_000
WHOLE_UP_TO = 1000  # rows of a group or clump that are drawn before any others


def places_within(labels: np.ndarray) -> np.ndarray:
    """For each row, how many earlier ones have its label."""
    order, places = np.argsort(labels, kind="stable"), np.empty(len(labels), np.int64)
    ordered = labels[order]
    places[order] = np.arange(len(labels)) - np.searchsorted(ordered, ordered)
    return places


def sample_rows(count: int, labellings: Iterable[np.ndarray], most: int) -> np.ndarray:
    """A random sample, of which up to half is kept for the findings in equal shares.

    Small findings so keep their rows. The order is random, so that none is painted over another.
    """
    shuffled = np.random.default_rng(0).permutation(count)
    if count <= most:
        return shuffled
    turns = np.full(count, WHOLE_UP_TO)
    for labels in labellings:
        own = labels[shuffled]
        turns = np.minimum(turns, np.where(own < 0, WHOLE_UP_TO, places_within(own)))
    reserved = np.argsort(turns, kind="stable")[: min(most // 2, (turns < WHOLE_UP_TO).sum())]
    taken = np.zeros(count, bool)
    taken[reserved] = True
    taken[np.flatnonzero(~taken)[: most - len(reserved)]] = True
    return np.random.default_rng(1).permutation(shuffled[taken])
