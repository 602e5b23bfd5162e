"""The checks of GPU code that need no GPU. None of them proves a launch on a device."""

import ctypes
import re
import struct
import subprocess
from unittest import mock

import numpy as np
import pytest

from tests.helpers import all_kernels, require_cuda_tools, run_python

HOT = (
    "run_epoch",
    "collect_nearest",
    "select_core_distances",
    "nearest_other_component",
    "sample_edges",
)
# Arrays that are indexed at run time, by kernels that run once in a fit.
SCRATCH_BYTES = {"sample_edges": 512, "select_core_distances": 1536}


@pytest.fixture(autouse=True)
def _cuda_tools():
    require_cuda_tools()


def assembler_report(kernel, dims, architecture):
    from starfold_gpu.engines.cuda_code import run_nvrtc
    from starfold_gpu.engines.cuda_text import cuda_text

    verbose = "--ptxas-options=-v", "--no-cache"
    binary, report = run_nvrtc(cuda_text(kernel, dims), architecture, *verbose)
    assert binary.startswith(b"\x7fELF")
    # A whole ELF file ends with a table of headers.
    segments, sections = struct.unpack_from("<QQ", binary, 32)
    sizes = struct.unpack_from("<4H", binary, 54)
    assert len(binary) >= max(segments + sizes[0] * sizes[1], sections + sizes[2] * sizes[3])
    return report


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["80", "90"])
def test_every_kernel_compiles_and_none_spills(architecture):
    kernels = all_kernels()
    assert set(HOT) <= {kernel.name for kernel in kernels}
    for kernel in kernels:
        for dims in (2, 7, 10) if kernel.name == "run_epoch" else (0,):
            report = assembler_report(kernel, dims, architecture)
            assert re.findall(r"(\d+) bytes spill", report) == ["0", "0"], kernel.name
            if kernel.name in HOT:
                frame = int(re.search(r"(\d+) bytes stack frame", report)[1])
                assert frame <= SCRATCH_BYTES.get(kernel.name, 0), kernel.name


def test_compiled_kernels_are_cached(tmp_path, monkeypatch):
    from starfold_gpu.engines.cuda import write_numbers
    from starfold_gpu.engines.cuda_code import build_cubin

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    binary = build_cubin(write_numbers, 0, "90")
    (path,) = tmp_path.iterdir()
    written = path.stat()
    assert binary.startswith(b"\x7fELF") and b"launch_write_numbers" in binary
    assert build_cubin(write_numbers, 0, "90") == binary and path.stat().st_ino == written.st_ino
    assert build_cubin(write_numbers, 0, "80") != binary


def test_with_cupys_cache_in_memory_nothing_is_written(tmp_path, monkeypatch):
    from starfold_gpu.engines import cuda

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "1")
    module = mock.Mock(spec=cuda.cupy.cuda.Module)
    monkeypatch.setattr(cuda.cupy.cuda, "Module", lambda: module)
    monkeypatch.setattr(cuda.cupy.cuda, "Device", lambda _: mock.Mock(compute_capability="90"))
    cuda._compiled.__wrapped__(cuda.write_numbers, 0, 0)
    (binary,), (name,) = module.load.call_args.args, module.get_function.call_args.args
    assert binary.startswith(b"\x7fELF") and name.encode() in binary
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_every_kernel_gives_the_cpus_bits_under_address_sanitizer():
    command = ["g++", "-print-file-name=libasan.so"]
    sanitizer = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    finished = run_python(
        "from tests.emulator import emulated_gpu\n"
        "from starfold_gpu.devices.choice import open_engine\n"
        "with emulated_gpu(sanitize=True, trusted=False) as device:\n"
        "    open_engine('cupy', 1).close(wait=True)\n"
        "print(*device.kernels)",
        LD_PRELOAD=f"{sanitizer} libstdc++.so.6",
        ASAN_OPTIONS="detect_leaks=0",
        CUPY_CACHE_IN_MEMORY="1",  # so that no earlier self-test is remembered
    )
    assert set(finished.stdout.split()) == {kernel.name for kernel in all_kernels()}


def test_offsets_pass_2_to_the_31():
    """The arrays' addresses are shifted back, so that only their far end has to exist."""
    from starfold_gpu.engines.numba_code import compile_kernel
    from starfold_gpu.fitting.primitives.kdtree import number_rows
    from tests.emulator.host_build import run_on_host

    entries, rows = 2**25 + 3, 128
    stop = ctypes.c_int32(0)
    for device in ("cuda", "cpu"):
        last = np.full(rows, -1, np.int32)
        array = [last.ctypes.data - 4 * (entries - 1) * rows, entries, rows]
        if device == "cuda":
            threads = range((entries - 1) * rows, entries * rows)
            run_on_host(number_rows, 0, entries, rows, [0, 0, entries, rows, *array], only=threads)
        else:
            block = (0, 1), (entries - 1, entries), (0, rows)
            compile_kernel(number_rows, 0)(*block, np.array(array), ctypes.addressof(stop))
        assert np.array_equal(last, np.arange(rows))


def test_a_damaged_or_unwritable_cache_of_machine_code_is_no_error(tmp_path, monkeypatch):
    require_cuda_tools()
    from starfold_gpu.engines.cuda import write_numbers
    from starfold_gpu.engines.cuda_code import build_cubin

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    whole = build_cubin(write_numbers, 0, "90")
    (path,) = tmp_path.iterdir()
    path.write_bytes(whole[:100])
    assert build_cubin(write_numbers, 0, "90") == whole
    monkeypatch.setenv("CUPY_CACHE_DIR", str(path / "below a file"))
    assert build_cubin(write_numbers, 0, "90") == whole
