"""The whole method."""

import dataclasses
import time
from typing import Any

from starfold_gpu.api.arguments import checked_config, checked_seed
from starfold_gpu.engines.choice import open_engine
from starfold_gpu.fitting.params import default_params
from starfold_gpu.method.calibration import not_run
from starfold_gpu.method.config import Config
from starfold_gpu.method.consensus import check_consensus
from starfold_gpu.method.context import Context
from starfold_gpu.method.evidence import weigh_refits
from starfold_gpu.method.final_fits import fit_whole_table
from starfold_gpu.method.plans import subset_size
from starfold_gpu.method.refits import Sampler, gaussian_errors, run_refits
from starfold_gpu.method.search import most_search_fits, run_search
from starfold_gpu.method.seeds import Stream
from starfold_gpu.results.provenance import Stages, describe_measurement, describe_run
from starfold_gpu.results.result import Result, derive_flags
from starfold_gpu.tables.kept import keep_errors, keep_rows


def recover(
    X: Any,
    *,
    X_err: Any = None,
    measurement_sampler: Sampler | None = None,
    config: Config | None = None,
    random_state: int = 0,
    engine: str = "auto",
    n_jobs: int | None = None,
) -> Result:
    """Find the groups in a table, and measure how well each survives refitting.

    Args:
        X: Rows by columns of real numbers. Rows with a missing or non-finite value are dropped.
        X_err: One standard deviation for each value of `X`; refits add that much Gaussian noise.
        measurement_sampler: In place of `X_err`, `sampler(rows, indices, rng)` gives new values
            for `rows`, whose positions among the kept rows are `indices`.
        config: The options; `Config()` by default.
        random_state: With the table and `config`, it fixes every bit of the answer.
        engine: "auto", "cpu" or "cupy".
        n_jobs: Host threads; by default one for each core that the process may use.
    """
    config, random_state = checked_config(config), checked_seed(random_state)
    if X_err is not None and measurement_sampler is not None:
        raise ValueError("give X_err or measurement_sampler, not both")
    if measurement_sampler is not None and not callable(measurement_sampler):
        raise TypeError("measurement_sampler must be a function of (rows, indices, rng)")
    table = keep_rows(X, config.scaling)
    errors = None if X_err is None else keep_errors(X_err, table)
    sampler = measurement_sampler if errors is None else gaussian_errors(errors)
    rows = len(table.matrix)
    refit_rows = subset_size(rows, config.world_fraction, "world_fraction")

    with open_engine(engine, n_jobs) as device:
        context = Context(device, table.matrix, config, random_state)
        stages = Stages(context)

        with stages.running("search", "Searching", most_search_fits(config)):
            search = run_search(context)

        with stages.running("reference", "Fitting every row", 2):
            deployed = search.selected.moved(search.plan.m, rows)
            seeds = context.seed(Stream.FINAL_FIT), context.seed(Stream.FINAL_FIT, 1)
            answer, default = fit_whole_table(context, (deployed, default_params()), seeds)

        with stages.running("worlds", "Refitting", config.n_worlds):
            began = time.perf_counter()
            moved = search.selected.moved(search.plan.m, refit_rows)
            refits = run_refits(context, moved, refit_rows, sampler)
            measured = sampler is not None
            worlds = weigh_refits(device, answer.labels, refits, measured=measured, began=began)

        with stages.running("consensus", "Checking the consensus", 0):
            consensus = check_consensus(
                context, answer.labels, worlds.world_labels, deployed, context.seed(Stream.CHECKS)
            )

        with stages.running("null", "Calibrating", 0):
            null = not_run(search, config)

    stages.fits = {
        "search": search.n_fits,
        "reference": 2,
        "worlds": worlds.n_fits,
        "null": null.n_fits,
    }
    measurement = describe_measurement(errors, measurement_sampler)
    result = Result(
        labels=answer.labels,
        strengths=answer.strengths,
        default_labels=default.labels,
        kept_rows=table.rows,
        params=search.selected,
        deployed_params=deployed,
        default_params=default_params(),
        search=search,
        worlds=worlds,
        consensus=consensus,
        null=null,
        backends=None,
        flags=(),
        provenance=describe_run(
            context, stages, engine=engine, input_rows=table.input_rows, measurement=measurement
        ),
        embedding=answer.embedding,
    )
    return dataclasses.replace(result, flags=derive_flags(result))
