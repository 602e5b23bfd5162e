"""The "cuml" engine, with umap-learn and hdbscan making the fits under cuML's rules.

Where cuML is installed, as by .ci/cuml, its own estimators are built and only `fit` is replaced.
"""

import importlib.util
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.tables import recovery
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.engines import cuda
from starfold_gpu.engines import cuml as engine_module
from starfold_gpu.method.execution import budget
from tests.emulator.device import DeviceArray
from tests.helpers import blobs, emulated_gpu, quick, run_command

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Estimator:
    def __init__(self, **arguments):
        vars(self).update(arguments)


def fit_umap(self, x):
    import umap

    assert type(self.precomputed_knn) is tuple and isinstance(x, DeviceArray)
    indices, distances = (part.get() for part in self.precomputed_knn)
    assert indices.shape == distances.shape == (x.shape[0], self.n_neighbors)
    assert np.array_equal(indices[:, 0], np.arange(x.shape[0])) and np.isfinite(distances).all()
    assert type(self.random_state) is int and 0 <= self.random_state < 2**32
    assert self.force_serial_epochs and self.build_algo == "brute_force_knn"
    assert self.output_type == "cupy" and x.dtype == np.float32 and x.shape[0] > self.n_components
    names = "n_neighbors", "n_components", "min_dist", "a", "b", "random_state"
    own = umap.UMAP(precomputed_knn=(indices, distances), **{n: getattr(self, n) for n in names})
    return SimpleNamespace(embedding_=cuda.cupy.asarray(own.fit_transform(x.get())))


def fit_hdbscan(self, x):
    import hdbscan

    assert 1 <= self.min_samples <= min(1023, x.shape[0] - 1) and isinstance(x, DeviceArray)
    assert (self.build_algo, self.output_type) == ("brute_force", "cupy")
    names = "min_cluster_size", "min_samples", "cluster_selection_method"
    own = hdbscan.HDBSCAN(**{name: getattr(self, name) for name in names}).fit(x.get())
    return SimpleNamespace(
        labels_=cuda.cupy.asarray(own.labels_.astype(np.int64)),
        probabilities_=cuda.cupy.asarray(own.probabilities_.astype(np.float32)),
    )


@pytest.fixture
def cuml(monkeypatch):
    if "cuml" in sys.modules or importlib.util.find_spec("cuml"):
        module = engine_module.import_cuml()
    else:
        module = SimpleNamespace(
            manifold=SimpleNamespace(UMAP=type("UMAP", (Estimator,), {})),
            cluster=SimpleNamespace(HDBSCAN=type("HDBSCAN", (Estimator,), {})),
        )
    monkeypatch.setattr(module.manifold.UMAP, "fit", fit_umap, raising=False)
    monkeypatch.setattr(module.cluster.HDBSCAN, "fit", fit_hdbscan, raising=False)
    monkeypatch.setattr(engine_module, "import_cuml", lambda: module)
    with emulated_gpu(fast=True) as device:
        yield device


@pytest.mark.slow
def test_a_whole_run(cuml, tmp_path):
    x, classes = blobs(90)
    x[-1] = x[2]
    config = quick(n_trials=3, n_explore=2, n_confirm=0, merge_repeats=False)
    found = starfold.load(
        starfold.save(starfold.recover(x, config=config, engine="cuml"), tmp_path)
    )
    assert found.provenance["engine_resolved"] == "cuml" and recovery(found.labels, classes) > 0.9
    assert "run_epoch" not in cuml.kernels and {"deal_values", "count_ties"} <= cuml.kernels


@pytest.mark.slow
def test_its_layouts_make_a_consensus(cuml):
    x, classes = blobs(90)
    config = quick(second_look=True, n_trials=3, n_explore=2, n_confirm=0, gap_family=None)
    found = starfold.recover(x, config=config, engine="cuml")
    assert recovery(found.labels, classes) == 1 and found.hierarchy.n_groups == 3
    assert "run_epoch" not in cuml.kernels and "assign_rows" in cuml.kernels


def test_it_is_compared_with_the_cpu_and_never_picked_unasked(cuml):
    x, params = blobs()[0], starfold.Params(min_cluster_size=30)
    compared = starfold.compare_backends(x, params, n_seeds=1, gpu_engine="cuml")
    assert (compared.gpu_engine, compared.mean_agreement) == ("cuml", 1)
    assert starfold.recover(x, config=quick()).provenance["engine_resolved"] == "cupy"
    assert run_command("doctor").output.count(" working: a small fit") == 3


def test_hdbscans_lists_of_neighbours_are_budgeted(cuml):
    """800,000 x 1,024 neighbours take 9.2 GiB, and only 8 are spare."""
    shape, config = (1_000_000, 2), starfold.Config(resample_fraction=0.8, search_rows=None)
    few = replace(config, space=starfold.Space(min_cluster_size=(5, 50)))
    with mock.patch.object(budget, "free_host_bytes", lambda: 2**40):
        cuml.claimed = budget.estimate_run(shape, config).engine_bytes + 2**33
        with open_engine("cupy", 1) as own, open_engine("cuml", 1) as library:
            budget.check_run_memory(own, shape, config)
            budget.check_run_memory(library, shape, few)
            with pytest.raises(MemoryError, match=r'rows would fit. The "cupy" engine'):
                budget.check_run_memory(library, shape, config)


def test_a_fit_whose_lists_cannot_be_held_is_refused_before_its_layout(cuml, monkeypatch):
    monkeypatch.setattr(engine_module.import_cuml().manifold.UMAP, "fit", None)
    cuml.claimed = 20 * 2**20
    with pytest.raises(MemoryError, match=r"23.4 MiB.*2,000 rows at min_samples=1023"):
        starfold.fit(
            blobs(2000)[0], starfold.Params(min_cluster_size=1023, min_samples=1023), engine="cuml"
        )


def test_its_import_leaves_cupys_allocator(monkeypatch):
    with emulated_gpu():
        own = cuda.cupy.cuda.get_allocator()
        monkeypatch.setattr(importlib, "import_module", cuda.cupy.cuda.set_allocator)
        engine_module.import_cuml.__wrapped__()
        assert cuda.cupy.cuda.get_allocator() is own


@pytest.mark.gpu
def test_on_a_gpu():
    pytest.importorskip("cuml")
    x, classes = blobs()
    assert (
        recovery(
            starfold.fit(x, starfold.Params(min_cluster_size=30), engine="cuml").labels, classes
        )
        == 1
    )
