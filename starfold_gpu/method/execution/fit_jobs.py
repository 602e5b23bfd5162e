"""The fit service. Every fit of a run, on the table or any copy, is asked for by a `FitJob`."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from starfold_gpu.fitting.fits import Fit, FitTask, run_fits
from starfold_gpu.fitting.hdbscan.cuts import CutGrid
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec, PreparedSubsets, prepare
from starfold_gpu.fitting.primitives.scaling import Subsets
from starfold_gpu.method.execution.worker import Job, Worker
from starfold_gpu.method.nulls.recipes import Sample, TableRecipe, Tables
from starfold_gpu.method.units import first_identical


class Subset(NamedTuple):
    """Some rows of a table; by default all of the user's."""

    table: TableRecipe = ()
    rows: Sample | range | None = None

    def size(self, tables: Tables) -> int:
        return self.rows.size if isinstance(self.rows, Sample) else len(self.indices(tables))

    def indices(self, tables: Tables) -> np.ndarray:
        count = tables.rows(self.table)
        if isinstance(self.rows, Sample):
            return self.rows.of(count)
        return np.arange(count) if self.rows is None else np.arange(self.rows.start, self.rows.stop)


class FitRequest(NamedTuple):
    subset: Subset
    params: Params
    seed: int
    grid: CutGrid | None = None


@dataclass
class _Batch:
    """Subsets that were prepared together, and fits on them that a later job will want."""

    kind: tuple[GraphSpec, bool]
    groups: Sequence[tuple[Subset, ...]]
    positions: dict[Subset, int]
    prepared: PreparedSubsets
    spare: dict[FitTask, Fit] = field(default_factory=dict)


class Fitted(NamedTuple):
    """A job's fits, and the place of each one's subset among the prepared ones."""

    subsets: list[int]
    fits: list[Fit]


@dataclass(frozen=True)
class FitJob[Outcome](Job[Outcome]):
    """Some fits, and how to sum them up while their graphs are at hand.

    Jobs that run together have one `spec`, tables of one size and subsets of one size.
    """

    spec: GraphSpec
    holds_out: ClassVar[bool] = False  # whether a subset's other rows need their voters
    keeps_layouts: ClassVar[bool] = False

    @property
    @abstractmethod
    def fits(self) -> Sequence[FitRequest]: ...

    @property
    def fit_keys(self) -> list[int]:
        return [hash((self.spec, request)) for request in self.fits]

    @property
    def subsets(self) -> tuple[Subset, ...]:
        """If they are more than it fits, its fits are kept for a job that fits them all."""
        return tuple(request.subset for request in self.fits)

    @classmethod
    @abstractmethod
    def summarise(
        cls, worker: Worker, prepared: PreparedSubsets, done: Sequence[tuple[Self, Fitted]]
    ) -> Sequence[Outcome]: ...

    @classmethod
    def run(cls, worker: Worker, jobs: Sequence[Self]) -> list[Outcome]:
        engine, kind = worker.engine, (jobs[0].spec, cls.holds_out)
        waiting: dict[tuple[Subset, ...], list[Self]] = {}
        for job in jobs:
            waiting.setdefault(job.subsets, []).append(job)
        outcomes: dict[Self, Outcome] = {}

        def work(groups: Sequence[tuple[Subset, ...]], batch: _Batch | None = None) -> Any:
            batch = batch or _prepare(worker, kind, groups)
            own = [job for group in groups for job in waiting[group] if job not in outcomes]
            size = engine.capacity(16 * batch.prepared.rows * len(jobs[0].subsets))
            for some in (own[first : first + size] for first in range(0, len(own), size)):
                tasks = [[FitTask(batch.positions[r[0]], *r[1:]) for r in job.fits] for job in some]
                new = [task for asked in tasks for task in asked if task not in batch.spare]
                options: Any = {"keep_layouts": cls.keeps_layouts, "on_done": worker.on_fits}
                made = run_fits(engine, batch.prepared, new, **options)
                done = list(
                    zip(some, map(partial(_collect, batch, made), some, tasks), strict=True)
                )
                outcomes.update(zip(some, cls.summarise(worker, batch.prepared, done), strict=True))
            return groups

        worker.kept = [batch for batch in worker.kept if batch.kind == kind]
        try:
            for index in range(len(worker.kept)):  # by index: a variable would hold on to one
                work([g for g in worker.kept[index].groups if g in waiting], worker.kept[index])
        except MemoryError:  # what is left is prepared again below, in smaller groups
            worker.kept = []
        left = list(dict.fromkeys(job.subsets for job in jobs if job not in outcomes))
        engine.in_groups(work, left, _bytes_each(worker.tables, jobs[0]))
        return [outcomes[job] for job in jobs]


