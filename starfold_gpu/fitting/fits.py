"""Batches of fits: a layout, then its groups."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.errors import InputError
from starfold_gpu.fitting.hdbscan.boruvka import SpanningTree
from starfold_gpu.fitting.hdbscan.condensed_tree import by_size, cut_tree, sorted_edges
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.library_fits import fit_with_library
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.fitting.umap.fuzzy import smooth_knn_dist
from starfold_gpu.fitting.umap.layout import lay_out, layout_bytes


@dataclass(frozen=True)
class Fit:
    """One UMAP and HDBSCAN fit. Groups count from 0, the largest first; -1 is noise."""

    labels: np.ndarray
    strengths: np.ndarray
    embedding: np.ndarray
    neighbour_recall: float  # 1 if the neighbours were exact

    @property
    def n_groups(self) -> int:
        return int(self.labels.max()) + 1


class FitJob(NamedTuple):
    subset: int
    params: Params
    seed: int


class FitError(InputError):
    """A setting that cannot be fitted to its rows. No other error may count as a failed fit."""


def fit_bytes(rows: int, components: int) -> int:
    """The device memory that one fit works in."""
    return layout_bytes(rows, components) + rows * (12 * components + 64)


def _refusal(params: Params, rows: int) -> FitError | None:
    if rows < params.n_components + 2:
        return FitError(
            f"a layout with n_components={params.n_components} needs at least "
            f"{params.n_components + 2} rows, and this fit has {rows}"
        )
    return None


def succeeded(outcomes: Sequence[Fit | FitError]) -> list[Fit]:
    for outcome in outcomes:
        if isinstance(outcome, FitError):
            raise outcome
    return [outcome for outcome in outcomes if isinstance(outcome, Fit)]


def _as_fit(
    prepared: PreparedSubsets,
    job: FitJob,
    labels: np.ndarray,
    strengths: np.ndarray,
    layout: np.ndarray,
) -> Fit:
    twins, embedding = prepared.twins[job.subset], layout[:, : job.params.n_components].copy()
    return Fit(by_size(labels[twins]), strengths[twins], embedding, prepared.recalls[job.subset])


def _finish(prepared: PreparedSubsets, job: FitJob, tree: SpanningTree, layout: np.ndarray) -> Fit:
    lows, highs, squared = sorted_edges(tree)
    groups = cut_tree(
        lows, highs, np.sqrt(squared), job.params.min_cluster_size, job.params.selection_method
    )
    return _as_fit(prepared, job, *groups, layout)


def _start_batch(
    engine: Engine, prepared: PreparedSubsets, batch: Sequence[FitJob], keep_layouts: bool
) -> list[Future[Fit]]:
    """Run the device's part, and leave the host to finish each fit."""
    no_layout = np.empty((prepared.rows, 0), np.float32)
    if library_fit := engine.library_fit:
        made = (fit_with_library(engine, library_fit, prepared, *job) for job in batch)
        return [
            engine.on_host(
                _as_fit,
                prepared,
                job,
                *map(engine.download, groups),
                engine.download(layout) if keep_layouts else no_layout,
            )
            for job, (*groups, layout) in zip(batch, made, strict=True)
        ]
    sources, settings, seeds = map(list, zip(*batch, strict=True))
    reaches = [min(setting.n_neighbors, prepared.rows) - 1 for setting in settings]
    memberships = smooth_knn_dist(engine, prepared.graphs, sources, reaches)
    layouts = lay_out(
        engine, prepared.graphs, prepared.starts, prepared.seating, memberships, settings, seeds
    )
    trees = spanning_trees(engine, layouts, [setting.min_samples for setting in settings])
    kept = engine.download(layouts) if keep_layouts else [no_layout] * len(batch)
    return [engine.on_host(_finish, prepared, *fit) for fit in zip(batch, trees, kept, strict=True)]


def run_fits(
    engine: Engine,
    prepared: PreparedSubsets,
    jobs: Sequence[FitJob],
    *,
    keep_layouts: bool = False,
    on_done: Callable[[int], object] = int,
) -> list[Fit | FitError]:
    """One outcome per job. Unless `keep_layouts`, embeddings come back with no columns."""
    rows = prepared.rows

    def work(batch: Sequence[FitJob]) -> list[Future[Fit]]:
        started = _start_batch(engine, prepared, batch, keep_layouts)
        on_done(len(batch))
        return started

    # Widest first: batches then pad little, and threads finish on the short fits.
    possible = sorted(
        (job for job in dict.fromkeys(jobs) if not _refusal(job.params, rows)),
        key=lambda job: -job.params.n_components,
    )
    widest = max((job.params.n_components for job in possible), default=1)
    futures = engine.in_batches(work, possible, fit_bytes(rows, widest))
    fits = dict(zip(possible, futures, strict=True))
    return [_refusal(job.params, rows) or fits[job].result() for job in jobs]
