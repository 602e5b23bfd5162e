"""Single steps of the method."""

from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

import starfold_gpu.checks as checks
from starfold_gpu.api.arguments import (
    Weights,
    checked_config,
    checked_seed,
    checked_type,
    with_scaling,
)
from starfold_gpu.api.runs import ExecutionOptions, Place, worker_for_units
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import Config
from starfold_gpu.method.ensemble.final_fits import WholeFit, fit_whole_table
from starfold_gpu.method.execution import budget
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.copies import FAMILIES
from starfold_gpu.method.nulls.recipes import Copy, Tables
from starfold_gpu.method.search.search import Origin, SearchResult, run_search
from starfold_gpu.method.seeds import Stream
from starfold_gpu.tables.columns import choose_columns
from starfold_gpu.tables.frames import as_frame
from starfold_gpu.tables.kept import TableOptions, keep_rows
from starfold_gpu.tables.selection import Selection


@dataclass(frozen=True)
class FitResult(WholeFit):
    """One UMAP and HDBSCAN fit, as `fit` returns it. Its arrays follow `kept_rows`.

    Attributes
    ----------
    labels : ndarray of int
        Each row's group, from 0 for the largest; -1 is noise.
    strengths : ndarray of float
        HDBSCAN's strength of each row's membership, from 0 to 1.
    embedding : ndarray of float, shape (rows, n_components)
        The UMAP layout.
    neighbour_recall : float
        The share of the true nearest neighbours that were found; 1 if the search was exact.
    kept_rows : ndarray of int
        The input rows with no missing value.
    n_groups : int
        The number of groups.

    Examples
    --------
    With an array ``X`` of 150 rows:

    >>> import starfold_gpu as starfold
    >>> starfold.fit(X, starfold.Params(n_components=3)).embedding.shape
    (150, 3)
    """

    kept_rows: np.ndarray


def fit(
    x: Any,
    params: Params,
    *,
    scaling: str = Config.scaling,
    weights: Weights | None = None,
    random_state: int = 0,
    engine: str = "auto",
    n_jobs: int | None = None,
    **table_options: Unpack[TableOptions],
) -> FitResult:
    """Make one UMAP layout of a table and cluster it with HDBSCAN, with no test of the groups.

    Parameters
    ----------
    x : array or table
        The table, as in `recover`.
    params : Params
        The setting.
    scaling : {"auto", "standard", "robust", "peaks", "none"}, default "auto"
        How each column is scaled, as in `Config`.
    weights : sequence or mapping of float, optional
        What multiplies each column after that, as in `recover`.
    random_state : int, default 0
        With the table and the setting, it fixes every bit of the fit.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    **table_options
        `columns`, `errors`, `units`, `missing`, `periodic` and `keep_placeholders`, as in
        `recover`.

    Returns
    -------
    FitResult
        The labels, their strengths and the layout.

    Examples
    --------
    With an array ``X`` of three blobs:

    >>> import starfold_gpu as starfold
    >>> starfold.fit(X, starfold.Params(min_cluster_size=20)).n_groups
    3
    """
    config, random_state = Config(scaling=scaling, merge_repeats=False), checked_seed(random_state)
    checked_type("params", params, Params)
    table = keep_rows(x, **table_options)
    config = with_scaling(config, None, weights, table)
    with open_engine(engine, n_jobs) as device:
        worker, units = worker_for_units(device, table, config, random_state)
        run = Run(Executor(worker), config, random_state)
        budget.check_fit_memory(device, run.matrix.shape, run.spec([params]))
        (found,) = fit_whole_table(run, [(params, run.seed(Stream.FINAL_FIT))])
    by_row = [part[units.owners] for part in (found.labels, found.strengths, found.embedding)]
    return FitResult(by_row[0], by_row[1], by_row[2], found.neighbour_recall, table.rows)


