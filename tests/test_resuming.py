"""Checkpoints, and Dask workers."""

import os
import random
import signal
import subprocess
import sys
import threading
import time

import pytest
from filelock import FileLock

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.engines import cpu
from starfold_gpu.method.execution import cache
from tests.helpers import QUICK, ROOT, blobs, emulated_gpu, quick

X = blobs()[0]


@pytest.fixture
def full_disk(monkeypatch):
    """Within its block, only so many more files can be written."""

    def after(files):
        left, real = iter(range(files)), os.fsync

        def fsync(descriptor):
            if next(left, None) is None:
                raise OSError(28, "No space left on device")
            real(descriptor)

        monkeypatch.setattr(os, "fsync", fsync)
        return pytest.raises(OSError, match=r"No space.*same call resumes")

    return after


@pytest.mark.parametrize("files", [2, 5])
def test_a_full_disk_loses_nothing_and_resumes_in_a_gpus_batches(
    result, tmp_path, full_disk, monkeypatch, files
):
    with full_disk(files):
        starfold.recover(X, config=QUICK, checkpoint=tmp_path)
    monkeypatch.undo()
    with emulated_gpu(fast=True):
        resumed = starfold.recover(X, config=QUICK, checkpoint=tmp_path)
    assert first_difference(result, resumed) is None
    assert 0 < resumed.provenance["fits_made"] < result.provenance["fits_made"]
    again = starfold.recover(X, config=QUICK, checkpoint=tmp_path)
    assert first_difference(result, again) is None and again.provenance["fits_made"] == 0


def test_a_calibration_resumes(result, tmp_path, full_disk, monkeypatch):
    config = quick(alpha=0.2, n_null_max=4)
    with full_disk(3):
        starfold.null_test(X, result, config=config, checkpoint=tmp_path)
    monkeypatch.undo()
    resumed = starfold.null_test(X, result, config=config, checkpoint=tmp_path)
    assert first_difference(resumed, starfold.null_test(X, result, config=config)) is None


@pytest.mark.slow
def test_a_killed_run_resumes(result, tmp_path):
    code = (
        "from tests.helpers import *; import starfold_gpu as s, starfold_gpu.engines.cpu as c\n"
        f"c.BUSY_ROWS = 1; s.recover(blobs()[0], config=QUICK, checkpoint={str(tmp_path)!r})"
    )
    for files in (3, 9):
        with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as process:
            while len(list(tmp_path.glob("batch-*"))) < files and process.poll() is None:
                time.sleep(0.001)
            time.sleep(random.Random(files).uniform(0, 0.01))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    assert first_difference(result, starfold.recover(X, config=QUICK, checkpoint=tmp_path)) is None


def test_another_runs_checkpoint_is_refused_by_name(tmp_path, monkeypatch):
    starfold.recover(X, config=QUICK, checkpoint=tmp_path)
    for change, words in (
        ({"X": X + 1}, "another table"),
        ({"X_err": X**2}, "another table of errors"),
        ({"config": quick(n_trials=10)}, "another configuration, in Config.n_trials"),
        ({"random_state": 1}, "another random_state"),
    ):
        with pytest.raises(ValueError, match=words):
            starfold.recover(**{"X": X, "config": QUICK, "checkpoint": tmp_path} | change)
    with (
        FileLock(tmp_path / cache.LOCK),
        pytest.raises(ValueError, match="another run is writing"),
    ):
        starfold.recover(X, config=QUICK, checkpoint=tmp_path)
    os.truncate(next(tmp_path.glob("batch-*")), 100)
    with pytest.raises(ValueError, match="damaged: delete it"):
        starfold.recover(X, config=QUICK, checkpoint=tmp_path)
    monkeypatch.setattr("starfold_gpu.api.runs.__version__", "9")
    with pytest.raises(ValueError, match="another version"):
        starfold.recover(X, config=QUICK, checkpoint=tmp_path)


def test_a_table_past_the_memory_is_refused_before_the_work(monkeypatch):
    monkeypatch.setattr(cpu, "free_host_bytes", lambda: 2**26)
    with pytest.raises(MemoryError, match=r"about [\d,]+ rows would fit.*search_rows"):
        starfold.recover(blobs(30_000)[0], engine="cpu")


@pytest.mark.slow
def test_dask_workers_give_the_same_bits_though_one_is_killed(result, tmp_path):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        spread = starfold.recover(X, config=QUICK, client=client, engine="cpu")
        assert spread.provenance["dask"]["workers"] == 2
        assert first_difference(result, spread) is None

        victim, killed = next(iter(client.run(os.getpid).values())), threading.Event()

        def kill_midway():
            while len(list(tmp_path.glob("batch-*"))) < 2:
                time.sleep(0.001)
            os.kill(victim, signal.SIGKILL)
            killed.set()

        threading.Thread(target=kill_midway, daemon=True).start()
        survivor = starfold.recover(
            X, config=QUICK, client=client, engine="cpu", checkpoint=tmp_path
        )
        assert killed.is_set() and first_difference(result, survivor) is None
