"""Choosing an engine, saying why one cannot run, and behaving well in the user's process."""

import ctypes
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import starfold_gpu as starfold
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.engines import diagnosis
from starfold_gpu.engines.diagnosis import Driver
from starfold_gpu.engines.language import row_width
from starfold_gpu.fitting.primitives.kdtree import number_rows
from tests import probes
from tests.helpers import ROOT, blobs, require_cuda_tools, run_python


def machine(monkeypatch, driver, builds):
    monkeypatch.setattr(diagnosis, "find_driver", lambda: driver)
    monkeypatch.setattr(diagnosis, "installed_version", builds.get)


@pytest.mark.parametrize(
    ("driver", "builds", "words"),
    [
        (Driver(11, 0), {"cupy-cuda12x": "14.2"}, "too old.*525"),
        (Driver(12, 803), {}, "CUDA error 803"),
        (Driver(12, 0), {}, "not installed.*cupy-cuda12x"),
        (Driver(12, 0), {"cupy-cuda13x": "14.2"}, "wrong build.*uninstall -y cupy-cuda13x.*12x"),
        (Driver(13, 0), {"cupy-cuda12x": "14.2", "cupy-cuda13x": "14.2"}, "several CuPy builds"),
        (Driver(13, 0), {"cupy-cuda13x": "13.6"}, "version 13.6"),
        (Driver(13, 0, 70), {}, "not installed.*cupy-cuda12x"),
        (Driver(13, 0, 75), {}, "not installed.*cupy-cuda13x"),
        (Driver(13, 0, 70), {"cupy-cuda13x": "14.2"}, "sm_70.*uninstall -y cupy-cuda13x.*12x"),
    ],
)
def test_an_unusable_gpu_is_explained(monkeypatch, driver, builds, words):
    machine(monkeypatch, driver, builds)
    with pytest.warns(RuntimeWarning, match=words), open_engine("auto", 1) as engine:
        assert engine.name == "cpu"
    with pytest.raises(ImportError, match=words):
        starfold.fit(blobs()[0], starfold.Params(), engine="cupy")


def test_the_driver_is_asked_for_the_cards_capability(tmp_path, monkeypatch):
    require_cuda_tools()
    source = """extern "C" {
      int cuInit(unsigned) { return 0; }
      int cuDriverGetVersion(int* version) { *version = 13020; return 0; }
      int cuDeviceGet(int* card, int ordinal) { *card = 5 + ordinal; return 0; }
      int cuDeviceGetAttribute(int* value, int which, int card) {
        *value = card != 5 ? -1 : which == 75 ? 7 : which == 76 ? 2 : -1;
        return 0;
      }
    }"""
    command = ["g++", "-shared", "-x", "c++", "-", "-o", tmp_path / "driver.so"]
    subprocess.run(command, input=source, text=True, check=True)
    library = ctypes.CDLL(str(tmp_path / "driver.so"))
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    assert diagnosis.find_driver() == Driver(13, 0, 72)


@pytest.mark.parametrize(
    ("card", "version", "targets", "words"),
    [
        (120, (12, 4), (50, 70, 90), r"NVRTC 12.4 .*sm_120.*upgrade .cuda-toolkit\[nvrtc\]==12"),
        (70, (13, 0), (75, 90, 120), "NVRTC 13.0 .*sm_70.*build for CUDA 12"),
    ],
)
def test_a_compiler_that_lacks_the_card_is_explained(monkeypatch, card, version, targets, words):
    require_cuda_tools()
    from cupy.cuda import nvrtc

    machine(monkeypatch, Driver(13, 0, card), {"cupy": "14.2"})
    monkeypatch.setattr(nvrtc, "getVersion", lambda: version)
    monkeypatch.setattr(nvrtc, "getSupportedArchs", lambda: targets)
    with pytest.raises(ImportError, match=words):
        open_engine("cupy", 1)


def test_a_cache_that_cupy_cannot_make_is_explained():
    require_cuda_tools()
    finished = run_python(
        "from starfold_gpu.engines import diagnosis\n"
        "diagnosis.find_driver = lambda: diagnosis.Driver(13, 0)\n"
        "print(diagnosis.cupy_problem().remedy)",
        CUPY_CACHE_DIR=str(ROOT / "pyproject.toml" / "below a file"),
    )
    assert finished.stdout.startswith("set CUPY_CACHE_DIR")


def test_a_missing_nvrtc_is_explained(monkeypatch):
    require_cuda_tools()
    from cupy import cuda

    def absent():
        raise RuntimeError("libnvrtc.so.13: cannot open shared object file")

    machine(monkeypatch, Driver(13, 0), {"cupy-cuda13x": "14.2"})
    monkeypatch.setattr(cuda.nvrtc, "getVersion", absent)
    assert "NVRTC" in diagnosis.cupy_problem().cause and "[ctk]" in diagnosis.cupy_problem().remedy


@pytest.mark.filterwarnings("error")
def test_with_no_gpu_auto_is_the_cpu(monkeypatch):
    machine(monkeypatch, Driver(13, 100), {})
    with open_engine("auto", None) as engine:
        assert engine.name == "cpu"


def test_a_launch_refuses_the_wrong_array(engine):
    with pytest.raises(TypeError, match="order must be int32"):
        engine.launch(number_rows, (2, 2), engine.empty((2, 2), "i8"))


@pytest.mark.parametrize("axes", [1, 2, 3, 4, 5, 10])
def test_rows_are_gathered_and_stored_in_pieces(engine, axes):
    generator = np.random.default_rng(axes)
    table, rows = generator.random((48, row_width(axes)), "f4"), generator.integers(48, size=48)
    assert np.array_equal(probes.rows_taken(engine, table, rows, axes), table[rows, :axes])


def test_importing_and_running_change_no_global_state():
    run_python(
        "import sys, os, random, threading, numpy as np\n"
        "state = lambda: (dict(os.environ), random.getstate(), np.geterr(),\n"
        "    np.random.get_state()[1].tolist(), threading.active_count())\n"
        "before = state()\n"
        "import starfold_gpu as s\n"
        "assert not {'numba', 'optuna', 'scipy'} & set(sys.modules)\n"
        "s.fit(np.random.default_rng(0).normal(size=(60, 2)), s.Params(), engine='cpu')\n"
        "assert not {'cupy', 'cuml', 'umap', 'hdbscan'} & set(sys.modules)\n"
        "assert state() == before"
    )


@pytest.mark.slow
@pytest.mark.parametrize("rows", [6000, 300_000])
def test_ctrl_c_stops_a_run(result, rows):
    """Uninterrupted, these runs take from half a minute to many."""
    code = (
        "import starfold_gpu as s, numpy as np\n"
        f"x = np.random.default_rng(0).normal(size=({rows}, 8)); s.recover; print(flush=True)\n"
        "s.recover(x, engine='cpu')"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    command = [sys.executable, "-c", code]
    with subprocess.Popen(command, cwd=ROOT, preexec_fn=restore, **pipes) as process:
        process.stdout.readline()
        time.sleep(4)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=15)[1]
        finally:
            process.kill()
