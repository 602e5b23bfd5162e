"""Batches of fits. A fit is a layout, a spanning tree for each `min_samples`, and their cuts."""

import functools
import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.hdbscan.boruvka import SpanningTree
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE, Dendrogram, by_size
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.library_fits import fit_with_library
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.fitting.umap.fuzzy import smooth_knn_dist
from starfold_gpu.fitting.umap.layout import lay_out, layout_bytes

ROWS_WORTH_A_LAUNCH = 2**16  # with fewer, most of a GPU would idle, and padding costs it nothing


class Cut(NamedTuple):
    """HDBSCAN's half of a setting."""

    min_samples: int
    min_cluster_size: int
    selection_method: str
    flooded: bool = False  # whether noise joins the clusters


class FitTask(NamedTuple):
    subset: int
    params: Params
    seed: int
    more_cuts: tuple[Cut, ...] = ()  # of the same layout, beside the setting's own

    @property
    def cuts(self) -> tuple[Cut, ...]:
        own = self.params
        return Cut(own.min_samples, own.min_cluster_size, own.selection_method), *self.more_cuts


@dataclass(frozen=True)
class Fit:
    """One layout and its cuts. Groups count from 0, the largest first; -1 is noise."""

    cuts: np.ndarray  # (cut, row) labels, the setting's own first
    strengths: np.ndarray  # of that first cut. It and the embedding are empty unless asked for
    embedding: np.ndarray
    error: str = ""  # why the setting cannot be fitted to its rows, which are then all noise

    @property
    def labels(self) -> np.ndarray:
        return self.cuts[0]


class FitError(InputError):
    """A setting that cannot be fitted to its rows. No other error may count as a failed fit."""


_NOT_KEPT = np.empty(0, np.float32)


def fit_bytes(rows: int, components: int) -> int:
    """The device memory that one fit works in."""
    return layout_bytes(rows, components) + rows * (12 * components + 64)


def _refused(task: FitTask, rows: int) -> Fit | None:
    if rows >= (needed := task.params.n_components + 2):
        return None
    error = (
        f"a layout with n_components={task.params.n_components} needs at least {needed} rows, "
        f"and this fit has {rows}"
    )
    return Fit(np.full((len(task.cuts), rows), NOISE, np.int32), _NOT_KEPT, _NOT_KEPT, error)


def _span(
    engine: Engine, layouts: Any, cuts: Sequence[Sequence[Cut]]
) -> list[dict[int, SpanningTree]]:
    """For each layout, its spanning tree at each `min_samples` among its cuts."""
    wanted = [sorted({cut.min_samples for cut in own}) for own in cuts]
    trees: list[dict[int, SpanningTree]] = [{} for _ in cuts]
    for turn in range(max(map(len, wanted))):
        samples = [own[turn] if turn < len(own) else 1 for own in wanted]
        for own, count, tree in zip(
            trees, samples, spanning_trees(engine, layouts, samples), strict=True
        ):
            own[count] = tree
    return trees


def _cut(
    task: FitTask,
    twins: np.ndarray,
    trees: dict[int, SpanningTree],
    layout: np.ndarray | None,
    first: tuple[np.ndarray, np.ndarray] | None = None,
) -> Fit:
    """The host's part. `first` is a library's labels and strengths for the setting's own cut."""
    dendrograms = {samples: Dendrogram.from_squared(tree) for samples, tree in trees.items()}
    condense = functools.lru_cache(1)(lambda samples, size: dendrograms[samples].condense(size))
    if first is None:
        tree = condense(*task.cuts[0][:2])
        own = tree.labels(task.params.selection_method)
        first = own, tree.strengths(own)

    def labels_at(cut: Cut) -> np.ndarray:
        labels = condense(*cut[:2]).labels(cut.selection_method)
        return dendrograms[cut.min_samples].flood(labels) if cut.flooded else labels

    more = map(labels_at, task.more_cuts)
    cuts = np.array([by_size(labels[twins]) for labels in (first[0], *more)])
    if layout is None:
        return Fit(cuts, _NOT_KEPT, _NOT_KEPT)
    return Fit(cuts, first[1][twins], layout[:, : task.params.n_components].copy())


