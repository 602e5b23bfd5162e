"""What a run will take, worked out before it starts."""

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from starfold_gpu.engines.engine import Engine, Shape
from starfold_gpu.engines.host import free_host_bytes
from starfold_gpu.fitting.fits import fit_bytes
from starfold_gpu.fitting.params import MAX_MIN_SAMPLES, Params
from starfold_gpu.fitting.prepared import GraphSpec
from starfold_gpu.fitting.umap.layout import count_epochs
from starfold_gpu.method.config import Config

# Of one core, for a fit of a middling setting: per row and epoch, and per row for the rest.
EPOCH_SECONDS, ROW_SECONDS = 9e-8, 1.5e-5
# Of the consensus of a copy, in the test of the groups. Fewer layouts agree more by chance, so the
# test errs on the safe side.
COPY_SETTINGS, COPY_EPOCHS = 3, 100
# Of the fits that only check a consensus. It is UMAP's own for a large table, and on a small one
# further epochs change neither a group's recurrence nor the gap.
CHECKING_EPOCHS = 200
FINALISTS = 4  # layouts that try to reproduce the groups on every subset, after all did on one
CLUMP_SECONDS = 1.3e-4  # for each value, of the search for clumps with all its copies
CLUMP_COLUMNS = 12  # the most that it takes: in more, a k-d tree prunes nothing


@dataclass(frozen=True)
class Estimate:
    """Roughly what a run will take. With the "cpu" engine the two memories add up.

    Attributes
    ----------
    most_fits : int
        The fits, if nothing stops early.
    engine_bytes : int
        The memory that the fits need, on the GPU if there is one.
    host_bytes : int
        The memory for the table and the results.
    cpu_seconds : float
        The time on one core of the "cpu" engine, with any search for clumps.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> needs = starfold.estimate(100_000, 5)
    >>> needs.engine_bytes + needs.host_bytes < 4 * 2**30
    True
    """

    most_fits: int
    engine_bytes: int
    host_bytes: int
    cpu_seconds: float


def most_search_fits(config: Config, exploration_only: bool = False) -> int:
    copies = config.n_null_rescore if config.copy_family else 0
    trials = config.n_explore + 1 if exploration_only else config.n_trials
    fresh = 0 if exploration_only else (config.n_rescore + 1) * (1 + copies)
    return config.n_resamples * (trials * (1 + bool(copies)) + fresh)


def default_plans(config: Config, given: bool) -> int:
    """Those on which the defaults are confirmed. Beside a consensus, nothing rests on them."""
    return min(config.n_confirm, 2) if config.second_look and not given else config.n_confirm


def most_calibration_fits(config: Config, given: bool = False) -> int:
    copies = config.n_null_max * len(config.null_families)
    if given:
        each = config.n_resamples * (1 + bool(config.copy_family))
    elif config.second_look:
        return copies * config.n_explore * config.n_resamples
    else:
        each = most_search_fits(config, exploration_only=config.null_procedure == "exploration")
    return each * (copies + bool(copies))


def most_fits_by_stage(config: Config, given: bool) -> dict[str, int]:
    """Of the stages that fit the search's subsets. `given` says that the user gave the setting."""
    subsets, tables = config.n_resamples, 1 + bool(config.copy_family)
    search, groups = 2 * subsets * tables if given else most_search_fits(config), 0
    if config.second_look and not given:
        search = (config.n_explore + 1) * subsets
        groups = config.n_null_max * min(COPY_SETTINGS, config.n_explore) * subsets * (tables - 1)
        groups += config.n_explore + min(FINALISTS, config.n_explore) * (subsets - 1)
    return {
        "search": search,
        "groups": groups,
        "confirmation": (config.n_confirm + default_plans(config, given)) * subsets * tables,
        "null": most_calibration_fits(config, given),
    }


def fit_memory(spec: GraphSpec, rows: int, columns: int, kept: int = 1) -> int:
    """For a fit, while `kept` subsets of that size stay prepared."""
    working = max(spec.working_bytes(rows, columns), fit_bytes(rows, spec.n_components))
    return kept * spec.kept_bytes(rows) + working + 8 * rows * columns


def consensus_bytes(rows: int, layouts: int) -> int:
    return rows * (20 * layouts + 500)


def clump_memory(rows: int, columns: int) -> int:
    return rows * (600 + 130 * columns) if columns <= CLUMP_COLUMNS else 0


