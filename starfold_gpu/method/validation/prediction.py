"""Labels for new rows, by the vote of their nearest rows in the run's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.prepared import VOTERS
from starfold_gpu.fitting.primitives.kdtree import build_trees
from starfold_gpu.fitting.primitives.scaling import Scaling, fit_scalers, scale, subsets_of
from starfold_gpu.method.scoring.vote import cast_votes
from starfold_gpu.method.units import first_identical

CHUNK = 16_384  # rows, at least
ROWS_PER_QUERY = 4  # of the table: sparser queries share too little of their walks
USUAL = 0.999  # not the largest distance, which one wild row would set
YARDSTICK_ROWS = 20_000


@dataclass(frozen=True)
class Prediction:
    """Labels for new rows, as `predict` returns them. Each array has one item for each new row.

    Attributes
    ----------
    labels : ndarray of int
        The commonest label among the 15 nearest rows of the run's table; -1 if that is noise, or if
        the row is `far` or `missing`.
    share : ndarray of float
        That label's share of the votes.
    distance : ndarray of float
        The distance to the nearest row of the table, after scaling.
    far : ndarray of bool
        Whether that exceeds 99.9% of the same distances among the table's own rows.
    missing : ndarray of bool
        Whether the row lacks a value.

    Examples
    --------
    With the ``result`` of a run on four columns:

    >>> import starfold_gpu as starfold
    >>> found = starfold.predict(result, [[99, 99, 99, 99], [0, 6, float("nan"), 12]])
    >>> found.labels.tolist(), found.far.tolist(), found.missing.tolist()
    ([-1, -1], [True, False], [False, True])
    """

    labels: np.ndarray
    share: np.ndarray
    distance: np.ndarray
    far: np.ndarray
    missing: np.ndarray


class Predictor:
    def __init__(
        self, engine: Engine, matrix: np.ndarray, labels: np.ndarray, scaling: Scaling
    ) -> None:
        self._engine, self._labels = engine, engine.upload(labels[None], np.int32)
        table = engine.upload(matrix[None], np.float64)
        whole = subsets_of(engine, table, [np.arange(len(matrix))])
        self._scalers = fit_scalers(engine, whole, scaling)
        self._trees = build_trees(engine, scale(engine, whole, self._scalers))
        self.own_distances = self._own_distances(table, np.unique(first_identical(matrix)))

    def predict(self, matrix: np.ndarray) -> Prediction:
        missing = ~np.isfinite(matrix).all(axis=1)
        labels = np.full(len(matrix), NOISE, np.int32)
        measures = np.full((2, len(matrix)), np.nan, np.float32)
        complete, chunk = np.flatnonzero(~missing), max(CHUNK, self._trees.size // ROWS_PER_QUERY)

        def work(firsts: Sequence[int]) -> Sequence[int]:
            rows = complete[firsts[0] : firsts[-1] + chunk]
            (labels[rows],), (measures[:, rows],) = self._vote(matrix[rows])
            return firsts

        bytes_each = chunk * (16 * matrix.shape[1] + 32 * VOTERS)
        self._engine.in_batches(work, range(0, len(complete), chunk), bytes_each)
        far = measures[1] > np.quantile(self.own_distances, USUAL, method="higher")
        return Prediction(np.where(far, NOISE, labels), measures[0], measures[1], far, missing)

    def _vote(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        engine = self._engine
        rows = subsets_of(engine, engine.upload(matrix[None], np.float64), [np.arange(len(matrix))])
        voters = engine.empty((1, len(matrix), VOTERS), np.int64)
        find_nearest(engine, self._trees, scale(engine, rows, self._scalers), voters, own=False)
        return cast_votes(engine, self._labels, voters)

    def _own_distances(self, table: Any, distinct: np.ndarray) -> np.ndarray:
        """From distinct rows to their nearest other one; evenly spaced ones if they are many."""
        engine, sample = self._engine, distinct[:: -(-len(distinct) // YARDSTICK_ROWS)]

        def scaled(rows: np.ndarray) -> Any:
            return scale(engine, subsets_of(engine, table, [rows]), self._scalers)

        repeats = len(distinct) < self._trees.size
        trees = build_trees(engine, scaled(distinct)) if repeats else self._trees
        keys = engine.empty((1, len(sample), 2), np.int64)
        find_nearest(engine, trees, scaled(sample), keys, own=False)
        return np.sqrt((engine.download(keys)[0, :, 1] >> 32).astype(np.int32).view(np.float32))
