"""One fit by the libraries that people use today. Scaling and neighbours are free for them."""

import time
import warnings
from typing import NamedTuple

import numpy as np

from starfold_gpu import Params

# umap-learn's defaults with hdbscan, as in the CPU Starfold; its quicker layout with
# fast_hdbscan; and cuML's estimators, one fit after another.
STACKS = ("reference", "fastest", "cuml-loop")


class PeerFit(NamedTuple):
    labels: np.ndarray
    embedding: np.ndarray
    cpu_seconds: float
    seconds: float


def standardised(x: np.ndarray) -> np.ndarray:
    from sklearn.preprocessing import StandardScaler

    return StandardScaler().fit_transform(x).astype(np.float32)


def _libraries(stack: str):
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


def peer_fit(x: np.ndarray, params: Params, seed: int, stack: str = "reference") -> PeerFit:
    from sklearn.neighbors import NearestNeighbors

    (umap, umap_options), (hdbscan, hdbscan_options) = _libraries(stack)
    scaled = standardised(x)
    distances, indices = NearestNeighbors().fit(scaled).kneighbors(scaled, params.n_neighbors)
    indices[:, 0] = np.arange(len(x))  # among repeats, a row is not always listed first
    began = time.process_time(), time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        embedding = umap(
            n_neighbors=params.n_neighbors,
            min_dist=params.min_dist,
            n_components=params.n_components,
            precomputed_knn=(indices, distances.astype(np.float32)),
            random_state=seed,
            **umap_options,
        ).fit_transform(scaled)
        labels = hdbscan(
            min_cluster_size=params.min_cluster_size,
            min_samples=params.min_samples,
            cluster_selection_method=params.selection_method,
            **hdbscan_options,
        ).fit_predict(embedding)
    return PeerFit(
        labels, embedding, time.process_time() - began[0], time.perf_counter() - began[1]
    )
