"""The "cuml" engine: the "cupy" engine, with cuML's UMAP and HDBSCAN making the fits."""

import functools
import importlib
from collections.abc import Mapping
from typing import Any

from starfold_gpu.engines import cuda
from starfold_gpu.engines.engine import TooLargeError
from starfold_gpu.errors import InputError

MAX_MIN_SAMPLES = 1023
NEIGHBOUR_BYTES = 12  # an int64 row and a float32 distance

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


class CumlEngine(cuda.CupyEngine):
    name = "cuml"

    def library_bytes(self, rows: int, min_samples: int) -> int:
        """cuML's HDBSCAN lists `min_samples` neighbours of every row, and the row itself."""
        return NEIGHBOUR_BYTES * rows * min(min_samples + 1, rows)

    def library_fit(
        self,
        points: Any,
        neighbours: tuple[Any, Any],
        umap: Mapping[str, Any],
        hdbscan: Mapping[str, Any],
    ) -> tuple[Any, Any, Any]:
        # cuML allocates outside our pool, and works on a stream of its own.
        self._release_spare_memory()
        self._check_min_samples(points.shape[1], hdbscan["min_samples"])
        cuml, wait = import_cuml(), cuda.cupy.cuda.runtime.deviceSynchronize
        wait()
        layout = cuml.manifold.UMAP(precomputed_knn=neighbours, **umap, **_UMAP)
        embedding = layout.fit(points.reshape(*points.shape[1:])).embedding_
        wait()
        groups = cuml.cluster.HDBSCAN(**hdbscan, **_HDBSCAN).fit(embedding)
        wait()
        return groups.labels_, groups.probabilities_, embedding

    def _check_min_samples(self, rows: int, min_samples: int) -> None:
        if min_samples > MAX_MIN_SAMPLES:
            raise InputError(f"the cuml engine takes min_samples up to {MAX_MIN_SAMPLES}")
        needed, free = self.library_bytes(rows, min_samples), cuda.cupy.cuda.runtime.memGetInfo()[0]
        if needed > free:
            raise TooLargeError(
                f"cuML's HDBSCAN needs about {needed / 2**20:,.1f} MiB of {self.memory_name} for "
                f"{rows:,} rows at min_samples={min_samples}, and {free / 2**20:,.1f} MiB are "
                'free. The "cupy" engine needs no more memory for a higher min_samples.'
            )
