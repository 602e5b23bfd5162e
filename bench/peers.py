"""One fit by umap-learn and hdbscan, as the CPU Starfold makes it."""

import time
import warnings
from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from starfold_gpu import Params


class PeerFit(NamedTuple):
    labels: np.ndarray
    embedding: np.ndarray
    cpu_seconds: float  # scaling and neighbours are free


def standardised(x: np.ndarray) -> np.ndarray:
    return StandardScaler().fit_transform(x).astype(np.float32)


def peer_fit(x: np.ndarray, params: Params, seed: int) -> PeerFit:
    import hdbscan
    import umap

    scaled = standardised(x)
    distances, indices = NearestNeighbors().fit(scaled).kneighbors(scaled, params.n_neighbors)
    began = time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        embedding = umap.UMAP(
            n_neighbors=params.n_neighbors,
            min_dist=params.min_dist,
            n_components=params.n_components,
            precomputed_knn=(indices, distances.astype(np.float32)),
            random_state=seed,
            n_jobs=1,
        ).fit_transform(scaled)
        labels = hdbscan.HDBSCAN(
            min_cluster_size=params.min_cluster_size,
            min_samples=params.min_samples,
            cluster_selection_method=params.selection_method,
            core_dist_n_jobs=1,
        ).fit_predict(embedding)
    return PeerFit(labels, embedding, time.process_time() - began)