def search(
    x: Any,
    *,
    config: Config | None = None,
    random_state: int = 0,
    engine: str = "auto",
    n_jobs: int | None = None,
    exploration_only: bool = False,
    checkpoint: Place | None = None,
    client: Any = None,
    **table_options: Unpack[TableOptions],
) -> SearchResult:
    """Search for the setting with the largest gap, as the published method does.

    Parameters
    ----------
    x : array or table
        The table, as in `recover`.
    config : Config, optional
        The options; ``Config()`` by default.
    random_state : int, default 0
        With the table and `config`, it fixes every bit of the answer.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    exploration_only : bool, default False
        Try only the defaults and the Sobol design, and score none of them again.
    checkpoint : str or path, optional
        A folder to save finished work to. The same call then resumes.
    client : dask.distributed.Client, optional
        Its workers make the fits.
    **table_options
        `columns`, `errors`, `units`, `missing`, `periodic` and `keep_placeholders`, as in
        `recover`.

    Returns
    -------
    SearchResult
        The winner, and every trial.

    Examples
    --------
    With an array ``X``, the defaults and four more settings:

    >>> import starfold_gpu as starfold
    >>> found = starfold.search(X, config=starfold.Config(n_explore=4), exploration_only=True)
    >>> len(found.trials)
    5
    """
    config, random_state = checked_config(config), checked_seed(random_state)
    table = keep_rows(x, **table_options)
    execution = ExecutionOptions(engine, n_jobs, checkpoint, client)
    with execution.open_engine() as device:
        budget.check_run_memory(device if client is None else None, table.matrix.shape, config)
        worker, units = worker_for_units(device, table, config, random_state)
        config.check_for(len(units.rows))
        most = budget.most_search_fits(config, exploration_only)
        with execution.open_run(worker, config, random_state, most) as run:
            run.progress.title("Searching")
            found = run_search(run.for_search(), exploration_only=exploration_only)
            return replace(found, origin=Origin.of(run))


def generate_null(
    x: Any,
    family: str,
    seed: int,
    *,
    engine: str = "auto",
    n_jobs: int | None = None,
    columns: list[str] | None = None,
) -> np.ndarray:
    """Draw a structureless copy of a table.

    Parameters
    ----------
    x : array or table
        A table with no missing value.
    family : {"gaussian_copula", "unimodal_copula", "independent_marginals"}
        What the copy keeps. The first keeps each column's values and the columns' rank
        correlations. The second also gives each column a single peak. The third keeps only the
        values.
    seed : int
        With the table and the family, it fixes every bit of the copy.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    columns : list of str, optional
        The names of the columns to copy; by default all.

    Returns
    -------
    ndarray of float, shape (rows, columns)
        The copy.

    Examples
    --------
    With an array ``X``:

    >>> import starfold_gpu as starfold
    >>> copy = starfold.generate_null(X, "gaussian_copula", seed=1)
    >>> sorted(copy[:, 0]) == sorted(X[:, 0])
    True
    """
    family, seed = checks.choice("family", family, FAMILIES), checked_seed(seed, "seed")
    frame = as_frame(x)
    chosen = choose_columns(frame, columns)
    matrix = Selection(frame, chosen).values(chosen).matrix
    if len(matrix) < 2 or matrix.shape[1] < 1:
        raise InputError(f"a copy needs at least 2 rows and 1 column, not shape {matrix.shape}")
    if not (complete := np.isfinite(matrix).all(axis=1)).all():
        raise InputError(
            f"row {complete.argmin()} has a missing or non-finite value: drop such rows"
        )
    with open_engine(engine, n_jobs) as device:
        return device.download(Tables(device, matrix).on_device((Copy(family, seed),)))[0]


def estimate(rows: int, columns: int, config: Config | None = None) -> budget.Estimate:
    """Estimate the fits, memory and CPU time that `recover` would take.

    Parameters
    ----------
    rows, columns : int
        The size of the table.
    config : Config, optional
        The options; ``Config()`` by default.

    Returns
    -------
    Estimate
        Rough figures, from the size alone.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> whole = starfold.estimate(1_000_000, 5)
    >>> sampled = starfold.estimate(1_000_000, 5, starfold.Config(search_rows=50_000))
    >>> sampled.cpu_seconds < whole.cpu_seconds / 3
    True
    """
    size = checks.integer("rows", rows, 1), checks.integer("columns", columns, 1)
    return budget.estimate_run(size, checked_config(config))
