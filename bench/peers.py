"""One fit by the libraries that people use today. Scaling and neighbours are free for them."""

import time
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

from starfold_gpu import Params
from starfold_gpu.engines.diagnosis import installed_version
from starfold_gpu.fitting.umap.layout import count_epochs

# The packages of each stack.
STACKS = {
    "reference": ("umap-learn", "hdbscan"),  # at their defaults, as in the CPU Starfold
    "fastest": ("umap-learn", "fast-hdbscan"),  # with umap-learn's quicker layout
    "manifolds": ("manifolds-rs", "quitefastmst", "fast-hdbscan"),  # the layout, tree and cut
    "cuml-loop": (),  # cuML's estimators, one fit after another; `cuml_problem` looks for them
}


class PeerFit(NamedTuple):
    labels: np.ndarray
    embedding: np.ndarray
    cpu_seconds: float
    seconds: float


def standardised(x: np.ndarray) -> np.ndarray:
    from sklearn.preprocessing import StandardScaler

    return StandardScaler().fit_transform(x).astype(np.float32)


def missing_package(stack: str) -> str | None:
    return next((name for name in STACKS[stack] if not installed_version(name)), None)


def _estimators(stack: str):
    """The two estimator classes, each with the arguments that are particular to it."""
    if stack == "cuml-loop":
        import cuml

        return (cuml.UMAP, {"output_type": "numpy"}), (cuml.HDBSCAN, {"output_type": "numpy"})
    import umap

    if stack == "reference":
        import hdbscan

        return (umap.UMAP, {"n_jobs": 1}), (hdbscan.HDBSCAN, {"core_dist_n_jobs": 1})
    import fast_hdbscan

    return (umap.UMAP, {"n_jobs": 1, "compatibility_layout": False}), (fast_hdbscan.HDBSCAN, {})


def _fit_estimators(estimators, scaled, indices, distances, params: Params, seed: int):
    (umap, umap_options), (hdbscan, hdbscan_options) = estimators
    embedding = umap(
        n_neighbors=params.n_neighbors,
        min_dist=params.min_dist,
        n_components=params.n_components,
        precomputed_knn=(indices, distances),
        random_state=seed,
        **umap_options,
    ).fit_transform(scaled)
    labels = hdbscan(
        min_cluster_size=params.min_cluster_size,
        min_samples=params.min_samples,
        cluster_selection_method=params.selection_method,
        **hdbscan_options,
    ).fit_predict(embedding)
    return labels, embedding


def _fit_manifolds(scaled, indices, distances, params: Params, seed: int):
    import manifolds_rs
    import quitefastmst
    from fast_hdbscan.hdbscan import clusters_from_spanning_tree

    # It does not count a row among its own neighbours, and would run 500 epochs at any size.
    embedding = manifolds_rs.UMAP(
        n_neighbors=params.n_neighbors - 1,
        min_dist=params.min_dist,
        n_components=params.n_components,
        n_epochs=count_epochs(len(scaled)),
        optimiser="adam_parallel",  # even on one thread, about twice as fast as its others
        seed=seed,
    ).fit_transform(scaled, knn_indices=indices[:, 1:], knn_distances=distances[:, 1:])
    # This tree and cut take a half to a tenth of the time of fast_hdbscan's estimator.
    weights, ends, *_ = quitefastmst.mst_euclid(embedding, params.min_samples)
    labels, *_ = clusters_from_spanning_tree(
        np.column_stack([ends, weights]),
        min_cluster_size=params.min_cluster_size,
        cluster_selection_method=params.selection_method,
    )
    return labels, embedding


def peer_fit(x: np.ndarray, params: Params, seed: int, stack: str = "reference") -> PeerFit:
    from sklearn.neighbors import NearestNeighbors

    fit = _fit_manifolds if stack == "manifolds" else partial(_fit_estimators, _estimators(stack))
    scaled = standardised(x)
    distances, indices = NearestNeighbors().fit(scaled).kneighbors(scaled, params.n_neighbors)
    indices[:, 0] = np.arange(len(x))  # among repeats, a row is not always listed first
    began = time.process_time(), time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        labels, embedding = fit(scaled, indices, distances.astype(np.float32), params, seed)
    return PeerFit(
        labels, embedding, time.process_time() - began[0], time.perf_counter() - began[1]
    )
