"""Where a run's time goes on one core, and how near each hot kernel is to the machine's limits."""

import time
from collections import Counter
from contextlib import contextmanager
from typing import Annotated
from unittest import mock

import numpy as np

import starfold_gpu as starfold
from bench.measure import measure, warm_up
from bench.record import run_parts
from bench.synthetic import survey
from bench.tables import load_table
from starfold_gpu.engines import cpu
from starfold_gpu.engines.language import F32, Kernel, f32, fma, load, local, store
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.umap.layout import count_epochs
from starfold_gpu.fitting.umap.sampling import NEGATIVES, UPDATES

ROUNDS, CHAINS, PRODUCTS = 10**6, 7, 4
FORCE = 15  # operations, from a squared distance to a strength
EDGE = 41  # operations, from a key to a fuzzy weight
LINE = cpu.CACHE_LINE


@contextmanager
def _timed_kernels():
    """Yields the CPU seconds of each kernel's calls, by its name."""
    seconds, compile_kernel = {}, cpu.compile_kernel

    def compile_timed(kernel, dims):
        compiled = compile_kernel(kernel, dims)

        def call(*arguments):
            began = time.thread_time()
            compiled(*arguments)
            seconds.setdefault(kernel.name, []).append(time.thread_time() - began)

        return call

    with mock.patch.object(cpu, "compile_kernel", compile_timed):
        yield seconds


def shares():
    warm_up()
    found = {}
    for name in ("digits", "dry_bean"):
        with _timed_kernels() as calls:
            run = measure(starfold.recover, load_table(name).x, engine="cpu", n_jobs=1)
        own = Counter({kernel: sum(seconds) / run.cpu_seconds for kernel, seconds in calls.items()})
        ranked = [*own.most_common(6), ("outside kernels", 1 - own.total())]
        found[name] = {kernel: f"{share:.0%}" for kernel, share in ranked}
    return found


def _spin(_: int, first: int, values: Annotated[F32, "item"]) -> None:
    """Independent multiply-adds and adds, all in registers."""
    step, chains = load(values, first), local(CHAINS, load(values, first))
    for chain in range(CHAINS):
        chains[chain] += f32(chain)
    for _round in range(ROUNDS):
        for chain in range(PRODUCTS):
            chains[chain] = fma(step, step, chains[chain])
        for chain in range(PRODUCTS, CHAINS):
            chains[chain] += step
    for chain in range(CHAINS):
        step += chains[chain]
    store(values, first, step)


def _peak_operations() -> float:
    """A second, at whichever number of lanes suits this processor's registers."""
    with _timed_kernels() as calls, cpu.CpuEngine(1) as engine:
        for lanes in (16, 32) * 3:
            engine.launch(Kernel(_spin, lanes), (1, 256), engine.full((256,), 1, "f4"))
    return 256 * ROUNDS * CHAINS / min(calls["_spin"])


def _peak_bytes() -> float:
    source, target = np.ones(2**25), np.ones(2**25)
    return 2 * source.nbytes / min(measure(np.copyto, target, source).seconds for _ in range(3))


def _fit_seconds(x: np.ndarray, params: starfold.Params) -> dict[str, float]:
    with _timed_kernels() as calls:
        starfold.fit(x, params, engine="cpu", n_jobs=1)
    return {kernel: sum(seconds) for kernel, seconds in calls.items()}


def _epoch_operations(dims: int) -> int:
    attraction, repulsion, own = 3 * dims + 1, 2 * dims + 3, 2 * dims + 1
    return UPDATES * (attraction + NEGATIVES * repulsion + own + (1 + NEGATIVES) * FORCE)


def limits():
    """Searches are timed on noise, where a tree prunes nothing and so their work is known."""
    warm_up()
    operations, rows, columns, k = {}, 4000, 64, 29
    noise, pair_work = np.random.default_rng(0).normal(size=(rows, columns)), rows**2 * 2 * columns
    for dims in (2, 6, 10):
        seconds = _fit_seconds(noise, starfold.Params(n_neighbors=k + 1, n_components=dims))
        work = rows * count_epochs(rows) * _epoch_operations(dims)
        operations[f"run_epoch, {dims} axes"] = work / seconds["run_epoch"]
    operations["sample_edges"] = rows * 2 * k * EDGE / seconds["sample_edges"]
    operations["collect_nearest"] = pair_work / seconds["collect_nearest"]
    with _timed_kernels() as calls, cpu.CpuEngine(1) as engine:
        spanning_trees(engine, engine.upload(noise[None], "f4"), [5])
    for kernel in ("select_core_distances", "nearest_other_component"):
        operations[kernel] = pair_work / calls[kernel][0]

    rows, peak, bandwidth = 10**6, _peak_operations(), _peak_bytes()
    seconds = _fit_seconds(survey(rows, 3).x, starfold.Params())["run_epoch"]
    traffic = rows * count_epochs(rows) * UPDATES * (LINE + 4)
    return {
        "10^9 operations a second": round(peak / 1e9, 1),
        **{name: f"{own / peak:.0%}" for name, own in operations.items()},
        "GB copied a second": round(bandwidth / 1e9, 1),
        "run_epoch, a million rows": f"{traffic / seconds / bandwidth:.0%}",
    }


if __name__ == "__main__":
    run_parts("kernels", __doc__, shares, limits)
