"""The whole method."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from starfold_gpu.api.arguments import (
    Weights,
    checked_config,
    checked_seed,
    checked_type,
    with_scaling,
)
from starfold_gpu.api.backends import compare_with_gpu, require_gpu
from starfold_gpu.api.clumps import clump_stage
from starfold_gpu.api.inputs import Inputs, read_inputs
from starfold_gpu.api.new_rows import evaluate_part
from starfold_gpu.api.runs import ExecutionOptions, Place, worker_for_units
from starfold_gpu.fitting.params import Params, default_params
from starfold_gpu.fitting.primitives.scaling import count_far_rows
from starfold_gpu.method.config import Config
from starfold_gpu.method.consensus.consensus import with_chosen_scaling
from starfold_gpu.method.consensus.exploration import explore_layouts
from starfold_gpu.method.consensus.neighbourhoods import neighbour_shares
from starfold_gpu.method.ensemble.consensus_check import check_consensus
from starfold_gpu.method.ensemble.evidence import weigh_refits
from starfold_gpu.method.ensemble.final_fits import final_fits
from starfold_gpu.method.ensemble.refits import (
    Sampler,
    gaussian_errors,
    run_refits,
    with_input_rows,
)
from starfold_gpu.method.execution import budget
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.copies import deciding_family
from starfold_gpu.method.scoring.plans import subset_size
from starfold_gpu.method.search.search import Origin, SearchResult, run_search, try_setting
from starfold_gpu.method.seeds import Stream
from starfold_gpu.method.units import Units
from starfold_gpu.method.validation.answer import Answer, find_answer
from starfold_gpu.method.validation.calibration import calibrate, calibrated
from starfold_gpu.method.validation.confirmation import confirm
from starfold_gpu.method.validation.evaluation import TooFewTestRowsError
from starfold_gpu.method.validation.truth import compare_with_classes
from starfold_gpu.results.findings import concluded
from starfold_gpu.results.provenance import describe_cost, describe_measurement, describe_run
from starfold_gpu.results.result import Result
from starfold_gpu.tables.columns import name_by_place
from starfold_gpu.tables.kept import Errors, KeptTable


def recover(
    X: Any,
    *,
    X_err: Any = None,
    measurement_sampler: Callable[..., Any] | None = None,
    config: Config | None = None,
    params: Params | None = None,
    scaling: str | None = None,
    weights: Weights | None = None,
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
    holdout: float | None = None,
    holdout_by: Any = None,
    checkpoint: Place | None = None,
    client: Any = None,
) -> Result:
    """Find the groups in a table, measure how far to trust them, and search it for clumps.

    `ids`, `units`, `truth` and `holdout_by` take a column's name, or a value for each row.

    Parameters
    ----------
    X : array or table
        An array, on the host or a GPU, or an astropy, pandas, Polars, Arrow or cuDF table. Rows
        with a missing or non-finite value are left out.
    X_err : array, optional
        One standard deviation for each fitted value, or a covariance for each row, of shape (rows,
        columns, columns). Refits add that much Gaussian noise, and the clumps' probabilities allow
        for it. The search and the groups' labels do not see it.
    measurement_sampler : callable, optional
        In place of `X_err`, ``sampler(rows, indices, rng)`` gives new values for ``rows``, whose
        positions among the kept rows are ``indices``. If it has a keyword ``input_rows``, that gets
        their positions in `X`, by which to index your own table. Only the refits use it.
    config : Config, optional
        The options; ``Config()`` by default.
    params : Params, optional
        A setting of your own, with its sizes in rows of the whole table. There is then no search
        and no consensus: the groups are those of one fit, and are confirmed and refitted as usual.
    scaling : {"auto", "standard", "robust", "peaks", "none"}, optional
        How each column is scaled, in place of ``config.scaling``. Every choice but "none" undoes
        any factor that you applied to a column.
    weights : sequence or mapping of float, optional
        What multiplies each fitted column after scaling, as in ``[1, 4, 1]`` or ``{"mg_fe": 4}``.
        Only the ratios count. The search for clumps depends on no scale, and ignores them.
    random_state : int, default 0
        With the table and `config`, it fixes every bit of the answer.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    columns : sequence of str, optional
        The columns to fit; by default all that have no other use. Each is a name, or else an
        expression such as ``"g-r"``, ``"log10(J_z)"`` or ``"'[Mg/H]' - '[Fe/H]'"``.
    errors : sequence or mapping, optional
        In place of `X_err`, for each fitted column the name of its error column, a constant error,
        or None. A mapping, as in ``{"g": "e_g", "r": "e_r"}``, may also name the columns within
        expressions, and their errors are then propagated to first order.
    correlations : mapping, optional
        The correlations of those errors, as in ``{("pmra", "pmdec"): "pmra_pmdec_corr"}``. Each is
        a column's name, a value for each row, or one number.
    carry : sequence of str or mapping, optional
        Columns or expressions that no fit sees, for `Result.members` and `Result.explain`. A
        mapping gives each name a value for each row.
    plot : sequence of (str, str), optional
        The x and y of panels for the report. Those that are not fitted are carried.
    ids : str or array, optional
        Identifiers, for `Result.members`.
    units : str or array, optional
        Rows with the same value here, such as visits to one star, are not independent. One of them
        is fitted, and the others take its label.
    truth : str or array, optional
        Known classes, for `Result.truth`. They never reach a fit.
    background : str or number, optional
        The known class of the field, for which a row in no group or no clump counts as right.
    missing : float, sequence of float or mapping, optional
        Values that mean "not measured", for all columns or by column.
    keep_placeholders : bool, default False
        Fit a far pile of rows on one value, such as -9999, which is otherwise refused.
    periodic : mapping, optional
        Columns that are angles, with their periods, as in ``{"ra": 360}``.
    holdout : float, optional
        The share of rows to set aside at random, and test in `Result.holdout`.
    holdout_by : str or array, optional
        Set aside the rows that are highest in this instead; by default a share of 0.2.
    checkpoint : str or path, optional
        A folder to save finished work to. The same call then resumes.
    client : dask.distributed.Client, optional
        Its workers make the fits.

    Returns
    -------
    Result
        The groups, the evidence for each, a verdict on them, and the clumps. `summary` puts it in
        words.

    Raises
    ------
    ValueError, TypeError
        If the table or an option cannot be used. The message names the cause.
    MemoryError
        Before any fit, if the run would not fit in memory.

    Examples
    --------
    Three blobs, from fewer fits than usual:

    >>> import starfold_gpu as starfold
    >>> from sklearn.datasets import make_blobs
    >>> table, blob = make_blobs(150, n_features=4, centers=3, random_state=1)
    >>> config = starfold.Config(n_trials=5, n_explore=4, n_worlds=4)
    >>> found = starfold.recover(table, config=config, truth=blob)
    >>> found.n_groups, found.truth.recovery
    (3, 1.0)
    """
    began = time.perf_counter()
    config, random_state = checked_config(config), checked_seed(random_state)
    if params is not None:
        checked_type("params", params, Params)
        config = config.for_given_setting()
    inputs = read_inputs(
        X,
        columns=columns,
        errors=errors,
        x_err=X_err,
        sampler=measurement_sampler,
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
        holdout=holdout,
        holdout_by=holdout_by,
        seed=random_state,
    )
    table, classes = inputs.table, inputs.classes
    config = with_scaling(config, scaling, weights, table)
    if config.check_backends:
        require_gpu(engine)
    execution = ExecutionOptions(engine, n_jobs, checkpoint, client)
    measurement = describe_measurement(table.errors, measurement_sampler)
    own_sampler = measurement_sampler and with_input_rows(measurement_sampler, table.rows)
    sampler = own_sampler if table.errors is None else gaussian_errors(table.errors)
    # A sampler is known by the values that it draws, which each refit's job holds.
    identity = {"call": "recover", "table of errors": measurement.get("x_err_fingerprint")}

    with execution.open_engine() as device:
        fitting_engine = device if client is None else None
        budget.check_run_memory(fitting_engine, table.matrix.shape, config, params)
        worker, found_units = worker_for_units(device, table, config, random_state)
        config.check_for(len(found_units.rows))
        estimate = budget.estimate_run(worker.tables.matrix.shape, config, params)
        with execution.open_run(worker, config, random_state, estimate.most_fits, identity) as run:
            run.progress.say(budget.announce(estimate, device, remote=client is not None))
            clumps, clump_truth = None, None
            if config.second_look:
                clumps, clump_truth = clump_stage(run, inputs, found_units)
            scaled = with_chosen_scaling(run) if config.second_look else run
            search, answer = _find_groups(scaled, params)
            search = replace(search, origin=Origin.of(run))
            result = _assess(scaled, search, answer, inputs, found_units, sampler, engine)
            result = replace(result, clump_search=clumps, clump_truth=clump_truth)
            result = _test_holdout(scaled, result, table)
        if classes is not None:
            units = found_units.representatives
            compared = compare_with_classes(device, result.labels, classes, units)
            result = replace(result, truth=compared)

    result.provenance.update(
        describe_cost(run, began), measurement=measurement, config=config.to_dict()
    )
    return concluded(result)


def _find_groups(run: Run, given: Params | None) -> tuple[SearchResult, Answer | None]:
    """With no `Answer`, the groups are those of one fit of the search's winner."""
    config, searched = run.config, run.for_search()
    most = budget.most_fits_by_stage(config, bool(given))
    with run.stage("search", "Searching", most["search"]):
        if given:
            return try_setting(searched, given, run.rows), None
        if not config.second_look:
            return run_search(searched), None
        search = explore_layouts(searched)
    with run.stage("groups", "Finding groups", most["groups"]):
        answer = find_answer(run, search)
    return answer.search, answer


