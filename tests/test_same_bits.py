"""A whole run does not depend on threads, batches, the process or the device."""

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.engines import cpu
from tests.helpers import QUICK, blobs, emulated_gpu, run_python


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_threads(result, n_jobs):
    again = starfold.recover(blobs()[0], config=QUICK, engine="cpu", n_jobs=n_jobs)
    assert first_difference(result, again) is None


def test_launches_split_among_threads(result, monkeypatch):
    monkeypatch.setattr(cpu, "WORKING_BYTES", 1)
    monkeypatch.setattr(cpu, "ITEMS_WORTH_A_BARRIER", 1)
    params = result.deployed_params
    assert np.array_equal(starfold.fit(blobs()[0], params, n_jobs=2).embedding, result.embedding)


@pytest.mark.parametrize("memory", [2_300_000, 2**22, 2**23, 2**33])
def test_batch_sizes(result, memory):
    with emulated_gpu(memory=memory, fast=True):
        again = starfold.recover(blobs()[0], config=QUICK, engine="cupy")
    assert again.provenance["engine_resolved"] == "cupy"
    assert first_difference(result, again) is None


@pytest.mark.slow
def test_a_new_process(result, tmp_path):
    run_python(
        "import starfold_gpu as s; from tests.helpers import *\n"
        f"s.save(s.recover(blobs()[0], config=QUICK, engine='cpu'), {str(tmp_path)!r})",
        PYTHONHASHSEED="123",
        OMP_NUM_THREADS="1",
    )
    assert first_difference(result, starfold.load(tmp_path)) is None


@pytest.mark.slow
def test_the_ptx_on_the_simulator(result):
    with emulated_gpu():
        again = starfold.recover(blobs()[0], config=QUICK)
    assert again.provenance["engine_resolved"] == "cupy"
    assert first_difference(result, again) is None


@pytest.mark.gpu
def test_a_gpu(result):
    again = starfold.recover(blobs()[0], config=QUICK, engine="cupy")
    assert first_difference(result, again) is None


def test_another_seed_is_another_run(result):
    again = starfold.recover(blobs()[0], config=QUICK, engine="cpu", random_state=1)
    assert first_difference(result, again) is not None
