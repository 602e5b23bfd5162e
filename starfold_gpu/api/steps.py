"""Single steps of the method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.api.arguments import checked_config, checked_seed, checked_type
from starfold_gpu.engines.choice import open_engine
from starfold_gpu.fitting.fits import Fit
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import Config
from starfold_gpu.method.context import Context
from starfold_gpu.method.copies import FAMILIES
from starfold_gpu.method.final_fits import fit_whole_table
from starfold_gpu.method.search import SearchResult, most_search_fits, run_search
from starfold_gpu.method.seeds import Stream
from starfold_gpu.results.provenance import Stages
from starfold_gpu.tables.kept import check_size, keep_rows
from starfold_gpu.tables.numeric import as_numbers


@dataclass(frozen=True)
class FitResult(Fit):
    """One fit of a table. Its arrays follow `kept_rows`, the rows with no missing value."""

    kept_rows: np.ndarray


def fit(
    x: Any,
    params: Params,
    *,
    scaling: str = "standard",
    random_state: int = 0,
    engine: str = "auto",
    n_jobs: int | None = None,
) -> FitResult:
    """One fit. With a result's `deployed_params`, scaling and seed, it gives that result's own."""
    config, random_state = Config(scaling=scaling), checked_seed(random_state)
    checked_type("params", params, Params)
    table = keep_rows(x, scaling)
    with open_engine(engine, n_jobs) as device:
        context = Context(device, table.matrix, config, random_state)
        (found,) = fit_whole_table(context, [params], [context.seed(Stream.FINAL_FIT)])
    return FitResult(found.labels, found.strengths, found.embedding, table.rows)


def search(
    x: Any,
    *,
    config: Config | None = None,
    random_state: int = 0,
    engine: str = "auto",
    n_jobs: int | None = None,
    exploration_only: bool = False,
) -> SearchResult:
    """Choose a setting as `recover` does, or from the fixed design alone if `exploration_only`."""
    config, random_state = checked_config(config), checked_seed(random_state)
    table = keep_rows(x, config.scaling)
    with open_engine(engine, n_jobs) as device:
        context = Context(device, table.matrix, config, random_state)
        fits = most_search_fits(config, exploration_only)
        with Stages(context).running("search", "Searching", fits):
            return run_search(context, exploration_only)


def generate_null(
    x: Any, family: str, seed: int, *, engine: str = "auto", n_jobs: int | None = None
) -> np.ndarray:
    """A structureless copy of a complete table: each column's own values, in other rows."""
    family, seed = checks.choice("family", family, FAMILIES), checked_seed(seed, "seed")
    check_size(getattr(x, "shape", ()))
    matrix, _ = as_numbers(x, "the table")
    if len(matrix) < 2 or matrix.shape[1] < 1:
        raise ValueError(f"a copy needs at least 2 rows and 1 column, not shape {matrix.shape}")
    if not (complete := np.isfinite(matrix).all(axis=1)).all():
        raise ValueError(
            f"row {complete.argmin()} has a missing or non-finite value: drop such rows"
        )
    with open_engine(engine, n_jobs) as device:
        copy = device.empty((1, *matrix.shape), np.float64)
        Context(device, matrix, Config(), seed).copier(family).draw([seed], copy)
        return device.download(copy)[0]
