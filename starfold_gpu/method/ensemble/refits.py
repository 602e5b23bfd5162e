"""Refits of the chosen setting on new subsets and, if errors are given, new measurements."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.clumps.measurements import ROUNDING
from starfold_gpu.method.ensemble.single_fits import LabelJob, Labelling
from starfold_gpu.method.execution.fit_jobs import FitRequest, Subset
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.recipes import Given, Sample
from starfold_gpu.method.seeds import Stream, draw_rows

# (values of the drawn rows, their indices among the kept rows, a generator) -> new values
Sampler = Callable[[np.ndarray, np.ndarray, np.random.Generator], Any]


@dataclass(frozen=True)
class Refit:
    rows: np.ndarray
    labels: np.ndarray
    medians: np.ndarray  # (cluster, column), or (group, column) if groups were given
    seed: int
    error: str


def _correlation_factors(covariances: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Cholesky's. Correlations shrink by more than their rounding, so that 1 has a factor too."""
    scales = np.where(deviations > 0, deviations, 1)
    correlations = covariances / scales[:, None] / scales[:, :, None] * (1 - 2 * ROUNDING)
    return np.linalg.cholesky(np.where(np.eye(scales.shape[1], dtype=bool), 1, correlations))


def gaussian_errors(errors: np.ndarray) -> Sampler:
    """For standard deviations (row, column), or covariances (row, column, column)."""
    deviations = errors if errors.ndim == 2 else np.sqrt(np.einsum("rii->ri", errors))
    factors = None if errors.ndim == 2 else _correlation_factors(errors, deviations)

    def sample(values: np.ndarray, rows: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        noise = generator.standard_normal(values.shape)
        if factors is not None:
            noise = (factors[rows] * noise[:, None]).sum(axis=2)
        with np.errstate(over="ignore"):  # `draw_world` refuses what overflows
            return values + deviations[rows] * noise

    return sample


def with_input_rows(sampler: Callable[..., Any], kept_rows: np.ndarray) -> Sampler:
    """A user's sampler is told its rows' places in the input, if it has that keyword."""
    try:
        signature = inspect.signature(sampler)
        signature.bind("rows", "indices", "rng", input_rows=None)
    except (TypeError, ValueError):  # it would refuse the keyword, or is built in
        return sampler
    if "input_rows" not in signature.parameters:  # `**options` may be meant for something else
        return sampler
    return lambda values, rows, rng: sampler(values, rows, rng, input_rows=kept_rows[rows])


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


def cluster_medians(values: np.ndarray, labels: np.ndarray, count: int = 0) -> np.ndarray:
    """Column medians (cluster, column) of at least `count` clusters; NaN for an empty one."""
    counts = np.bincount(labels - NOISE, minlength=count + 1)
    found = np.flatnonzero(counts[1:])
    starts, sizes = np.cumsum(counts)[found], counts[1:][found]
    narrow = labels.astype(np.min_scalar_type(-len(counts)))  # up to 16 bits, NumPy sorts by radix
    medians = np.full((len(counts) - 1, values.shape[1]), np.nan)
    for index, column in enumerate(values.T):
        by_value = np.argsort(column)
        ordered = column[by_value[np.argsort(narrow[by_value], kind="stable")]]
        medians[found, index] = (
            ordered[starts + (sizes - 1) // 2] / 2 + ordered[starts + sizes // 2] / 2
        )
    return medians + 0.0


def draw_world(
    run: Run, world: int, size: int, sampler: Sampler | None
) -> tuple[Subset, np.ndarray]:
    """What a refit is fitted to, and which rows of the table that stands for."""
    drawn = Sample(size, run.seed(Stream.REFIT_ROWS, world))
    rows = draw_rows(generator := np.random.default_rng(drawn.seed), run.rows, size)
    if sampler:  # it goes on with the generator that drew the rows, as in the CPU Starfold
        return Subset((Given(_measured(sampler, run.matrix[rows], rows, generator)),)), rows
    return Subset(run.table, drawn), rows


def run_refits(
    run: Run, params: Params, size: int, sampler: Sampler | None, groups: np.ndarray | None = None
) -> list[Refit]:
    """Refits of `size` rows each. The sampler is called in order, from the caller's thread.

    Medians are of each refit's clusters, or of its draws from `groups` if those are given.
    """
    spec, tables, refits = run.spec([params]), run.executor.worker.tables, list[Refit]()

    def describe(job: LabelJob, rows: np.ndarray, fit: Labelling) -> Refit:
        subset, error = job.request.subset, fit.error and f"FitError: {fit.error}"
        values = tables.on_host(subset.table) if sampler else matrix[rows]
        owners, count = (fit.labels, 0) if groups is None else (groups[rows], groups.max() + 1)
        medians = cluster_medians(values, owners, count)
        return Refit(rows.astype(np.int32), fit.labels, medians, job.request.seed, error)

    matrix = run.matrix
    capacity = run.executor.capacity(spec.kept_bytes(size) + 16 * size * matrix.shape[1])
    for worlds in batched(range(run.config.n_worlds), capacity):
        each: Any = map if sampler else run.engine.map_on_host
        subsets, rows = zip(*each(lambda w: draw_world(run, w, size, sampler), worlds), strict=True)
        seeds = (run.seed(Stream.REFIT, world) for world in worlds)
        jobs = [LabelJob(spec, FitRequest(s, params, next(seeds))) for s in subsets]
        refits += run.engine.map_on_host(describe, jobs, rows, run.executor.map(jobs, size))
    return refits
