"""The search for clumps: alone, or as a stage of `recover`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from starfold_gpu.api.arguments import checked_seed
from starfold_gpu.api.inputs import Inputs, read_inputs
from starfold_gpu.api.runs import ExecutionOptions, Place, worker_for_units
from starfold_gpu.errors import InputError
from starfold_gpu.method.clumps.catalogue import FIELD, Clumps
from starfold_gpu.method.clumps.chance import LOOKS
from starfold_gpu.method.clumps.search import search_clumps
from starfold_gpu.method.config import Config
from starfold_gpu.method.execution import budget
from starfold_gpu.method.execution.cache import discard_checkpoint
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Job
from starfold_gpu.method.units import Units
from starfold_gpu.method.validation.truth import LabelComparison, compare_with_classes
from starfold_gpu.progress import Progress
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.provenance import describe_measurement, describe_run, describe_time
from starfold_gpu.tables.kept import Errors


class _CountingCopies(Executor):
    """Moves the bar by the copies that are searched, as they make no fits to move it."""

    def __init__(self, inner: Executor, progress: Progress) -> None:
        super().__init__(inner.worker, inner.cache)
        self._inner, self._progress, self._done = inner, progress, set[Job[Any]]()

    def map[Outcome](self, jobs: Sequence[Job[Outcome]], rows_each: int) -> list[Outcome]:
        outcomes = self._inner.map(jobs, rows_each)
        self._done.update(jobs)
        self._progress.advance(len(self._done) - self._progress.fits)
        return outcomes


def _for_every_row(found: Clumps, owners: np.ndarray) -> Clumps:
    """Rows that are not independent take the values of the one that was searched."""
    labels = found.labels[owners]
    size = np.bincount(labels[labels != FIELD], minlength=len(found.size))
    return replace(
        found,
        labels=labels,
        likeliest=found.likeliest[owners],
        probability=found.probability[owners],
        size=size,
        expected_field=found.expected_field * (size / np.maximum(found.size, 1)),
    )


def clump_stage(run: Run, inputs: Inputs, units: Units) -> tuple[Clumps, LabelComparison | None]:
    """The clumps by kept row, and their comparison with any known classes."""
    table, classes = inputs.table, inputs.classes
    with run.stage("clumps", "Searching for clumps"):
        found = search_clumps(run, None if table.errors is None else table.errors[units.rows])
    found = replace(
        _for_every_row(found, units.owners), centre=table.reading.in_own_turn(found.centre)
    )
    if classes is None or found.skipped:
        return found, None
    return found, compare_with_classes(
        run.engine, found.labels, classes, units.representatives, clumps=True
    )


def find_clumps(
    X: Any,
    *,
    X_err: Any = None,
    random_state: int = 0,
    engine: str = "auto",
    n_jobs: int | None = None,
    columns: Sequence[str] | None = None,
    errors: Errors | None = None,
    correlations: Mapping[tuple[Any, Any], Any] | None = None,
    carry: Sequence[str] | Mapping[str, Any] | None = None,
    plot: Sequence[tuple[str, str]] | None = None,
    ids: Any = None,
    units: Any = None,
    truth: Any = None,
    background: str | float | None = None,
    missing: float | Sequence[float] | Mapping[Any, Any] | None = None,
    keep_placeholders: bool = False,
    periodic: Mapping[Any, float] | None = None,
    merge_repeats: bool = True,
    checkpoint: Place | None = None,
    client: Any = None,
) -> ClumpResult:
    """Find dense clumps, such as clusters and streams, in a smooth field, and list their members.

    It gives what `recover` gives as `Result.clumps`, in a fraction of the time. The table and the
    options are read as in `recover`.

    Parameters
    ----------
    X : array or table
        The table. Of its searched columns, 2 to 12 must vary. Rows with a missing or non-finite
        value are left out.
    X_err : array, optional
        One standard deviation for each value, or a covariance for each row, of shape (rows,
        columns, columns). Errors shape the probabilities and the spreads, but not the search.
    random_state : int, default 0
        With the table, it fixes every bit of the answer.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    columns : sequence of str, optional
        The columns to search, as names or expressions; by default all that have no other use.
    errors : sequence or mapping, optional
        In place of `X_err`, for each column the name of its error column, a constant error, or
        None. A mapping may also name the columns within expressions.
    correlations : mapping, optional
        The correlations of those errors, as in ``{("pmra", "pmdec"): "pmra_pmdec_corr"}``.
    carry : sequence of str or mapping, optional
        Columns or expressions that the search does not see, for `ClumpResult.members` and
        `ClumpResult.explain`. A mapping gives each name a value for each row.
    plot : sequence of (str, str), optional
        The x and y of panels for the report. Those that are not searched are carried.
    ids : str or array, optional
        Identifiers, for `ClumpResult.members`.
    units : str or array, optional
        Rows with the same value here are not independent. One of them is searched, and the others
        take its label and probability.
    truth : str or array, optional
        Known classes, for `ClumpResult.truth`. They never reach the search.
    background : str or number, optional
        The known class of the field, for which a row in no clump counts as right.
    missing : float, sequence of float or mapping, optional
        Values that mean "not measured", for all columns or by column.
    keep_placeholders : bool, default False
        Search a far pile of rows on one value, such as -9999, which is otherwise refused.
    periodic : mapping, optional
        Columns that are angles, with their periods, as in ``{"ra": 360}``.
    merge_repeats : bool, default True
        Count rows once if they repeat far more often than chance would give, as in `Config`.
    checkpoint : str or path, optional
        A folder to save finished work to. The same call then resumes.
    client : dask.distributed.Client, optional
        Its workers search the copies.

    Returns
    -------
    ClumpResult
        The significant clumps, if any, and each row's probability. `summary` puts it in words.

    Raises
    ------
    ValueError, TypeError
        If the table or an option cannot be used. The message names the cause.
    MemoryError
        Before the search, if it would not fit in memory.

    Examples
    --------
    A field of 400 stars, of which the first 40 are a cluster:

    >>> import numpy as np
    >>> import starfold_gpu as starfold
    >>> stars = np.random.default_rng(0).normal(size=(400, 3))
    >>> stars[:40] = 0.5 + 0.02 * stars[:40]
    >>> kind = ["cluster"] * 40 + ["field"] * 360
    >>> found = starfold.find_clumps(stars, errors=[0.01] * 3, truth=kind, background="field")
    >>> found.n_clumps, found.truth.f1.tolist()
    (1, [1.0, 1.0])
    """
    began = time.perf_counter()
    config, random_state = Config(merge_repeats=merge_repeats), checked_seed(random_state)
    inputs = read_inputs(
        X,
        columns=columns,
        errors=errors,
        x_err=X_err,
        correlations=correlations,
        carry=carry,
        plot=plot,
        ids=ids,
        units=units,
        truth=truth,
        background=background,
        missing=missing,
        periodic=periodic,
        keep_placeholders=keep_placeholders,
    )
    table, execution = inputs.table, ExecutionOptions(engine, n_jobs, checkpoint, client)
    measurement = describe_measurement(table.errors, None)
    identity = {"call": "find_clumps", "table of errors": measurement.get("x_err_fingerprint")}

    with execution.open_engine() as device:
        budget.check_clump_memory(device, table.matrix.shape)
        worker, found_units = worker_for_units(device, table, config, random_state)
        with execution.open_run(worker, config, random_state, LOOKS[-1], identity, "copies") as run:
            counted = replace(run, executor=_CountingCopies(run.executor, run.progress))
            found, compared = clump_stage(counted, inputs, found_units)
    if found.skipped:
        if checkpoint is not None:  # it holds no work, and would refuse the mended call
            discard_checkpoint(Path(checkpoint).expanduser())
        raise InputError(f"there can be no search for clumps, as {found.skipped}")

    provenance = describe_run(run, table, engine) | describe_time(run, began)
    provenance |= {"measurement": measurement, "merge_repeats": config.merge_repeats}
    source = inputs.source(found_units)
    return ClumpResult(**vars(found), **source, provenance=provenance, truth=compared)
