"""Refits of the chosen setting on new subsets and, if errors are given, new measurements."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.fitting.fits import FitError, FitJob, run_fits
from starfold_gpu.fitting.groups import NOISE
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import prepare
from starfold_gpu.fitting.scaling import Subsets
from starfold_gpu.method.context import Context
from starfold_gpu.method.seeds import Stream, draw_rows

# (values of the drawn rows, their indices among the kept rows, a generator) -> new values
Sampler = Callable[[np.ndarray, np.ndarray, np.random.Generator], Any]


class Draw(NamedTuple):
    rows: np.ndarray
    values: np.ndarray
    seed: int


class Refit(NamedTuple):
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
        raise ValueError(
            f"measurement_sampler must return real numbers of shape {values.shape}, "
            f"not {drawn.dtype} of shape {drawn.shape}"
        )
    measured = drawn.astype(np.float64).filled(np.nan)
    if not np.isfinite(measured).all():
        row = rows[np.isfinite(measured).all(axis=1).argmin()]
        raise ValueError(f"measurement_sampler or X_err gave a non-finite value for kept row {row}")
    return measured


def draw_world(context: Context, world: int, size: int, sampler: Sampler | None) -> Draw:
    generator = np.random.default_rng(context.seed(Stream.REFIT_ROWS, world))
    rows = draw_rows(generator, len(context.matrix), size)
    values = context.matrix[rows]
    if sampler is not None:
        values = _measured(sampler, values, rows, generator)
    return Draw(rows, values, context.seed(Stream.REFIT, world))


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


def _summarise(draw: Draw, labels: np.ndarray, error: str) -> Refit:
    return Refit(draw.rows, labels, cluster_medians(draw.values, labels), draw.seed, error)


def _refit(context: Context, params: Params, draws: Sequence[Draw], measured: bool) -> list[Refit]:
    engine, count, size = context.engine, len(draws), len(draws[0].rows)
    if measured:
        tables = engine.upload([draw.values for draw in draws], np.float64)
        sources, rows = np.arange(count), np.tile(np.arange(size), (count, 1))
    else:
        tables, sources, rows = (
            context.table,
            np.zeros(count, int),
            np.array([d.rows for d in draws]),
        )
    subsets = Subsets(tables, engine.upload(sources, np.int32), engine.upload(rows, np.int32))
    prepared = prepare(engine, subsets, context.needs([params]))
    jobs = [FitJob(subset, params, draw.seed) for subset, draw in enumerate(draws)]
    outcomes = run_fits(engine, prepared, jobs, on_done=context.on_fits)
    summaries = [
        engine.on_host(_summarise, draw, np.full(size, NOISE), f"FitError: {outcome}")
        if isinstance(outcome, FitError)
        else engine.on_host(_summarise, draw, outcome.labels, "")
        for draw, outcome in zip(draws, outcomes, strict=True)
    ]
    return [summary.result() for summary in summaries]


def run_refits(context: Context, params: Params, size: int, sampler: Sampler | None) -> list[Refit]:
    """Refits of `size` rows each. The sampler is called in order, from the caller's thread."""
    config, columns = context.config, context.matrix.shape[1]
    at_once = context.engine.capacity(
        context.needs([params]).kept_bytes(size) + 16 * size * columns
    )
    refits = []
    for first in range(0, config.n_worlds, at_once):
        worlds = range(first, min(first + at_once, config.n_worlds))
        draws = [draw_world(context, world, size, sampler) for world in worlds]
        refits += _refit(context, params, draws, measured=sampler is not None)
    return refits
