"""A held-out test: the frozen setting, fitted to test rows and set against their prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.fits import FitJob, run_fits, succeeded
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec, PreparedSubsets, prepare
from starfold_gpu.fitting.primitives.scaling import subsets_of
from starfold_gpu.method.config import MIN_ROWS
from starfold_gpu.method.nulls.recipes import Copy, Tables
from starfold_gpu.method.scoring.agreement import Agreement, compare
from starfold_gpu.method.scoring.modularity import modularities
from starfold_gpu.method.scoring.score import combine
from starfold_gpu.method.seeds import Stream, derive_seed
from starfold_gpu.method.validation.confirmation import t_interval
from starfold_gpu.method.validation.prediction import Predictor, cast_votes

REPLICATES, BOOTSTRAPS = 5, 40  # fits of the test rows, and resamples of each
COLUMN_LEVEL, DISTANCE_LEVEL = 0.02, 0.01  # the chances of a false alarm, over all columns


class TooFewTestRowsError(InputError):
    pass


@dataclass(frozen=True)
class Evaluation:
    """Intervals are 95%, over new test rows, new fits of them and new copies."""

    n_rows: int
    agreement: float
    agreement_interval: tuple[float, float]
    coverage: float
    coverage_interval: tuple[float, float]
    gap: float
    gap_interval: tuple[float, float]
    far_share: float
    shifted: bool
    shifted_columns: tuple[str, ...]
    column_p_values: tuple[float, ...]
    distance_p_value: float


@dataclass(frozen=True)
class FittedModel:
    """What a run has fixed: its fitted rows, their labels, and how they came about."""

    matrix: np.ndarray
    labels: np.ndarray
    params: Params
    scaling: str
    family: str | None
    seed: int


class _Test:
    def __init__(self, engine: Engine, frozen: FittedModel, test: np.ndarray) -> None:
        self._engine, self._frozen = engine, frozen
        self._tables = Tables(engine, np.vstack([frozen.matrix, test]))
        self._fitted, self._tested = np.split(
            np.arange(len(self._tables.matrix)), [len(frozen.matrix)]
        )
        self._moved = frozen.params.moved(len(frozen.matrix), len(test))
        self._needs = GraphSpec(
            frozen.scaling, frozen.params.n_neighbors, frozen.params.n_components
        )

    def fit_test_rows(self) -> tuple[np.ndarray, list[float]]:
        """Each replicate's labels and modularity."""
        prepared = prepare(
            self._engine, self._subsets(self._tables.root, self._tested), self._needs
        )
        return self._fit_and_weigh(prepared, [0] * REPLICATES, range(REPLICATES))

    def score_copies(self, replicates: Sequence[int]) -> list[float]:
        """The same test on copies of both tables together, cut in the same two sizes."""
        engine, frozen, subsets = self._engine, self._frozen, range(len(replicates))
        seeds = [derive_seed(frozen.seed, Stream.TEST_COPY, replicate) for replicate in replicates]
        copies = self._tables.stacked([(Copy(str(frozen.family), seed),) for seed in seeds])
        tested = self._subsets(copies, self._tested)
        prepared = prepare(engine, self._subsets(copies, self._fitted), self._needs, tested.rows)
        taught = self._fit(prepared, frozen.params, subsets, replicates)
        predicted, _ = cast_votes(engine, engine.upload(taught, np.int32), prepared.voters)
        labels, modularity = self._fit_and_weigh(
            prepare(engine, tested, self._needs), subsets, replicates
        )
        return [
            combine(*pair, q)
            for pair, q in zip(compare(engine, labels, predicted), modularity, strict=True)
        ]

    def bytes_each(self) -> int:
        return self._needs.kept_bytes(len(self._tables.matrix)) + self._tables.matrix.nbytes

    def _subsets(self, tables: Any, rows: np.ndarray) -> Any:
        return subsets_of(self._engine, tables, [rows] * tables.shape[0])

    def _fit(
        self,
        prepared: PreparedSubsets,
        params: Params,
        subsets: Sequence[int],
        replicates: Sequence[int],
    ) -> np.ndarray:
        seeds = [derive_seed(self._frozen.seed, Stream.TEST_FIT, number) for number in replicates]
        jobs = [FitJob(subset, params, seed) for subset, seed in zip(subsets, seeds, strict=True)]
        return np.array([fit.labels for fit in succeeded(run_fits(self._engine, prepared, jobs))])

    def _fit_and_weigh(
        self, prepared: PreparedSubsets, subsets: Sequence[int], replicates: Sequence[int]
    ) -> tuple[np.ndarray, list[float]]:
        labels = self._fit(prepared, self._moved, subsets, replicates)
        on_device = (self._engine.upload(part, np.int32) for part in (subsets, labels))
        return labels, modularities(self._engine, prepared.graphs, *on_device)


