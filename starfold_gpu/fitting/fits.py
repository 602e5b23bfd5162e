"""Batches of fits. A fit is a layout, its spanning tree, and cuts of that."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.hdbscan.boruvka import SpanningTree
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE, Dendrogram, by_size
from starfold_gpu.fitting.hdbscan.cuts import CutGrid, Cuts, cut_tree
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.library_fits import fit_with_library
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.fitting.umap.fuzzy import smooth_knn_dist
from starfold_gpu.fitting.umap.layout import lay_out, layout_bytes

ROWS_WORTH_A_LAUNCH = 2**16  # with fewer, most of a GPU would idle, and padding costs it nothing


class FitTask(NamedTuple):
    subset: int
    params: Params
    seed: int
    grid: CutGrid | None = None  # in place of the setting's own cut

    @property
    def min_samples(self) -> int:
        return (self.grid or self.params).min_samples


@dataclass(frozen=True)
class Fit:
    """One layout and its cuts."""

    cuts: Cuts
    strengths: np.ndarray  # these two are empty unless asked for
    embedding: np.ndarray
    error: str = ""  # why the setting cannot be fitted to its rows, which are then all noise

    @property
    def labels(self) -> np.ndarray:
        return self.cuts.by_row(0)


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
    noise, grid = Cuts.of(np.full(rows, NOISE)), task.grid
    every_cut = noise.labels.repeat(len(grid.sizes) * len(grid.methods) if grid else 1, axis=0)
    return Fit(noise._replace(labels=every_cut), _NOT_KEPT, _NOT_KEPT, error)


def _fit_of(
    twins: np.ndarray,
    labels: np.ndarray,
    strengths: np.ndarray = _NOT_KEPT,
    layout: np.ndarray = _NOT_KEPT,
) -> Fit:
    """Of one cut, in which each row takes its twin's place."""
    cuts = Cuts.of(by_size(labels[twins]))
    return Fit(cuts, strengths[twins] if strengths.size else strengths, layout)


def _cut(task: FitTask, twins: np.ndarray, tree: SpanningTree, layout: np.ndarray | None) -> Fit:
    """The host's part."""
    dendrogram, params = Dendrogram.from_squared(tree), task.params
    if task.grid:
        return Fit(cut_tree(dendrogram, task.grid, twins), _NOT_KEPT, _NOT_KEPT)
    branches = dendrogram.branches(params.min_cluster_size)
    labels = branches.labels(params.selection_method)
    if layout is None:
        return _fit_of(twins, labels)
    own_axes = layout[:, : params.n_components].copy()
    return _fit_of(twins, labels, branches.strengths(labels), own_axes)


def _start_library_fit(
    engine: Engine, prepared: PreparedSubsets, keep_layout: bool, task: FitTask
) -> Future[Fit]:
    labels, strengths, layout = fit_with_library(engine, prepared, *task[:3])
    twins = prepared.twins[task.subset]
    if task.grid:
        (tree,) = spanning_trees(engine, layout.reshape(1, *layout.shape), [task.min_samples])
        return engine.on_host(_cut, task, twins, tree, None)
    wanted = (labels, strengths, layout) if keep_layout else (labels,)
    return engine.on_host(_fit_of, twins, *map(engine.download, wanted))


def _start_fits(
    engine: Engine, prepared: PreparedSubsets, keep_layouts: bool, tasks: Sequence[FitTask]
) -> list[Future[Fit]]:
    sources, settings, seeds, _ = map(list, zip(*tasks, strict=True))
    neighbours = [min(setting.n_neighbors, prepared.rows) - 1 for setting in settings]
    memberships = smooth_knn_dist(engine, prepared.graphs, sources, neighbours)
    origin = prepared.graphs, prepared.starts, prepared.shuffle, memberships
    layouts = lay_out(engine, *origin, settings, seeds, prepared.plan)
    trees = spanning_trees(engine, layouts, [task.min_samples for task in tasks])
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
