"""A held-out test: the frozen setting, fitted to test rows and set against their prediction."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import fmean, variance

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import MIN_ROWS
from starfold_gpu.method.ensemble.single_fits import LabelJob, ModularityJob, VoteJob
from starfold_gpu.method.execution.fit_jobs import FitRequest, Subset
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.recipes import Copy, Given, TableRecipe
from starfold_gpu.method.scoring.agreement import Agreement, compare
from starfold_gpu.method.scoring.score import combine
from starfold_gpu.method.seeds import Stream, derive_seed
from starfold_gpu.method.validation.confirmation import t_interval
from starfold_gpu.method.validation.prediction import Predictor

REPLICATES, BOOTSTRAPS = 5, 40  # fits of the test rows, and resamples of each
COLUMN_LEVEL, DISTANCE_LEVEL = 0.02, 0.01  # the chances of a false alarm, over all columns


class TooFewTestRowsError(InputError):
    pass


@dataclass(frozen=True)
class Evaluation:
    """A test on held-out rows: five fits of them, against the run's prediction for them.

    Intervals are 95%, over new test rows, new fits of them and new copies.

    Attributes
    ----------
    n_rows : int
        The complete and independent test rows.
    agreement : float
        The adjusted Rand index of a fit and the prediction, on the rows that both group.
    coverage : float
        The share of rows that both group.
    gap : float
        The score of this test, less that of the same test on copies.
    agreement_interval, coverage_interval, gap_interval : tuple of float
        Their intervals.
    far_share : float
        The share of test rows that lie far from all of the run's.
    shifted : bool
        Whether the test rows are distributed otherwise than the run's, by either test below, at a
        joint level of 0.03.
    shifted_columns : tuple of str
        The columns that differ.
    column_p_values : tuple of float
        From a Kolmogorov-Smirnov test of each column.
    distance_p_value : float
        From a rank test of whether test rows lie farther from the run's rows than those do from
        each other.

    Examples
    --------
    With the ``result`` of a run on an array ``X``, and test rows whose first column is offset:

    >>> import starfold_gpu as starfold
    >>> starfold.evaluate(result, X + [3, 0, 0, 0]).shifted_columns
    ('x0',)
    """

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


def _label(
    run: Run, kind: type[LabelJob], tables: Sequence[TableRecipe], rows: range, params: Params
) -> tuple[np.ndarray, list[float]]:
    """One replicate on those rows of each table: its labels, and its modularity."""
    seeds = (run.seed(Stream.TEST_FIT, number) for number in range(len(tables)))
    requests = (FitRequest(Subset(t, rows), params, s) for t, s in zip(tables, seeds, strict=True))
    found = run.executor.map([kind(run.spec([params]), own) for own in requests], len(rows))
    return np.array([own.labels for own in found]), [own.modularity for own in found]


def _scores(pairs: Sequence[Agreement], modularity: Sequence[float]) -> list[float]:
    return [combine(*pair, q) for pair, q in zip(pairs, modularity, strict=True)]


def _resampled(
    engine: Engine, labels: np.ndarray, predicted: np.ndarray, seed: int
) -> list[Agreement]:
    generator = np.random.default_rng(derive_seed(seed, Stream.TEST_BOOTSTRAP))
    resampled = []
    for own in labels:
        rows = generator.integers(len(own), size=(BOOTSTRAPS, len(own)), dtype=np.int32)
        resampled += compare(engine, own[rows], predicted[rows])
    return resampled


def _share_interval(mean: float, resampled: Sequence[float]) -> tuple[float, float]:
    low, high = np.percentile(resampled, (2.5, 97.5)).tolist()
    return min(low, mean), max(high, mean)


def _check_size(params: Params, rows: int) -> None:
    if rows < (needed := max(MIN_ROWS, params.n_neighbors + 1, params.n_components + 2)):
        raise TooFewTestRowsError(
            f"the test set is too small: the setting, with n_neighbors={params.n_neighbors}, "
            f"needs {needed} complete and independent rows, and there are {rows}"
        )


def evaluate_rows(
    run: Run,
    answer: np.ndarray,
    params: Params,
    family: str | None,
    test: np.ndarray,
    names: Sequence[str],
) -> Evaluation:
    """`answer` and `params` are the run's labels and deployed setting; `family` is its copies'."""
    from scipy.stats import ks_2samp, mannwhitneyu

    _check_size(params, len(test))
    engine = run.engine
    predictor = Predictor(engine, run.matrix, answer, run.config.column_scaling)
    prediction, both = predictor.predict(test), Given(np.vstack([run.matrix, test]))
    fitted, tested = range(run.rows), range(run.rows, run.rows + len(test))
    moved = params.moved(run.rows, len(test))
    labels, modularity = _label(run, ModularityJob, [(both,)] * REPLICATES, tested, moved)
    pairs = compare(engine, labels, prediction.labels)
    resampled = _resampled(engine, labels, prediction.labels, run.random_state)
    on_copies = [0.0] * REPLICATES
    if family:  # the same test on copies of both tables together, cut in the same two sizes
        copies = [(both, Copy(family, run.seed(Stream.TEST_COPY, n))) for n in range(REPLICATES)]
        voted, _ = _label(run, VoteJob, copies, fitted, params)
        copy_labels, copy_modularity = _label(run, ModularityJob, copies, tested, moved)
        on_copies = _scores(compare(engine, copy_labels, voted), copy_modularity)
    agreement, coverage = map(fmean, zip(*pairs, strict=True))
    gap = fmean(_scores(pairs, modularity)) - fmean(on_copies)
    scores = _scores(resampled, np.repeat(modularity, BOOTSTRAPS).tolist())
    gap_error = math.sqrt(variance(scores) + variance(on_copies) / REPLICATES)

    by_column = ks_2samp(run.matrix, test, method="asymp").pvalue
    farther = mannwhitneyu(prediction.distance, predictor.own_distances, alternative="greater")
    shifted = list(compress(names, by_column < COLUMN_LEVEL / len(names)))
    agreements, coverages = zip(*resampled, strict=True)
    return Evaluation(
        n_rows=len(test),
        agreement=agreement,
        agreement_interval=_share_interval(agreement, agreements),
        coverage=coverage,
        coverage_interval=_share_interval(coverage, coverages),
        gap=gap,
        gap_interval=t_interval(gap, gap_error, REPLICATES),
        far_share=float(prediction.far.mean()),
        shifted=bool(shifted or farther.pvalue < DISTANCE_LEVEL),
        shifted_columns=tuple(shifted),
        column_p_values=tuple(by_column.tolist()),
        distance_p_value=float(farther.pvalue),
    )