def estimate_run(shape: Shape, config: Config, given: Params | None = None) -> Estimate:
    rows, columns = shape
    space, consensus = config.space, config.second_look and not given
    spec = GraphSpec(config.scaling, space.n_neighbors[1], space.n_components[1])
    if given:
        spec = GraphSpec(config.scaling, given.n_neighbors, given.n_components)
    searched = round(min(config.search_rows or rows, rows) * config.resample_fraction)
    stages, refitted = most_fits_by_stage(config, bool(given)), round(rows * config.world_fraction)
    checking = CHECKING_EPOCHS if consensus else math.inf
    fits = (  # how many, of how many rows, and their most epochs
        (stages["search"] + stages["null"], searched, math.inf),
        (stages["groups"], searched, COPY_EPOCHS),
        (stages["confirmation"], searched, checking),
        (config.n_worlds, refitted, checking),
        (3, rows, math.inf),
    )
    searching = fit_memory(spec, searched, columns, 3 * config.n_resamples)
    agreeing = consensus * consensus_bytes(searched, config.n_explore * config.n_resamples)
    clumps = config.second_look and columns <= CLUMP_COLUMNS
    fitting = sum(
        count * size * (min(count_epochs(size), epochs) * EPOCH_SECONDS + ROW_SECONDS)
        for count, size, epochs in fits
    )
    return Estimate(
        most_fits=sum(count for count, *_ in fits),
        engine_bytes=max(
            searching, fit_memory(spec, rows, columns), clumps * clump_memory(rows, columns)
        ),
        host_bytes=rows * (32 * columns + 16 * config.n_worlds + 100) + agreeing,
        cpu_seconds=fitting + clumps * CLUMP_SECONDS * rows * columns,
    )


def _refuse_beyond(
    needed: Callable[[int], int], rows: int, free: int, memory: str, remedy: str
) -> None:
    if needed(rows) > free:
        fitting = bisect.bisect(range(1, rows), free, key=needed)
        raise MemoryError(
            f"{rows:,} rows need about {needed(rows) / 2**20:,.0f} MiB of {memory}, and "
            f"{free / 2**20:,.0f} MiB are free: about {fitting:,} rows would fit.{remedy}"
        )


def _library_bytes(engine: Engine, rows: int, config: Config) -> int:
    """For the search's fit with the highest `min_samples`."""
    searched = min(config.search_rows or rows, rows)
    fitted = round(searched * config.resample_fraction)
    axes = config.space.axes(searched, fitted)
    samples = round(axes["min_cluster_size"].high * axes["min_samples_fraction"].high)
    return engine.library_bytes(fitted, min(samples, MAX_MIN_SAMPLES))


def check_run_memory(
    engine: Engine | None, shape: Shape, config: Config, given: Params | None = None
) -> None:
    """With no `engine`, the fits are made elsewhere."""
    rows, columns = shape

    def needed(on_engine: bool, on_host: bool, size: int) -> int:
        estimate = estimate_run((size, columns), config, given)
        return on_engine * estimate.engine_bytes + on_host * estimate.host_bytes

    remedy = " Fewer n_worlds make room for more."
    _refuse_beyond(partial(needed, False, True), rows, free_host_bytes(), "memory", remedy)
    if engine is not None:
        remedy = " Config.search_rows, or a lower bound on Space.n_neighbors, makes room for more."
        own = partial(needed, True, engine.shares_host_memory)
        free, library = engine.free_bytes(), partial(_library_bytes, engine, config=config)
        _refuse_beyond(own, rows, free, engine.memory_name, remedy)
        remedy = ' The "cupy" engine needs less.'
        _refuse_beyond(lambda n: own(n) + library(n), rows, free, engine.memory_name, remedy)


def check_fit_memory(engine: Engine, shape: Shape, spec: GraphSpec) -> None:
    needed = partial(fit_memory, spec, columns=shape[1])
    _refuse_beyond(needed, shape[0], engine.free_bytes(), engine.memory_name, "")


def check_clump_memory(engine: Engine, shape: Shape) -> None:
    needed = partial(clump_memory, columns=shape[1])
    _refuse_beyond(needed, shape[0], engine.free_bytes(), engine.memory_name, "")


def announce(estimate: Estimate, engine: Engine, remote: bool) -> str:
    """Only the CPU's speed is known beforehand; elsewhere the bar's own pace tells."""
    memory = (estimate.engine_bytes + estimate.host_bytes) / 2**30
    plan = f"about {estimate.most_fits:,} fits in {memory:.1f} GiB"
    if remote or not engine.shares_host_memory:
        return f"On {'the workers' if remote else f'the {engine.name} engine'}: {plan}."
    minutes = estimate.cpu_seconds / engine.n_jobs / 60
    return f"On the cpu engine: {plan}, roughly {max(minutes, 0.1):.1f} min."
