"""From a table and some settings of UMAP to its parts, and how they join."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any, Self

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.host import free_host_bytes
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE, by_size
from starfold_gpu.fitting.hdbscan.cuts import CutGrid
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec
from starfold_gpu.fitting.primitives.scaling import Scaling, whole_scalers
from starfold_gpu.fitting.umap.initialisation import principal_axes
from starfold_gpu.method.consensus.borders import find_borders
from starfold_gpu.method.consensus.joining import join_parts
from starfold_gpu.method.consensus.neighbourhoods import (
    SMALLEST_GROUP,
    dimensions_and_outliers,
    find_neighbourhoods,
)
from starfold_gpu.method.consensus.parts import find_parts
from starfold_gpu.method.consensus.weighing import Weigher
from starfold_gpu.method.execution.budget import consensus_bytes
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Job, Worker
from starfold_gpu.method.nulls.recipes import Given, TableRecipe
from starfold_gpu.method.search.score_jobs import ScoreJob
from starfold_gpu.method.search.trials import Design, search_plans
from starfold_gpu.method.units import first_identical

CUT_SIZES, LARGEST_CUT = 10, 0.2  # so many sizes of cluster, up to that share of the rows
WIDEST = 64  # valleys are sought among at most so many principal axes


@dataclass(frozen=True)
class Consensus:
    """By row, its part or noise; then the fields of `Joins`."""

    parts: np.ndarray
    nodes: np.ndarray
    borders: np.ndarray
    group_evidence: np.ndarray
    n_groups: int

    @property
    def strongest(self) -> float:
        return float(self.group_evidence.max())


def reduce_fits(
    engine: Engine, table: Any, twins: np.ndarray, scaling: Scaling, labels: np.ndarray
) -> Consensus:
    """`labels` are (fit, row). `twins` is, by row, the first row with the same values."""
    by_row = np.ascontiguousarray(labels[labels.max(axis=1, initial=NOISE) != NOISE].T, np.int32)
    on_device = engine.upload(by_row, np.int32)
    scaled, keys = find_neighbourhoods(engine, table, scaling)
    inverse_dimensions, far = dimensions_and_outliers(engine, keys)
    parts = by_size(np.where(far, NOISE, find_parts(engine, by_row, on_device, keys))[twins])
    points = scaled if scaled.shape[2] <= WIDEST else principal_axes(engine, scaled, WIDEST)
    weigher = Weigher(engine.download(points)[0], parts, inverse_dimensions)
    borders = find_borders(engine, keys, on_device, parts)
    return Consensus(parts, *join_parts(engine, weigher, borders))


@dataclass(frozen=True)
class ConsensusJob(Job[Consensus]):
    table: TableRecipe
    scaling: Scaling
    labels: Given

    outcome = Consensus

    @classmethod
    def run(cls, worker: Worker, jobs: Sequence[Self]) -> list[Consensus]:
        engine, tables = worker.engine, worker.tables
        bytes_each = consensus_bytes(tables.rows(jobs[0].table), len(jobs[0].labels.matrix))

        def reduce(job: Self, table: Any) -> Consensus:
            twins = first_identical(engine.download(table)[0])
            return reduce_fits(engine, table, twins, job.scaling, job.labels.matrix)

        def work(group: Sequence[Self]) -> list[Consensus]:
            drawn = [(job, tables.on_device(job.table)) for job in group]  # not from many threads
            if len(drawn) == 1:
                return [engine.one_job(partial(reduce, *drawn[0]), bytes_each)]
            # Much of the work is the host's, so even a GPU takes several at once.
            turns = batched(drawn, max(1, free_host_bytes() // (2 * bytes_each)))
            return [
                own
                for some in turns
                for own in engine.map_on_host(reduce, *zip(*some, strict=True))
            ]

        worker.kept = []
        return engine.in_groups(work, jobs, bytes_each)


def with_chosen_scaling(run: Run) -> Run:
    """Standard scaling squashes a column of separate peaks, the very one that parts the groups."""
    if run.config.scaling != "auto":
        return run
    table = run.executor.worker.tables.on_device(run.table)
    usual, within = (whole_scalers(run.engine, table, own).spread for own in ("auto", "peaks"))
    return (
        run
        if (usual == within).all()
        else replace(run, config=replace(run.config, scaling="peaks"))
    )


def cut_grid(run: Run, flooded: bool = True) -> CutGrid:
    """One spanning tree, cut at sizes from a few rows to a fifth of the table.

    Where groups touch, HDBSCAN leaves their borders as noise, and the right cut would lose on
    coverage unless that noise is flooded.
    """
    space, smallest = run.config.space, min(SMALLEST_GROUP, max(5, run.rows // 20))
    low, high = space.min_cluster_size or (smallest, LARGEST_CUT * run.rows)
    sizes = np.unique(np.geomspace(low, high, CUT_SIZES).round()).astype(int).tolist()
    return CutGrid(min(SMALLEST_GROUP, low), tuple(sizes), tuple(space.selection_method), flooded)


def layout_settings(run: Run) -> list[Params]:
    """The Sobol design's, each with the grid's first cut: its own would take another tree."""
    return list(map(cut_grid(run).applied, Design(run).settings[1:]))


def cutting_jobs(run: Run, settings: Sequence[Params], spec: GraphSpec) -> list[ScoreJob]:
    """Each finds a setting's best cut, on the search's subsets."""
    (plan,), grid = search_plans(run, None), cut_grid(run)
    return [ScoreJob(spec, plan, params, grid=grid) for params in settings]


def find_consensus(
    tables: Sequence[Run], settings: Sequence[Params], spec: GraphSpec
) -> list[Consensus]:
    """For each table, the consensus of every setting's best cut."""
    executor, rows, subsets = tables[0].executor, tables[0].rows, tables[0].config.n_resamples
    fits = [job for run in tables for job in cutting_jobs(run, settings, spec)]
    scored = batched(executor.map(fits, subsets * rows), len(settings))
    stacks = (np.vstack([one.best_cut.reshape(-1, rows) for one in own]) for own in scored)
    jobs = [ConsensusJob(run.table, spec.scaling, Given(next(stacks))) for run in tables]
    found = executor.map(jobs, rows)
    executor.cache.forget([*fits, *jobs])
    return found
