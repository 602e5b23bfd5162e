"""A GPU's test of itself against the CPU, on stand-ins that are sound, wrong or broken."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.devices.choice import open_engine
from tests.helpers import QUICK, blobs, emulated_gpu, require_cuda_tools, run_command, run_python

pytestmark = pytest.mark.filterwarnings("error:Running on the CPU")


@pytest.fixture(autouse=True)
def self_test(tmp_path, monkeypatch):
    require_cuda_tools()
    from starfold_gpu.devices import self_test

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("CUPY_CACHE_IN_MEMORY", raising=False)
    monkeypatch.setattr(self_test, "_unsaved", {})
    return self_test


def new_gpu(**options):
    return emulated_gpu(trusted=False, fast=True, **options)


def chosen(name="auto"):
    with open_engine(name, 1) as engine:
        return engine.name


def is_tested(device):
    """Whether opening an engine, which must then be the GPU's, runs the checks."""
    before = device.counts["launches"]
    assert chosen() == "cupy"
    return device.counts["launches"] > before


def flip_a_bit(arrays):
    """The lowest one, in the first element of the kernel's last array."""
    arrays[-1].reshape(-1).view(np.uint8)[0] ^= 1


def refuse_to_launch(_):
    raise RuntimeError("CUDA_ERROR_LAUNCH_FAILED: unspecified launch failure")


def test_a_sound_gpu_is_tested_once_and_later_processes_remember():
    with new_gpu() as device:
        assert is_tested(device) and not is_tested(device)
    assert {"run_epoch", "select_core_distances"} <= device.kernels and device.used == 0
    run_python(
        "import sys; from starfold_gpu.devices.choice import open_engine\n"
        "from tests.emulator import emulated_gpu\n"
        "with emulated_gpu(trusted=False) as device, open_engine('auto', 1) as engine:\n"
        "    assert engine.name == 'cupy' and not device.kernels\n"
        "assert 'starfold_gpu.devices.stage_checks' not in sys.modules"
    )


def test_another_card_driver_or_version_is_tested_anew(self_test, monkeypatch, tmp_path):
    with new_gpu() as device:
        assert is_tested(device)
        device.properties["uuid"] = bytes(range(16))
        assert is_tested(device)
        device.driver_version += 10
        assert is_tested(device)
        (release := tmp_path / "version").write_text("NVRM version: 580.65.06\n")
        monkeypatch.setattr(self_test, "_DRIVER_RELEASE", release)
        assert is_tested(device)
        monkeypatch.setattr(self_test, "__version__", "99")
        assert is_tested(device) and not is_tested(device)


@pytest.mark.parametrize(
    ("kernel", "fault", "words"),
    [
        ("deal_values", flip_a_bit, r'"copies" differs from the CPU\'s, at copies\[1\]\[0, 0, 0\]'),
        ("list_neighbours", flip_a_bit, '"neighbours" differs'),
        ("write_numbers", refuse_to_launch, '"launching" raised .*LAUNCH_FAILED'),
        ("run_epoch", refuse_to_launch, '"layout" raised .*LAUNCH_FAILED'),
    ],
)
def test_a_faulty_gpu_is_not_used_and_its_stage_is_named(result, kernel, fault, words):
    with new_gpu(faults={kernel: fault}) as device:
        with pytest.warns(RuntimeWarning, match=words):
            found = starfold.recover(blobs()[0], config=QUICK)
        launches = device.counts["launches"]
        with pytest.raises(ImportError, match=words):
            starfold.recover(blobs()[0], config=QUICK, engine="cupy")
    assert found.provenance["engine_resolved"] == "cpu" and first_difference(result, found) is None
    assert device.counts["launches"] == launches


def test_the_cuml_engine_needs_it_too(monkeypatch):
    monkeypatch.setattr("starfold_gpu.engines.cuml.import_cuml", lambda: None)
    with new_gpu(faults={"deal_values": flip_a_bit}), pytest.raises(ImportError, match="copies"):
        chosen("cuml")