def _assess(
    run: Run,
    search: SearchResult,
    answer: Answer | None,
    inputs: Inputs,
    units: Units,
    sampler: Sampler | None,
    engine: str,
) -> Result:
    """Each measure of how far to trust the answer."""
    config, searched, fitted_rows = run.config, run.for_search(), units.rows
    refit_rows = subset_size(run.rows, config.world_fraction, "world_fraction")
    params, rows = (search.given, run.rows) if search.given else (search.selected, search.plan.m)
    on_device, hierarchy = run.executor.worker.tables.root, answer.hierarchy if answer else None
    checking = run.with_epochs(budget.CHECKING_EPOCHS) if answer else run
    most, confirmation = budget.most_fits_by_stage(config, bool(search.given)), None

    with run.stage("confirmation", "Confirming", most["confirmation"]):
        family = deciding_family(config.copy_family, answer is not None)
        if config.n_confirm:
            confirmation, search = confirm(checking.for_search(), search, family)

    with run.stage("reference", "Fitting every row", 3):
        deployed = params.moved(rows, run.rows)
        fit, default, *flat = final_fits(run, deployed)
        labels, strengths = fit.labels, fit.strengths
        if answer:
            labels = answer.hierarchy.labels(answer.parts, answer.hierarchy.n_groups)
            strengths = neighbour_shares(run.engine, on_device, config.column_scaling, labels)

    with run.stage("worlds", "Refitting", config.n_worlds):
        began, moved = time.perf_counter(), params.moved(rows, refit_rows)
        on_units = sampler and (lambda values, rows, rng: sampler(values, fitted_rows[rows], rng))
        refits = run_refits(checking, moved, refit_rows, on_units, labels if answer else None)
        kind = {"measured": sampler is not None, "by_group": answer is not None}
        worlds = weigh_refits(run.engine, labels, refits, began=began, **kind)

    with run.stage("consensus", "Checking the refits"):
        seed = run.seed(Stream.CHECKS)
        consensus = check_consensus(run.engine, config, labels, worlds.world_labels, deployed, seed)

    with run.stage("null", "Calibrating" * bool(config.null_families), most["null"]):
        null = calibrate(searched, search, hierarchy)

    with run.stage("backends", "Comparing engines" * config.check_backends):
        backends = compare_with_gpu(run, deployed, engine) if config.check_backends else None

    table, recall = inputs.table, fit.neighbour_recall
    neighbours = {"search": "exact" if recall == 1 else "approximate", "recall": recall}
    far_rows = count_far_rows(run.engine, on_device, config.scaling)
    owners = units.owners
    return Result(
        labels=labels[owners],
        strengths=strengths[owners],
        default_labels=default.labels[owners],
        **inputs.source(units),
        params=params,
        deployed_params=deployed,
        default_params=default_params(),
        search=search,
        worlds=worlds.spread(owners),
        consensus=replace(consensus, rows=fitted_rows[consensus.rows]),
        null=null,
        backends=backends,
        provenance=describe_run(run, table, engine)
        | {"neighbours": neighbours, "config": config.to_dict()},
        confirmation=confirmation,
        embedding=fit.embedding[owners],
        map=(flat[0] if flat else fit).embedding[owners],
        parts=answer.parts[owners] if answer else None,
        hierarchy=calibrated(hierarchy, null),
        chosen_scaling=config.scaling,
        far_rows={
            table.names[i] if table.names else name_by_place(i): n for i, n in far_rows.items()
        },
    )


def _test_holdout(run: Run, result: Result, table: KeptTable) -> Result:
    """Whether the rows suffice depends on the winner, and the run is worth keeping if not."""
    if table.held_out is None:
        return result
    with run.stage("holdout", "Testing the hold-out"):
        try:
            return replace(result, holdout=evaluate_part(run, result, table.matrix, table.held_out))
        except TooFewTestRowsError as error:
            return replace(result, holdout_error=str(error))
