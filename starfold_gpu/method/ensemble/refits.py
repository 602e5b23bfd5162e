"""Refits of the chosen setting on new subsets and, if errors are given, new measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.fitting.fits import Fit, FitError, FitJob, run_fits
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.scaling import subsets_of
from starfold_gpu.method.execution.executor import cut
from starfold_gpu.method.execution.run import Context
from starfold_gpu.method.execution.worker import Workshop
from starfold_gpu.method.seeds import Stream, draw_rows

# (values of the drawn rows, their indices among the kept rows, a generator) -> new values
Sampler = Callable[[np.ndarray, np.ndarray, np.random.Generator], Any]


class RefitJob(NamedTuple):
    rows: np.ndarray
    measured: np.ndarray | None  # new values for those rows
    params: Params
    seed: int
    needs: GraphSpec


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


def draw_world(
    context: Context, world: int, params: Params, size: int, sampler: Sampler | None
) -> RefitJob:
    generator = np.random.default_rng(context.seed(Stream.REFIT_ROWS, world))
    rows = draw_rows(generator, context.rows, size)
    measured = (
        None if sampler is None else _measured(sampler, context.matrix[rows], rows, generator)
    )
    seed = context.seed(Stream.REFIT, world)
    return RefitJob(rows.astype(np.int32), measured, params, seed, context.needs([params]))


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


def _summarise(matrix: np.ndarray, job: RefitJob, outcome: Fit | FitError) -> Refit:
    failed = isinstance(outcome, FitError)
    labels = outcome.labels if isinstance(outcome, Fit) else np.full(len(job.rows), NOISE, np.int32)
    medians = cluster_medians(matrix[job.rows] if job.measured is None else job.measured, labels)
    return Refit(job.rows, labels, medians, job.seed, f"FitError: {outcome}" if failed else "")


def _bytes_each(needs: GraphSpec, rows: int, columns: int) -> int:
    return needs.kept_bytes(rows) + 16 * rows * columns


def refit(workshop: Workshop, jobs: Sequence[RefitJob]) -> list[Refit]:
    engine, matrix, first = workshop.engine, workshop.tables.matrix, jobs[0]

    def work(group: Sequence[RefitJob]) -> list[Refit]:
        if first.measured is None:
            subsets = subsets_of(engine, workshop.tables.root, [job.rows for job in group])
        else:
            tables = engine.upload([job.measured for job in group], np.float64)
            subsets = subsets_of(engine, tables, [np.arange(len(first.rows))] * len(group))
        fits = [FitJob(subset, job.params, job.seed) for subset, job in enumerate(group)]
        prepared = prepare(engine, subsets, first.needs)
        outcomes = zip(
            group, run_fits(engine, prepared, fits, on_done=workshop.on_fits), strict=True
        )
        return [
            done.result() for done in [engine.on_host(_summarise, matrix, *o) for o in outcomes]
        ]

    workshop.make_room()
    return engine.in_groups(work, jobs, _bytes_each(first.needs, len(first.rows), matrix.shape[1]))


def run_refits(context: Context, params: Params, size: int, sampler: Sampler | None) -> list[Refit]:
    """Refits of `size` rows each. The sampler is called in order, from the caller's thread."""
    bytes_each = _bytes_each(context.needs([params]), size, context.matrix.shape[1])
    refits = []
    for worlds in cut(range(context.config.n_worlds), context.crew.capacity(bytes_each)):
        jobs = [draw_world(context, world, params, size, sampler) for world in worlds]
        refits += context.do(refit, Refit, jobs, size)
    return refits
