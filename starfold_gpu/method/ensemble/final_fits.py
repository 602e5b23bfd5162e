"""Fits on every row of a table."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.fits import Fit, FitJob, run_fits, succeeded
from starfold_gpu.fitting.params import Params, default_params
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.scaling import subsets_of
from starfold_gpu.method.execution.run import Context
from starfold_gpu.method.execution.worker import Workshop
from starfold_gpu.method.scoring.agreement import compare
from starfold_gpu.method.seeds import Stream
from starfold_gpu.method.units import first_identical

# After a second look. Its groups are large and often thin, and about one layout in ten tears one.
SPARE_FITS = 2


class WholeFit(NamedTuple):
    params: Params
    seed: int
    needs: GraphSpec


def fit_every_row(workshop: Workshop, jobs: Sequence[WholeFit]) -> list[Fit]:
    workshop.make_room()
    engine, tables = workshop.engine, workshop.tables
    whole = subsets_of(engine, tables.root, [np.arange(len(tables.matrix))])
    prepared, fits = prepare(engine, whole, jobs[0].needs), [FitJob(0, *job[:2]) for job in jobs]
    if prepared.recalls[0] < 1:  # an approximate search can miss a row's repeats
        prepared = replace(prepared, twins=first_identical(tables.matrix)[None])
    return succeeded(run_fits(engine, prepared, fits, keep_layouts=True, on_done=workshop.on_fits))


def fit_whole_table(context: Context, fits: Sequence[tuple[Params, int]]) -> list[Fit]:
    """One fit for each pair of a setting and a seed."""
    needs = context.needs([params for params, _ in fits])
    jobs = [WholeFit(params, seed, needs) for params, seed in fits]
    return context.do(fit_every_row, Fit, jobs, 1)  # one batch, so that they share their graph


def most_typical(engine: Engine, fits: Sequence[Fit]) -> Fit:
    """The fit that agrees best with them all, and of equals the first."""
    labels = np.array([fit.labels for fit in fits])
    totals = [math.fsum(own.product for own in compare(engine, labels, one)) for one in labels]
    return fits[totals.index(max(totals))]


def final_fits(context: Context, deployed: Params, spares: int) -> list[Fit]:
    """The answer, the defaults' and, unless the answer's layout is one, a map."""
    flat = [replace(deployed, n_components=2)] if deployed.n_components != 2 else []
    settings = [deployed, default_params(), *flat, *[deployed] * spares]
    seeded = [(params, context.seed(Stream.FINAL_FIT, i)) for i, params in enumerate(settings)]
    first, defaults, *rest = fit_whole_table(context, seeded)
    maps, rivals = rest[: len(flat)], rest[len(flat) :]
    return [most_typical(context.engine, [first, *rivals]) if rivals else first, defaults, *maps]
