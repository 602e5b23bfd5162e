"""The search for clumps, from a run's table to a membership list."""

from functools import partial

import numpy as np

from starfold_gpu.method.clumps.background import index_tables, varying_columns
from starfold_gpu.method.clumps.candidates import (
    FEWEST_ROWS,
    check_beside_dominant,
    find_candidates,
    find_overshadowed,
)
from starfold_gpu.method.clumps.catalogue import Clumps, list_clumps, no_clumps
from starfold_gpu.method.clumps.chance import chance_scores, is_significant, prepare
from starfold_gpu.method.clumps.measurements import Measurements, check_errors
from starfold_gpu.method.clumps.members import join_components, measure
from starfold_gpu.method.clumps.mixture import fit_mixture
from starfold_gpu.method.clumps.windows import DeviceTable
from starfold_gpu.method.execution.budget import CLUMP_COLUMNS, clump_memory
from starfold_gpu.method.execution.run import Run

FEWEST_COLUMNS = 2  # the copies keep any peak of a single column


def search_clumps(run: Run, errors: np.ndarray | None = None) -> Clumps:
    """The significant clumps of `run`'s table.

    `errors` are standard deviations (row, column) or covariances (row, column, column), in the
    columns' units. They shape the probabilities and spreads, and have no part in the search.
    """
    matrix, engine, worker = run.matrix, run.engine, run.executor.worker
    if errors is not None:
        check_errors(errors, *matrix.shape)
    if reason := _reason_to_skip(matrix):
        return no_clumps(matrix, skipped=reason)

    _, scaled, background = prepare(worker, run.table, run.random_state)
    indexed = index_tables(engine, engine.upload(scaled.points[None], np.float32))
    candidates = find_candidates(engine, indexed, background)
    chance = chance_scores(run, max((own.score for own in candidates), default=0))
    worker.kept = []
    significant = [own for own in candidates if is_significant(own.score, chance)]
    if not significant:
        return no_clumps(matrix, len(chance))

    significant, background = check_beside_dominant(engine, scaled.points, background, significant)
    overshadowed = find_overshadowed(engine, scaled.points, background, significant)
    significant += [own for own in overshadowed if is_significant(own.score, chance)]
    table = DeviceTable.of(engine, Measurements(scaled, errors))
    fit = partial(fit_mixture, engine, indexed.wide_trees, table, significant)
    windows = engine.one_job(fit, clump_memory(*scaled.points.shape))
    found = join_components(engine, windows, scaled.points)
    return list_clumps(found, significant, chance, matrix, scaled, partial(measure, engine, table))


def _reason_to_skip(matrix: np.ndarray) -> str | None:
    rows, columns = len(matrix), len(varying_columns(matrix))
    if rows < FEWEST_ROWS:
        return f"it needs at least {FEWEST_ROWS} rows, and the table has {rows}"
    if not FEWEST_COLUMNS <= columns <= CLUMP_COLUMNS:
        wanted = f"{FEWEST_COLUMNS} to {CLUMP_COLUMNS} columns that vary"
        return f"it needs {wanted}, and the table has {columns}"
    return None