def _resampled(
    engine: Engine, labels: np.ndarray, predicted: np.ndarray, seed: int
) -> list[list[Agreement]]:
    generator = np.random.default_rng(derive_seed(seed, Stream.TEST_BOOTSTRAP))
    draws = (
        generator.integers(len(own), size=(BOOTSTRAPS, len(own)), dtype=np.int32) for own in labels
    )
    return [
        compare(engine, own[rows], predicted[rows]) for own, rows in zip(labels, draws, strict=True)
    ]


def _share_interval(mean: float, resampled: list[float]) -> tuple[float, float]:
    low, high = np.percentile(resampled, (2.5, 97.5)).tolist()
    return min(low, mean), max(high, mean)


def _check_size(params: Params, rows: int) -> None:
    if rows < (needed := max(MIN_ROWS, params.n_neighbors + 1, params.n_components + 2)):
        raise TooFewTestRowsError(
            f"the test set is too small: the setting, with n_neighbors={params.n_neighbors}, "
            f"needs {needed} complete and independent rows, and there are {rows}"
        )


def evaluate_rows(
    engine: Engine, frozen: FittedModel, test: np.ndarray, names: Sequence[str]
) -> Evaluation:
    from scipy.stats import ks_2samp, mannwhitneyu

    _check_size(frozen.params, len(test))
    predictor = Predictor(engine, frozen.matrix, frozen.labels, frozen.scaling)
    prediction, runner = predictor.predict(test), _Test(engine, frozen, test)
    predicted = prediction.labels
    labels, modularity = runner.fit_test_rows()
    pairs, resampled = (
        compare(engine, labels, predicted),
        _resampled(engine, labels, predicted, frozen.seed),
    )
    on_copies = [0.0] * REPLICATES
    if frozen.family:
        on_copies = engine.in_groups(runner.score_copies, range(REPLICATES), runner.bytes_each())
    agreement, coverage = map(fmean, zip(*pairs, strict=True))
    gap = fmean(combine(*pair, q) for pair, q in zip(pairs, modularity, strict=True)) - fmean(
        on_copies
    )
    scores = [
        combine(*pair, q) for own, q in zip(resampled, modularity, strict=True) for pair in own
    ]
    gap_error = math.sqrt(variance(scores) + variance(on_copies) / REPLICATES)

    by_column = ks_2samp(frozen.matrix, test, method="asymp").pvalue
    by_distance = mannwhitneyu(
        prediction.distance, predictor.own_distances, alternative="greater"
    ).pvalue
    shifted = [
        name for name, p in zip(names, by_column, strict=True) if p < COLUMN_LEVEL / len(names)
    ]
    return Evaluation(
        n_rows=len(test),
        agreement=agreement,
        agreement_interval=_share_interval(
            agreement, [p.agreement for own in resampled for p in own]
        ),
        coverage=coverage,
        coverage_interval=_share_interval(coverage, [p.coverage for own in resampled for p in own]),
        gap=gap,
        gap_interval=t_interval(gap, gap_error, REPLICATES),
        far_share=float(prediction.far.mean()),
        shifted=bool(shifted or by_distance < DISTANCE_LEVEL),
        shifted_columns=tuple(shifted),
        column_p_values=tuple(by_column.tolist()),
        distance_p_value=float(by_distance),
    )