def _start_library_fit(
    engine: Engine, prepared: PreparedSubsets, keep_layout: bool, task: FitTask
) -> Future[Fit]:
    labels, strengths, layout = fit_with_library(engine, prepared, *task[:3])
    (trees,) = _span(engine, layout.reshape(1, *layout.shape), [task.more_cuts])
    kept = engine.download(layout) if keep_layout else None
    first = engine.download(labels), engine.download(strengths)
    return engine.on_host(_cut, task, prepared.twins[task.subset], trees, kept, first)


def _start_fits(
    engine: Engine, prepared: PreparedSubsets, keep_layouts: bool, tasks: Sequence[FitTask]
) -> list[Future[Fit]]:
    sources, settings, seeds, _ = map(list, zip(*tasks, strict=True))
    neighbours = [min(setting.n_neighbors, prepared.rows) - 1 for setting in settings]
    memberships = smooth_knn_dist(engine, prepared.graphs, sources, neighbours)
    origin = prepared.graphs, prepared.starts, prepared.shuffle, memberships
    layouts = lay_out(engine, *origin, settings, seeds, prepared.plan)
    trees = _span(engine, layouts, [task.cuts for task in tasks])
    kept = engine.download(layouts) if keep_layouts else [None] * len(tasks)
    return [
        engine.on_host(_cut, task, prepared.twins[task.subset], *own)
        for task, *own in zip(tasks, trees, kept, strict=True)
    ]


def _split_by_width(batch: Sequence[FitTask], rows: int) -> list[list[FitTask]]:
    """A batch comes widest first. Narrower fits are padded only to fill a launch."""
    parts: list[list[FitTask]] = [[]]
    for _, alike in itertools.groupby(batch, lambda task: task.params.n_components):
        if len(parts[-1]) * rows >= ROWS_WORTH_A_LAUNCH:
            parts.append([])
        parts[-1] += alike
    return parts


def _start_batch(
    engine: Engine,
    prepared: PreparedSubsets,
    keep_layouts: bool,
    on_done: Callable[[int], object] | None,
    batch: Sequence[FitTask],
) -> list[Future[Fit]]:
    """Run the device's part, and leave the host to finish each fit."""
    if engine.library_fit:
        started = [_start_library_fit(engine, prepared, keep_layouts, task) for task in batch]
    else:
        parts = _split_by_width(batch, prepared.rows)
        started = [
            fit for part in parts for fit in _start_fits(engine, prepared, keep_layouts, part)
        ]
    if on_done:
        on_done(len(batch))
    return started


def run_fits(
    engine: Engine,
    prepared: PreparedSubsets,
    tasks: Sequence[FitTask],
    *,
    keep_layouts: bool = False,
    on_done: Callable[[int], object] | None = None,
) -> dict[FitTask, Fit]:
    """`on_done` is told how many fits each batch has made."""
    refused = {task: fit for task in tasks if (fit := _refused(task, prepared.rows))}
    # Widest first: batches then pad little, and threads finish on the short fits.
    possible = sorted(
        (task for task in dict.fromkeys(tasks) if task not in refused),
        key=lambda task: -task.params.n_components,
    )
    widest = max((task.params.n_components for task in possible), default=1)
    work = partial(_start_batch, engine, prepared, keep_layouts, on_done)
    samples = max((task.params.min_samples for task in possible), default=1)
    bytes_each = fit_bytes(prepared.rows, widest) + engine.library_bytes(prepared.rows, samples)
    futures = engine.in_batches(work, possible, bytes_each)
    return refused | {task: own.result() for task, own in zip(possible, futures, strict=True)}
