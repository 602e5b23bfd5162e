"""Instructions, active lanes and cache lines by stage, for a run on 1,000,000 x 8. No GPU runs.

A real run on a small table says which calls a run makes. The same calls are then simulated on two
larger tables, over a grid of settings, and each count is carried on as a power of the rows.
"""

import functools
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.interpolate import RegularGridInterpolator

import starfold_gpu as starfold
from bench.record import run_parts
from bench.synthetic import survey
from bench.warp_costs import MeteredDevice, Work, no_work
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.fitting.fits import FitTask, run_fits
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.scaling import subsets_of
from starfold_gpu.fitting.umap.layout import count_epochs, lay_out
from starfold_gpu.method.clumps.background import COPIES, Background, index_tables, scale_table
from starfold_gpu.method.clumps.growth import grow
from tests.emulator import emulated_gpu
from tests.simulator.machine import WARP

ROWS, COLUMNS = 1_000_000, 8
RECORDED_ROWS, SIMULATED_ROWS = 2_000, (50_000, 200_000)
NEIGHBOURS, AXES, MIN_SAMPLES = (15, 100), (2, 6, 10), (10, 60, 250, 1023)
CLUMP_TREES = "the clumps' trees and neighbours"
WALKS = (
    "collect_nearest",
    "select_core_distances",
    "select_high_ranks",
    "nearest_other_component",
    "collect_in_ellipsoids",
)

SHARED_BY_A_BATCH = np.isin(Work._fields, ("longest_clocks", "launches"))


def _each(array, *setting: int) -> list[tuple[int, tuple[int, ...]]]:
    return [(array.shape[1], setting)] * array.shape[0]


# A stage's function, and from its arguments the rows and the setting of each table of the batch.
STAGES: dict[str, tuple[Callable, Callable]] = {
    "neighbours": (find_nearest, lambda _, trees, points, keys, **__: _each(points, keys.shape[2])),
    "preparing": (prepare, lambda _, subsets, spec, *__: _each(subsets.rows, spec.n_neighbors)),
    "layouts": (
        lay_out,
        lambda _, graphs, starts, *rest, **__: [
            (starts.shape[1], (own.n_neighbors, own.n_components)) for own in rest[2]
        ],
    ),
    "spanning trees": (
        spanning_trees,
        lambda _, layouts, samples: [
            (layouts.shape[1], (layouts.shape[2], own)) for own in samples
        ],
    ),
    CLUMP_TREES: (index_tables, lambda _, points, **__: _each(points, 1)),
    "clumps": (grow, lambda _, indexed, *__: _each(indexed.points, 1)),
}


class Call(NamedTuple):
    stage: str
    tables: list[tuple[int, tuple[int, ...]]]
    work: dict[str, np.ndarray]  # by kernel, without that of the stages that it calls
    epochs: float  # as a share of those of a whole layout of `ROWS`


def _is_in(module, function: Callable) -> bool:
    return vars(module).get(function.__name__) is function


@contextmanager
def _watched(metered: bool) -> Iterator[tuple[MeteredDevice, list[Call]]]:
    """Lists every call of a stage's function, under whichever name it was imported."""

    def watching(stage: str, function: Callable, describe: Callable) -> Callable:
        def call(*arguments, **options):
            epochs = min(arguments[-1].epochs / count_epochs(ROWS), 1) if function is lay_out else 1
            calls.append(Call(stage, describe(*arguments, **options), no_work(), epochs))
            outer, device.work = device.work, calls[-1].work if metered else None
            outcome = function(*arguments, **options)
            outcome = iter(list(outcome)) if isinstance(outcome, Iterator) else outcome
            device.work = outer
            return outcome

        return call

    calls = []
    with emulated_gpu(kind=MeteredDevice) as device, ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            for stage, (function, describe) in STAGES.items():
                if stage == "neighbours" and name == Background.__module__:
                    continue  # copies have no groups, and so are slower to search than the table
                if name.startswith("starfold_gpu.") and _is_in(module, function):
                    watcher = watching(stage, function, describe)
                    stack.enter_context(mock.patch.object(module, function.__name__, watcher))
        yield device, calls


