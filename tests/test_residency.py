"""What the "cupy" engine asks of a device, counted on the strict stand-in."""

import gc
from types import SimpleNamespace

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.fitting.fits import FitTask, run_fits
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from tests.helpers import QUICK, blobs, emulated_gpu, quick, whole

X = blobs()[0]


def test_no_float_matrix_comes_back_during_a_search():
    with emulated_gpu(fast=True) as device:
        starfold.search(X, config=QUICK, engine="cupy")
    floats = {(dtype.name, shape[1:]) for dtype, shape in device.downloads if dtype.kind == "f"}
    assert floats == {("float32", (120,))}  # the weights of each fit's spanning tree


def test_launches_follow_batches_and_not_fits():
    counts = []
    for trials in (4, 32):
        with emulated_gpu(fast=True) as device:
            config = quick(n_explore=trials, n_trials=33)
            starfold.search(X, config=config, engine="cupy", exploration_only=True)
        counts.append(device.counts)
    assert all(counts[1][kind] < 1.3 * counts[0][kind] for kind in ("launches", "synchronisations"))


def test_memory_does_not_grow_over_1000_fits():
    with emulated_gpu(fast=True) as device, open_engine("cupy", 2) as engine:
        prepared, peaks = prepare(engine, whole(engine, X[:50]), GraphSpec("standard", 15, 2)), []
        held = device.used
        for first in range(0, 1000, 100):
            jobs = [FitTask(0, starfold.Params(), seed) for seed in range(first, first + 100)]
            run_fits(engine, prepared, jobs)
            peaks.append(device.peak)
            assert device.used == held
    assert peaks[0] == peaks[-1]


def test_a_run_gives_all_its_memory_back():
    with emulated_gpu(fast=True) as device:
        starfold.recover(X, config=QUICK, engine="cupy")
    gc.collect()
    assert device.peak > device.used == 0


@pytest.mark.parametrize("memory", [1_000_000, 1_400_000, 2_000_000])
def test_running_out_of_memory_changes_nothing(result, memory):
    with emulated_gpu(memory=memory, claimed=2**33, fast=True) as device:
        again = starfold.recover(X, config=QUICK, engine="cupy")
    assert device.counts["out_of_memory"] and first_difference(result, again) is None


@pytest.mark.parametrize(("claimed", "words"), [(0, "rows would fit"), (2**33, "needs about")])
def test_too_little_memory_says_how_much_is_needed(claimed, words):
    with emulated_gpu(memory=100_000, claimed=claimed), pytest.raises(MemoryError, match=words):
        starfold.recover(X, config=QUICK, engine="cupy")


@pytest.mark.parametrize("protocol", ["array interface", "DLPack"])
def test_a_table_on_the_device_stays_there(result, protocol):
    with emulated_gpu(fast=True) as from_host:
        starfold.recover(X, config=QUICK, engine="cupy")
    with emulated_gpu(fast=True) as device:
        table = device.asarray(X)
        if protocol == "DLPack":
            table = SimpleNamespace(array=table, __dlpack_device__=lambda: (2, 0))
        again = starfold.recover(table, config=QUICK, engine="cupy")
    assert first_difference(result, again) is None
    assert device.counts["bytes_to_device"] == from_host.counts["bytes_to_device"]
    assert device.downloads.count((np.dtype(float), X.shape)) == 1


def test_the_engines_are_compared(tmp_path):
    with emulated_gpu(fast=True):
        found = starfold.recover(X, config=quick(check_backends=True), engine="cpu")
    compared = starfold.load(starfold.save(found, tmp_path)).backends
    assert compared.n_groups_cpu == compared.n_groups_cuml and compared.mean_normalised == 1
    assert compared.gpu_engine == "cupy" and min(compared.cpu_seconds, compared.gpu_seconds) > 0