@dataclass(frozen=True)
class SingleFitJob[Outcome](FitJob[Outcome]):
    request: FitRequest

    @property
    def fits(self) -> list[FitRequest]:
        return [self.request]

    @abstractmethod
    def describe(self, worker: Worker, prepared: PreparedSubsets, subset: int, fit: Fit) -> Outcome:
        """The outcome of its fit, which is on that one of the prepared subsets."""

    @classmethod
    def summarise(
        cls, worker: Worker, prepared: PreparedSubsets, done: Sequence[tuple[Self, Fitted]]
    ) -> list[Outcome]:
        return [job.describe(worker, prepared, subset, fit) for job, ((subset,), (fit,)) in done]


def _bytes_each(tables: Tables, job: FitJob[Any]) -> int:
    first = job.subsets[0]
    graphs = len(job.subsets) * job.spec.kept_bytes(first.size(tables))
    return graphs + 8 * tables.rows(first.table) * tables.matrix.shape[1]


def _collect(
    batch: _Batch, made: dict[FitTask, Fit], job: FitJob[Any], tasks: list[FitTask]
) -> Fitted:
    made |= {task: batch.spare.pop(task) for task in tasks if task in batch.spare}
    if len(tasks) < len(job.subsets):
        batch.spare |= {task: made[task] for task in tasks}
    return Fitted([task.subset for task in tasks], [made[task] for task in tasks])


def _members_and_others(tables: Tables, subset: Subset) -> tuple[np.ndarray, np.ndarray]:
    members = subset.indices(tables).astype(np.int32)
    return members, np.delete(np.arange(tables.rows(subset.table), dtype=np.int32), members)


def _prepare(
    worker: Worker, kind: tuple[GraphSpec, bool], groups: Sequence[tuple[Subset, ...]]
) -> _Batch:
    # A search goes back and forth between the table and its copy, so a lone group may stay.
    earlier = [batch for batch in worker.kept[-1:] if len(batch.groups) == 1]
    worker.kept = []
    engine, tables, (spec, holds_out) = worker.engine, worker.tables, kind
    subsets = list(dict.fromkeys(subset for group in groups for subset in group))
    recipes = list(dict.fromkeys(subset.table for subset in subsets))
    alike = list({subset.rows: subset for subset in subsets}.values())  # copies share their draws
    drawn = engine.map_on_host(partial(_members_and_others, tables), alike)
    by_rows = {subset.rows: own for subset, own in zip(alike, drawn, strict=True)}
    members, others = zip(*(by_rows[subset.rows] for subset in subsets), strict=True)
    held_out = engine.upload(others, np.int32) if holds_out else None
    sources = engine.upload([recipes.index(subset.table) for subset in subsets], np.int32)
    on_device = Subsets(tables.stacked(recipes), sources, engine.upload(members, np.int32))
    prepared = prepare(engine, on_device, spec, held_out)
    if subsets == [Subset()] and prepared.recalls[0] < 1:  # such a search can miss a repeat
        prepared = replace(prepared, twins=first_identical(tables.matrix)[None])
    batch = _Batch(kind, groups, {subset: i for i, subset in enumerate(subsets)}, prepared)
    worker.kept = [*earlier, batch]
    return batch
