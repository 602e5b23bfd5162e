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
    """How far the CPU and a GPU agree on one setting. The tuples hold one item for each seed.

    The fields that end in ``_cuml`` describe whichever GPU engine ran.

    Attributes
    ----------
    ari : tuple of float
        The adjusted Rand index of the two fits, on the rows that both group.
    coverage : tuple of float
        The share of rows that both group.
    agreement : tuple of float
        The product of those two.
    assigned_cpu, assigned_cuml : tuple of float
        The share of rows that each fit groups.
    normalised : tuple of float
        `agreement` over the smaller of those shares, so that equal fits give 1 despite their noise.
    n_groups_cpu, n_groups_cuml : tuple of int
        The number of groups in each fit.
    mean_agreement, mean_normalised : float
        Means over the seeds.
    gpu_engine : str or None
        The GPU engine. This and the times are None in a run by the CPU Starfold.
    cpu_seconds, gpu_seconds : float or None
        The time for all the fits on each engine.

    Examples
    --------
    With a GPU, and an array ``X``:

    >>> import starfold_gpu as starfold
    >>> both = starfold.compare_backends(X, starfold.Params(min_cluster_size=20), n_seeds=1)
    >>> both.gpu_engine, both.mean_normalised
    ('cupy', 1.0)
    """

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
