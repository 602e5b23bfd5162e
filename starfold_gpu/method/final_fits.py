"""Fits on every row of a table."""

from collections.abc import Sequence

import numpy as np

from starfold_gpu.fitting.fits import Fit, FitError, FitJob, run_fits
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import prepare
from starfold_gpu.fitting.scaling import Subsets
from starfold_gpu.method.context import Context


def fit_whole_table(
    context: Context, settings: Sequence[Params], seeds: Sequence[int]
) -> list[Fit]:
    engine, every_row = context.engine, np.arange(len(context.matrix))[None]
    whole = Subsets(context.table, engine.upload([0], np.int32), engine.upload(every_row, np.int32))
    prepared = prepare(engine, whole, context.needs(settings))
    jobs = [FitJob(0, params, seed) for params, seed in zip(settings, seeds, strict=True)]
    fits = []
    for outcome in run_fits(engine, prepared, jobs, keep_layouts=True, on_done=context.on_fits):
        if isinstance(outcome, FitError):
            raise outcome
        fits.append(outcome)
    return fits
