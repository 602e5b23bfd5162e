"""Fits by an engine that brings its own UMAP and HDBSCAN, on the neighbours that all share."""

from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, I64, f32, kernel, sqrt
from starfold_gpu.fitting.neighbours.graph import Graphs
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.fitting.primitives.arithmetic import key_row, key_value
from starfold_gpu.fitting.umap.forces import fit_curve


@kernel()
def list_neighbours(
    _: int,
    row: int,
    graphs: Graphs,
    subset: int,
    indices: Annotated[I64, "row listed"],
    distances: Annotated[F32, "row listed"],
) -> None:
    """Unpack the k-nearest-neighbour graph into the two arrays that UMAP takes.

    A key holds a row j and a squared distance s, which give indices = j and distances = sqrt(s). As
    in UMAP, each row lists itself first, even among its own duplicates.
    """
    indices[row, 0] = row
    distances[row, 0] = f32(0)
    for rank in range(1, indices.shape[1]):
        key = graphs.outgoing[subset, row, rank - 1]
        indices[row, rank] = key_row(key)
        distances[row, rank] = sqrt(key_value(key))


def fit_with_library(
    engine: Engine,
    prepared: PreparedSubsets,
    subset: int,
    params: Params,
    seed: int,
) -> tuple[Any, Any, Any]:
    """Labels, strengths and the layout, on the device."""
    assert engine.library_fit
    shape = prepared.rows, min(params.n_neighbors, prepared.rows)
    neighbours = engine.empty(shape, np.int64), engine.empty(shape, np.float32)
    engine.launch(list_neighbours, (1, prepared.rows), prepared.graphs, subset, *neighbours)
    a, b = fit_curve(params.min_dist)
    umap = {"n_neighbors": shape[1], "n_components": params.n_components}
    umap_curve = {"min_dist": params.min_dist, "a": a, "b": b, "random_state": seed}
    hdbscan = {
        "min_cluster_size": params.min_cluster_size,
        "min_samples": min(params.min_samples, prepared.rows - 1),
        "cluster_selection_method": params.selection_method,
    }
    return engine.library_fit(
        prepared.scaled[subset : subset + 1], neighbours, umap | umap_curve, hdbscan
    )
