"""Refits of the chosen setting on new subsets and, if errors are given, new measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.fitting.fits import Fit
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.method.execution.executor import batched
from starfold_gpu.method.execution.fit_jobs import FitJob, FitRequest, Fitted, Subset
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.nulls.recipes import Given, Sample
from starfold_gpu.method.seeds import Stream, draw_rows

# (values of the drawn rows, their indices among the kept rows, a generator) -> new values
Sampler = Callable[[np.ndarray, np.ndarray, np.random.Generator], Any]


@dataclass(frozen=True)
class Refit:
    rows: np.ndarray
    labels: np.ndarray
    medians: np.ndarray  # (cluster, column)
    seed: int
    error: str


def gaussian_errors(deviations: np.ndarray) -> Sampler:
    def sample(values: np.ndarray, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        with np.errstate(over="ignore"):  # `draw_world` refuses what overflows
            return values + deviations[rows] * generator.standard_normal(values.shape)

    return sample


def _measured(sampler: Sampler, values: np.ndarray, rows: np.ndarray, generator: Any) -> np.ndarray:
    drawn = np.ma.asarray(sampler(values, rows.copy(), generator))
    if drawn.shape != values.shape or drawn.dtype.kind not in "fiub":
        raise InputError(
            f"measurement_sampler must return real numbers of shape {values.shape}, "
            f"not {drawn.dtype} of shape {drawn.shape}"
        )
    measured = np.ma.filled(drawn.astype(np.float64), np.nan)
    if not np.isfinite(measured).all():
        row = rows[np.isfinite(measured).all(axis=1).argmin()]
        raise InputError(f"measurement_sampler or X_err gave a non-finite value for kept row {row}")
    return measured


def cluster_medians(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Column medians (cluster, column), for clusters numbered from 0 with no gaps."""
    counts = np.bincount(labels - NOISE)
    starts, sizes = np.cumsum(counts)[:-1], counts[1:]
    narrow = labels.astype(np.min_scalar_type(-len(counts)))  # up to 16 bits, NumPy sorts by radix
    medians = np.empty((len(sizes), values.shape[1]))
    for index, column in enumerate(values.T):
        by_value = np.argsort(column)
        ordered = column[by_value[np.argsort(narrow[by_value], kind="stable")]]
        medians[:, index] = (
            ordered[starts + (sizes - 1) // 2] / 2 + ordered[starts + sizes // 2] / 2
        )
    return medians + 0.0


@dataclass(frozen=True)
class RefitJob(FitJob[Refit]):
    request: FitRequest
    drawn: Sample  # from a table of `table_rows`. With errors, the request has their new values
    table_rows: int

    outcome = Refit

    @property
    def fits(self) -> list[FitRequest]:
        return [self.request]

    def _describe(self, values: np.ndarray, fit: Fit) -> Refit:
        rows = self.drawn.of(self.table_rows).astype(np.int32)
        medians = cluster_medians(values[rows] if self.request.subset.rows else values, fit.labels)
        error = fit.error and f"FitError: {fit.error}"
        return Refit(rows, fit.labels, medians, self.request.seed, error)

    @classmethod
    def summarise(
        cls, worker: Worker, prepared: PreparedSubsets, done: Sequence[tuple[Self, Fitted]]
    ) -> list[Refit]:
        started = [
            worker.engine.on_host(job._describe, worker.tables.on_host(job.subsets[0].table), fit)
            for job, (_, (fit,)) in done
        ]
        return [refit.result() for refit in started]


def draw_world(
    run: Run, world: int, params: Params, size: int, sampler: Sampler | None
) -> RefitJob:
    drawn = Sample(size, run.seed(Stream.REFIT_ROWS, world))
    subset = Subset(run.table, drawn)
    if sampler:  # it goes on with the generator that drew the rows, as in the CPU Starfold
        rows = draw_rows(generator := np.random.default_rng(drawn.seed), run.rows, size)
        subset = Subset((Given(_measured(sampler, run.matrix[rows], rows, generator)),))
    request = FitRequest(subset, params, run.seed(Stream.REFIT, world))
    return RefitJob(run.spec([params]), request, drawn, run.rows)


def run_refits(run: Run, params: Params, size: int, sampler: Sampler | None) -> list[Refit]:
    """Refits of `size` rows each. The sampler is called in order, from the caller's thread."""
    bytes_each = run.spec([params]).kept_bytes(size) + 16 * size * run.matrix.shape[1]
    refits = []
    for worlds in batched(range(run.config.n_worlds), run.executor.capacity(bytes_each)):
        refits += run.executor.map(
            [draw_world(run, w, params, size, sampler) for w in worlds], size
        )
    return refits
