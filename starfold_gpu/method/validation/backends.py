"""How far two engines agree on one setting."""

import time
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from starfold_gpu.fitting.params import Params
from starfold_gpu.method.ensemble.final_fits import WholeFit, fit_whole_table
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.scoring.agreement import compare
from starfold_gpu.method.seeds import Stream


@dataclass(frozen=True)
class BackendAgreement:
    """The tuples hold one item per seed. `_cuml` fields describe whichever GPU engine ran."""

    ari: tuple[float, ...]
    coverage: tuple[float, ...]
    agreement: tuple[float, ...]
    assigned_cpu: tuple[float, ...]
    assigned_cuml: tuple[float, ...]
    normalised: tuple[float, ...]
    n_groups_cpu: tuple[int, ...]
    n_groups_cuml: tuple[int, ...]
    mean_agreement: float
    mean_normalised: float
    # The rest is ours, and None in a run by the CPU Starfold.
    gpu_engine: str | None = None
    cpu_seconds: float | None = None
    gpu_seconds: float | None = None


def _timed_fits(run: Run, params: Params, count: int) -> tuple[list[WholeFit], float]:
    began, seeds = time.perf_counter(), [run.seed(Stream.CHECKS, s) for s in range(count)]
    return fit_whole_table(run, [(params, seed) for seed in seeds]), time.perf_counter() - began


def _normalised(agreement: float, *assigned: float) -> float:
    return agreement / min(assigned) if all(assigned) else float(not any(assigned))


def compare_engines(params: Params, n_seeds: int, cpu: Run, gpu: Run) -> BackendAgreement:
    on_cpu, cpu_seconds = _timed_fits(cpu, params, n_seeds)
    on_gpu, gpu_seconds = _timed_fits(gpu, params, n_seeds)
    labels = [np.array([fit.labels for fit in side]) for side in (on_cpu, on_gpu)]
    pairs = compare(cpu.engine, *labels)
    assigned = [tuple((side >= 0).mean(axis=1).tolist()) for side in labels]
    agreement = tuple(pair.product for pair in pairs)
    normalised = tuple(map(_normalised, agreement, *assigned))
    return BackendAgreement(
        ari=tuple(pair.agreement for pair in pairs),
        coverage=tuple(pair.coverage for pair in pairs),
        agreement=agreement,
        assigned_cpu=assigned[0],
        assigned_cuml=assigned[1],
        normalised=normalised,
        n_groups_cpu=tuple(fit.n_groups for fit in on_cpu),
        n_groups_cuml=tuple(fit.n_groups for fit in on_gpu),
        mean_agreement=fmean(agreement),
        mean_normalised=fmean(normalised),
        gpu_engine=gpu.engine.name,
        cpu_seconds=cpu_seconds,
        gpu_seconds=gpu_seconds,
    )