def test_a_full_card_is_tested_again_when_it_has_room(tmp_path):
    with new_gpu(memory=50_000) as device:
        with pytest.warns(RuntimeWarning, match="no free memory"):
            assert chosen() == "cpu"
        assert not list(tmp_path.iterdir())
        device.memory = device.claimed = 2**33
        assert is_tested(device)


@pytest.mark.parametrize(
    "damage",
    [
        lambda whole: whole[:-9],
        lambda _: b"",
        lambda _: b"\xff\x00\xfe" * 9,
        lambda _: b"[]",
        lambda whole: whole.replace(b'""', b"null"),
        lambda whole: whole.replace(b"Emulated", b"Another"),
    ],
)
def test_a_damaged_record_is_made_again(tmp_path, damage):
    with new_gpu() as device:
        chosen()
        (record,) = tmp_path.iterdir()
        record.write_bytes(damage(whole := record.read_bytes()))
        assert is_tested(device) and record.read_bytes() == whole


@pytest.mark.parametrize("variable", ["CUPY_CACHE_DIR", "CUPY_CACHE_IN_MEMORY"])
def test_with_nowhere_to_write_the_process_remembers(tmp_path, monkeypatch, variable):
    (file := tmp_path / "file").touch()  # below which not even root can write
    monkeypatch.setenv(variable, str(file / "cache") if variable == "CUPY_CACHE_DIR" else "1")
    with new_gpu() as device:
        assert is_tested(device) and not is_tested(device)
    assert list(tmp_path.iterdir()) == [file]


def test_threads_share_one_test(capsys):
    with new_gpu(), ThreadPoolExecutor(3) as threads:
        assert list(threads.map(chosen, ["auto"] * 3)) == ["cupy"] * 3
    assert capsys.readouterr().err.count("testing this GPU") == 1


@pytest.mark.slow
def test_two_processes_at_once_leave_one_whole_record(tmp_path):
    """Each waits inside its checks until the other is there too."""
    (meeting := tmp_path / "meeting").mkdir()
    code = f"""
import os, pathlib, time
from starfold_gpu.devices.choice import open_engine
from tests.emulator import emulated_gpu
def meet(_):
    (folder := pathlib.Path({str(meeting)!r})).joinpath(str(os.getpid())).touch()
    for _ in range(6000):
        if len(os.listdir(folder)) == 2:
            return
        time.sleep(0.05)
    raise TimeoutError
with emulated_gpu(trusted=False, fast=True, faults=dict(run_epoch=meet)):
    open_engine("cupy", 1).close(wait=True)
"""
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run_python, [code] * 2))
    (record,) = set(tmp_path.iterdir()) - {meeting}
    assert json.loads(record.read_text())["failure"] == ""


def test_the_doctor_tests_again_and_later_runs_follow_it():
    with new_gpu() as device:
        chosen()
        device.faults["deal_values"] = flip_a_bit
        done = run_command("doctor")
        assert done.code == 1 and 'failed its self-test: the stage "copies"' in done.output
        device.faults.clear()
        with pytest.warns(RuntimeWarning, match="copies"):
            assert chosen() == "cpu"
        assert run_command("doctor").code == 0 and not is_tested(device)


@pytest.mark.slow
def test_a_dask_worker_tests_its_gpu(result):
    from distributed import Client

    options = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with new_gpu(faults={"deal_values": flip_a_bit}), Client(**options) as client:
        with pytest.warns(RuntimeWarning, match="copies"):
            found = starfold.recover(blobs()[0], config=QUICK, client=client)
        with pytest.raises(ImportError, match="copies"):
            starfold.recover(blobs()[0], config=QUICK, engine="cupy", client=client)
    assert found.provenance["engine_resolved"] == "cpu" and first_difference(result, found) is None


def test_with_no_gpu_none_of_it_is_loaded():
    run_python(
        "import sys; from starfold_gpu.devices.choice import open_engine\n"
        "from starfold_gpu.engines import diagnosis\n"
        "diagnosis.find_driver = lambda: diagnosis.Driver(13, 100)\n"
        "open_engine('auto', 1).close(wait=True)\n"
        "unwanted = 'cupy', 'starfold_gpu.method', 'starfold_gpu.devices.self_test'\n"
        "assert not set(unwanted) & set(sys.modules)"
    )
