"""The "cuml" engine: the "cupy" engine, with cuML's UMAP and HDBSCAN making the fits."""

import functools
import importlib
from collections.abc import Mapping
from typing import Any

from starfold_gpu.engines import cuda
from starfold_gpu.errors import InputError

MAX_MIN_SAMPLES = 1023

_UMAP = {
    "init": "spectral",
    "build_algo": "brute_force_knn",  # builds nothing; another value moves the rows to the host
    "force_serial_epochs": True,  # a thread per edge can fling points far away
    "output_type": "cupy",
}
_HDBSCAN = {
    "build_algo": "brute_force",  # the other one draws unseeded pairs
    "output_type": "cupy",
}


@functools.cache
def import_cuml() -> Any:
    """The import gives CuPy an allocator with no pool, for the whole process; this undoes that."""
    allocator = cuda.cupy.cuda.get_allocator()
    try:
        return importlib.import_module("cuml")
    finally:
        cuda.cupy.cuda.set_allocator(allocator)


def _fit(
    points: Any, neighbours: tuple[Any, Any], umap: Mapping[str, Any], hdbscan: Mapping[str, Any]
) -> tuple[Any, Any, Any]:
    if hdbscan["min_samples"] > MAX_MIN_SAMPLES:
        raise InputError(f"the cuml engine takes min_samples up to {MAX_MIN_SAMPLES}")
    cuml, cupy = import_cuml(), cuda.cupy
    # cuML allocates outside CuPy's pool, and works on a stream of its own.
    cupy.get_default_memory_pool().free_all_blocks()
    cupy.cuda.runtime.deviceSynchronize()
    layout = cuml.manifold.UMAP(precomputed_knn=neighbours, **umap, **_UMAP)
    embedding = layout.fit(points.reshape(*points.shape[1:])).embedding_
    cupy.cuda.runtime.deviceSynchronize()
    groups = cuml.cluster.HDBSCAN(**hdbscan, **_HDBSCAN).fit(embedding)
    cupy.cuda.runtime.deviceSynchronize()
    return groups.labels_, groups.probabilities_, embedding


class CumlEngine(cuda.CupyEngine):
    name = "cuml"

    def __init__(self, n_jobs: int) -> None:
        super().__init__(n_jobs)
        self.library_fit = _fit
