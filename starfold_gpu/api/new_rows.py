"""A finished run against what it has not seen: new rows, test rows and known classes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from starfold_gpu.api.arguments import checked_type
from starfold_gpu.api.inputs import known_classes
from starfold_gpu.api.runs import ExecutionOptions, Place
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.errors import InputError
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.method.units import first_identical, first_repeated, one_row_each
from starfold_gpu.method.validation.evaluation import REPLICATES, Evaluation, evaluate_rows
from starfold_gpu.method.validation.prediction import Prediction, Predictor
from starfold_gpu.method.validation.truth import LabelComparison, compare_with_classes
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.result import Result
from starfold_gpu.tables.columns import Column, choose_columns, own_column
from starfold_gpu.tables.encoding import SourceColumn
from starfold_gpu.tables.frames import Frame, as_column, as_frame
from starfold_gpu.tables.kept import Part
from starfold_gpu.tables.labels import number_units
from starfold_gpu.tables.names import find_columns
from starfold_gpu.tables.selection import read_values


def _columns_like(result: Result, frame: Frame, columns: Sequence[str] | None) -> list[Column]:
    names = columns or (result.columns if frame.names is not None else None)
    try:
        if names and not columns:  # a column called `BP-RP` need not be `BP` less `RP`
            own = [name for name in names if name not in result.expressions]
            find_columns(own, frame.names or ())
        chosen = choose_columns(frame, names)
    except ValueError as error:
        raise InputError(f"the rows must have the run's columns, but {error}") from error
    if len(chosen) != (width := result.provenance["n_features"]):
        raise InputError(f"the rows have {len(chosen)} columns, and the run's had {width}")
    return chosen


def _check_unit(name: str, unit: str, expected: str) -> None:
    from astropy.units import Unit

    lenient = partial(Unit, parse_strict="silent")
    if unit and expected and unit != expected and lenient(unit) != lenient(expected):
        raise InputError(f"column {name!r} is in {unit}, and the run's was in {expected}")


def _sources_like(result: Result, index: int, column: Column) -> Sequence[SourceColumn]:
    """What the run knew of the sources of an expression that stands for its column `index`."""
    reading = result.reading
    own = reading.sources[index] if reading and reading.sources else ()
    if len(own) == len(column.sources):
        return own
    codes = [source.missing for source in own] or [reading.missing[index] if reading else ()]
    return [SourceColumn("", "", sum(codes, ()))] * len(column.sources)


def read_like(result: Result, frame: Frame, columns: Sequence[str] | None = None) -> np.ndarray:
    """The run's columns of another table, with its expressions, placeholders and angles."""
    chosen, missing = _columns_like(result, frame, columns), dict[int, tuple[float, ...]]()
    for index, column in enumerate(chosen):
        if column.expression is None:
            continue
        for place, source in zip(column.sources, _sources_like(result, index, column), strict=True):
            missing[place] = missing.get(place, ()) + source.missing
            if column.name == result.column_names[index]:
                _check_unit(own_column(frame, place).name, frame.unit(place), source.unit)
    matrix, units, _ = read_values(frame, chosen, missing)
    for name, unit, expected in zip(result.column_names, units, result.unit_names, strict=True):
        _check_unit(name, unit, expected)
    if result.reading:
        result.reading.blank(matrix)
        result.reading.unwrap(matrix)
    return matrix


def table_of(result: Result, X: Any, columns: Sequence[str] | None = None) -> np.ndarray:
    """The run's kept rows: from `X`, which must be the run's table, or else as stored."""
    if X is None:
        if result.table is None:
            raise InputError("this run does not store its table: pass the table that it was run on")
        return result.table
    matrix = read_like(result, as_frame(X), columns)
    whole = len(matrix) == result.n_input_rows
    kept = matrix[result.kept_rows if whole else np.isfinite(matrix).all(axis=1)]
    if fingerprint(kept) != result.provenance["input_fingerprint"]:
        raise InputError("this is another table than the run's: their fingerprints differ")
    return kept


def predict(
    result: Result,
    X_new: Any,
    *,
    X: Any = None,
    columns: Sequence[str] | None = None,
    engine: str = "auto",
    n_jobs: int | None = None,
) -> Prediction:
    """Label each new row by the vote of its 15 nearest rows in the run's table.

    Parameters
    ----------
    result : Result
        A finished run.
    X_new : array or table
        The new rows. They are read and scaled as the run's were.
    X : array or table, optional
        The run's table, if the run does not store it.
    columns : sequence of str, optional
        The names of the new rows' columns, if they are not called as the run's.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.

    Returns
    -------
    Prediction
        A label for each new row, which is -1 for noise, far rows and incomplete ones.

    Examples
    --------
    With the ``result`` of a run on an array ``X``:

    >>> import starfold_gpu as starfold
    >>> starfold.predict(result, X[:5] + 0.01).labels.tolist() == result.labels[:5].tolist()
    True
    """
    table, rows = table_of(checked_type("result", result, Result), X), result.units.rows
    matrix, scaling = read_like(result, as_frame(X_new, "X_new"), columns), result.column_scaling
    with open_engine(engine, n_jobs) as device:
        return Predictor(device, table[rows], result.labels[rows], scaling).predict(matrix)


