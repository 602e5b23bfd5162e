"""The calibration test of a search that has been run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from starfold_gpu.api.arguments import checked_seed, checked_type
from starfold_gpu.api.new_rows import table_of
from starfold_gpu.api.runs import ExecutionOptions, Place, worker_for_units
from starfold_gpu.errors import InputError
from starfold_gpu.method.config import Config
from starfold_gpu.method.execution.budget import most_calibration_fits
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.fingerprint import fingerprint
from starfold_gpu.method.nulls.copies import deciding_family
from starfold_gpu.method.search.search import Origin, SearchResult
from starfold_gpu.method.validation.calibration import NullEvidence, calibrate, calibrated
from starfold_gpu.results.findings import concluded
from starfold_gpu.results.result import Result
from starfold_gpu.tables.kept import TableOptions, keep_rows

_MEANINGLESS = "than the search's, which would make the p-value meaningless"


def _origin(found: Result | SearchResult) -> Origin:
    if isinstance(found, Result):
        provenance = found.provenance
        # The CPU Starfold's runs have neither of these.
        options = {"second_look": False, "merge_repeats": False} | provenance["config"]
        return found.search.origin or Origin(
            provenance["input_fingerprint"], provenance["random_state"], options
        )
    if (origin := checked_type("search_result", found, SearchResult).origin) is None:
        raise InputError("this search does not say what it was run on: pass its whole Result")
    return origin


def search_config(found: Result | SearchResult) -> Config:
    return Config.from_dict(_origin(found).config)


def with_calibration(result: Result, null: NullEvidence, config: Config) -> Result:
    """The result as it would be had it run this test itself."""
    own = result.provenance
    fits, seconds = own["stage_fits"] | {"null": null.n_fits}, own["stage_seconds"]
    total = seconds["total"] - seconds["null"] + null.seconds
    provenance = own | {
        "config": replace(config, null_families=null.families).to_dict(),
        "stage_fits": fits,
        "total_fits": sum(fits.values()),
        "stage_seconds": seconds | {"null": null.seconds, "total": total},
    }
    hierarchy = calibrated(result.hierarchy, null)
    return concluded(replace(result, null=null, hierarchy=hierarchy, provenance=provenance))


def _checked_config(
    origin: Origin, config: Config | None, families: Sequence[str] | None, usual: str, given: bool
) -> Config:
    own = Config.from_dict(origin.config)
    config = own if config is None else checked_type("config", config, Config)
    if given:
        config = config.for_given_setting()
    if differences := own.search_differences(config):
        raise InputError(f"this is another configuration ({', '.join(differences)}) {_MEANINGLESS}")
    chosen: Any = (config.null_families or (usual,)) if families is None else families
    return replace(config, null_families=chosen)


def null_test(
    X: Any,
    search_result: Result | SearchResult,
    *,
    config: Config | None = None,
    families: Sequence[str] | None = None,
    random_state: int | None = None,
    engine: str = "auto",
    n_jobs: int | None = None,
    checkpoint: Place | None = None,
    client: Any = None,
    **table_options: Unpack[TableOptions],
) -> NullEvidence:
    """Put structureless copies of the table through the same procedure, for a p-value.

    For a `Result` whose groups are a consensus, each copy gets a whole consensus, and the statistic
    is the evidence of its best group. For a setting that you gave, it is that setting's gap.
    Otherwise each copy gets the published search, and the statistic is that of
    `Config.null_procedure`.

    Parameters
    ----------
    X : array, table or None
        The table that was searched. It may be None for a `Result` that stores its table.
    search_result : Result or SearchResult
        What `recover` or `search` returned.
    config : Config, optional
        By default the search's. It may differ only in what follows a search, such as `n_null_max`.
    families : sequence of str, optional
        The kinds of copy, as in `generate_null`. By default the configuration's `null_families`, or
        else the run's own for a consensus or a given setting, and "gaussian_copula" for a search.
    random_state : int, optional
        If given, it must be the search's.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    checkpoint : str or path, optional
        A folder to save finished work to. The same call then resumes.
    client : dask.distributed.Client, optional
        Its workers make the fits.
    **table_options
        `columns`, `errors`, `units`, `missing`, `periodic` and `keep_placeholders`, as in
        `recover`.

    Returns
    -------
    NullEvidence
        The p-value, and the statistic on the table and on each copy.

    Raises
    ------
    ValueError
        If the table, the seed or the search's options are not the search's own.

    Examples
    --------
    With the ``result`` of a run:

    >>> import starfold_gpu as starfold
    >>> test = starfold.null_test(None, result)
    >>> test.families, test.structure_supported
    (('unimodal_copula',), True)
    """
    origin, execution = _origin(search_result), ExecutionOptions(engine, n_jobs, checkpoint, client)
    result = search_result if isinstance(search_result, Result) else None
    search, hierarchy = (result.search, result.hierarchy) if result else (search_result, None)
    assert isinstance(search, SearchResult)
    if search.first_look:
        raise InputError("this run searched twice, which no test can now repeat: run it again")
    own = (search.family if search.given else None) or "gaussian_copula"
    usual = deciding_family(own, hierarchy is not None)
    config = _checked_config(origin, config, families, usual, bool(search.given))
    seed = origin.random_state
    if random_state is not None and checked_seed(random_state) != seed:
        raise InputError(f"random_state={random_state} is another seed {_MEANINGLESS}")
    with execution.open_engine() as device:
        if result:
            table = table_of(result, X, table_options.get("columns"))
            worker = Worker(device, table[result.units.rows])
        else:
            worker, _ = worker_for_units(device, keep_rows(X, **table_options), config, seed)
        if fingerprint(worker.tables.matrix) != origin.fingerprint:
            raise InputError(f"this is another table, or has other units, {_MEANINGLESS}")
        most = most_calibration_fits(
            replace(config, second_look=bool(hierarchy)), bool(search.given)
        )
        config = replace(config, scaling=result.scaling) if result else config
        with execution.open_run(worker, config, seed, most) as run:
            run.progress.title("Calibrating")
            return calibrate(run.for_search(), search, hierarchy)