def record_run(config: starfold.Config) -> tuple[list[Call], dict[str, np.ndarray]]:
    """A small run's calls, with the search space and batches of `ROWS`, and its other work."""
    from starfold_gpu.engines.cuda import CupyEngine

    def as_if_large(owner: type, name: str):
        method = getattr(owner, name)
        return mock.patch.object(
            owner, name, lambda own, size, *rest: method(own, size * ROWS // RECORDED_ROWS, *rest)
        )

    recover = starfold.recover  # loads the modules that are to be watched
    with (
        _watched(False) as (device, calls),
        as_if_large(starfold.Space, "axes"),
        as_if_large(CupyEngine, "capacity"),
        as_if_large(CupyEngine, "stride"),
    ):
        device.work = no_work()
        recover(survey(RECORDED_ROWS, COLUMNS).x, config=config, engine="cupy", n_jobs=1)
    return calls, device.work


def _own(function: Callable) -> Callable:
    """The function as its module has it now, which is watched."""
    return getattr(sys.modules[function.__module__], function.__name__)


@functools.cache
def simulate_stages(rows: int) -> list[Call]:
    """Every stage on one table, over the grid of settings."""
    x = survey(rows, COLUMNS).x
    # A power of the rows could not span the step to approximate neighbours, so all are exact.
    exact = mock.patch("starfold_gpu.fitting.neighbours.search.LARGE", ())
    with exact, _watched(True) as (_, calls), open_engine("cupy", 1) as engine:
        whole = subsets_of(engine, engine.upload(x[None], "f8"), [np.arange(rows)])
        for k in NEIGHBOURS:
            prepared = _own(prepare)(engine, whole, GraphSpec("standard", k, max(AXES)))
            samples = MIN_SAMPLES if k == NEIGHBOURS[0] else MIN_SAMPLES[:1]
            for axes, own in itertools.product(AXES, samples):
                run_fits(engine, prepared, [FitTask(0, starfold.Params(k, 0.1, axes, own, own), 0)])
        background = Background(engine, scale_table(engine, x, 0).points, list(range(COPIES)))
        copy = _own(index_tables)(engine, background.draw([COPIES]), reorder=True)
        _own(grow)(engine, copy, background)
    return calls


def _interpolator(by_setting: dict[tuple[int, ...], list[np.ndarray]]) -> Callable:
    """Between the settings of a grid, each count is a power of each setting."""
    grid = [sorted(set(values)) for values in zip(*by_setting, strict=True)]
    means = np.array([np.mean(by_setting[own], axis=0) for own in itertools.product(*grid)])
    logs = np.log(means + 1e-12).reshape(*map(len, grid), *means.shape[1:])
    between = RegularGridInterpolator([np.log(values) for values in grid], logs)
    lowest, highest = zip(*((values[0], values[-1]) for values in grid), strict=True)
    return lambda settings: np.exp(between(np.log(np.clip(settings, lowest, highest))))


def scale_run(recorded: list[Call], stage: str, rows: int) -> dict[str, np.ndarray]:
    """The work of a run's calls of one stage, had its table that many rows."""
    simulated = [call for call in simulate_stages(rows) if call.stage == stage]
    kernels = sorted({name for call in simulated for name in call.work})
    by_setting = defaultdict(list)
    for _, ((size, setting),), work, _ in simulated:
        if size == rows:
            by_setting[setting].append([work[name] for name in kernels])
    price, totals = _interpolator(by_setting), np.zeros((len(kernels), len(Work._fields)))
    for call in (call for call in recorded if call.stage == stage):
        sizes, settings = zip(*call.tables, strict=True)
        each = price(settings) * np.where(np.equal(kernels, "run_epoch"), call.epochs, 1)[:, None]
        summed = np.tensordot(np.array(sizes) / RECORDED_ROWS, each, 1)
        totals += np.where(SHARED_BY_A_BATCH, each.max(axis=0), summed)
    return dict(zip(kernels, totals, strict=True))


def _carry_on(small: dict[str, np.ndarray], large: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    power = math.log(ROWS / SIMULATED_ROWS[1], SIMULATED_ROWS[1] / SIMULATED_ROWS[0])
    return {name: work * (work / small[name]) ** power for name, work in large.items()}


def _summary(works: list[np.ndarray]) -> dict[str, float]:
    total = Work(*np.sum(works, axis=0))
    lanes = WARP * max(total.instructions, 1)
    return {
        "10^9 instructions": round(total.instructions / 1e9, 1),
        "active lanes": round(total.active_lanes / lanes, 2),
        "distinct lanes": round(total.distinct_lanes / lanes, 2),
        "10^9 lines": round(total.lines / 1e9, 1),
        "seconds": round(sum(Work(*work).seconds() for work in works), 2),
    }


def estimate(config: starfold.Config) -> dict:
    recorded, rest = record_run(config)
    stages = {
        stage: _carry_on(*(scale_run(recorded, stage, rows) for rows in SIMULATED_ROWS))
        for stage in STAGES
        if any(call.stage == stage for call in recorded)
    }
    # These are cheap, and their small launches say nothing of a large one's slowest warp.
    factors = np.where(SHARED_BY_A_BATCH, 1, ROWS / RECORDED_ROWS)
    stages["copies, scores and consensus"] = {name: work * factors for name, work in rest.items()}
    kernels = defaultdict(list)
    for name, work in itertools.chain(*(own.items() for own in stages.values())):
        kernels[name].append(work)
    by_kernel = {name: _summary(works) for name, works in kernels.items()}
    dearest = sorted(by_kernel, key=lambda name: -by_kernel[name]["seconds"])[:10]
    return {
        "tables": {
            stage: sum(len(call.tables) for call in recorded if call.stage == stage)
            for stage in STAGES
        },
        "by stage": {stage: _summary([*own.values()]) for stage, own in stages.items() if own},
        "dearest kernels": {name: by_kernel[name] for name in dearest},
        "tree walks": _summary([work for name in WALKS for work in kernels[name]]),
        "whole run": _summary([*itertools.chain(*kernels.values())]),
    }


def default():
    return estimate(starfold.Config())


def published():
    return estimate(starfold.Config(second_look=False))


if __name__ == "__main__":
    run_parts("warps", __doc__, default, published)