def evaluate_part(run: Run, result: Result, table: np.ndarray, test: Part) -> Evaluation:
    matrix, labels = test.matrix, result.labels[result.units.rows]
    if test.unit_ids is not None:
        matrix = matrix[np.unique(one_row_each(test.unit_ids, run.random_state))]
    if result.n_repeats:  # a repeat of a row that the run has seen tests nothing
        both = np.vstack([table, matrix])
        firsts = first_repeated(both, first_identical(both))[len(table) :]
        matrix = matrix[firsts == len(table) + np.arange(len(matrix))]
    return evaluate_rows(
        run, labels, result.deployed_params, result.gap_family, matrix, result.column_names
    )


def evaluate(
    result: Result,
    X_test: Any,
    *,
    X: Any = None,
    columns: Sequence[str] | None = None,
    units: Any = None,
    engine: str = "auto",
    n_jobs: int | None = None,
    checkpoint: Place | None = None,
    client: Any = None,
) -> Evaluation:
    """Fit the run's setting to test rows, and set that against what the run predicts for them.

    Parameters
    ----------
    result : Result
        A finished run.
    X_test : array or table
        Rows that had no part in the run: at least 50, and more than the setting's `n_neighbors`.
    X : array or table, optional
        The run's table, if the run does not store it.
    columns : sequence of str, optional
        The names of the new rows' columns, if they are not called as the run's.
    units : str or array, optional
        A column's name, or a value for each test row. Rows that share a value count once.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    checkpoint : str or path, optional
        A folder to save finished work to. The same call then resumes.
    client : dask.distributed.Client, optional
        Its workers make the fits.

    Returns
    -------
    Evaluation
        Agreement, coverage and gap on the test rows, and whether they are shifted from the run's.

    Examples
    --------
    With the ``result`` of a run on an array ``X``, and a stand-in for new measurements:

    >>> import numpy as np
    >>> import starfold_gpu as starfold
    >>> X_test = np.random.default_rng(0).normal(X, 0.3)
    >>> test = starfold.evaluate(result, X_test)
    >>> test.n_rows, test.agreement > 0.9
    (150, True)
    """
    table, frame = table_of(checked_type("result", result, Result), X), as_frame(X_test, "X_test")
    matrix = read_like(result, frame, columns)
    complete = np.isfinite(matrix).all(axis=1)
    unit_ids = None if units is None else number_units(frame, units, complete)[complete]
    test = Part(matrix[complete], np.flatnonzero(complete), unit_ids)
    execution, seed = ExecutionOptions(engine, n_jobs, checkpoint, client), result.random_state
    with execution.open_engine() as device:
        worker = Worker(device, table[result.units.rows])
        with execution.open_run(
            worker, replace(result.config, scaling=result.scaling), seed, 3 * REPLICATES
        ) as run:
            return evaluate_part(run, result, table, test)


def compare_labels(
    result: Result | ClumpResult, truth: Any, *, background: str | float | None = None
) -> LabelComparison:
    """Compare a run's groups, or clumps, with known classes.

    Parameters
    ----------
    result : Result or ClumpResult
        A finished run, for its groups; or its `clumps`, or what `find_clumps` gave.
    truth : array
        A class for each input row, or for each kept row. Rows with no class are skipped.
    background : str or number, optional
        The class of the field, for which a row in no group or no clump counts as right.

    Returns
    -------
    LabelComparison
        The recovery, the confusion table, and each class's completeness, purity and F1.

    Examples
    --------
    With the ``result`` of a run on 150 rows that come from three blobs in turn:

    >>> import starfold_gpu as starfold
    >>> starfold.compare_labels(result, ["a", "b", "c"] * 50).recovery
    1.0
    """
    if not (clumps := isinstance(result, ClumpResult)):
        checked_type("result", result, Result)
    column, kept = as_column(truth), result.kept_rows
    if column.shape not in ((result.n_input_rows,), kept.shape):
        raise InputError(
            f"truth must have one value for each of the {result.n_input_rows:,} input rows, or "
            f"of the {len(kept):,} kept ones, and its shape is {column.shape}"
        )
    classes = known_classes(column if column.shape == kept.shape else column[kept], background)
    with open_engine("cpu", None) as engine:
        return compare_with_classes(
            engine, result.labels, classes, result.units.representatives, clumps=clumps
        )
