"""The checks of GPU code that need no GPU. None of them proves a launch on a device."""

import ctypes
import functools
import re
import struct
from unittest import mock

import numpy as np
import pytest

from starfold_gpu.devices.choice import open_engine
from starfold_gpu.devices.differences import first_difference
from starfold_gpu.engines.binding import Variant
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.primitives.shortlist import SHORT
from tests.emulator import device, programs
from tests.helpers import all_kernels, emulated_gpu, require_cuda_tools
from tests.simulator.machine import Fault
from tests.simulator.ptx import compile_to_ptx

HOT = (
    "run_epoch",
    "collect_nearest",
    "select_core_distances",
    "nearest_other_component",
    "sample_edges",
    "select_high_ranks",
    "collect_in_ellipsoids",
)
COMPILED_IN = {"collect_nearest": SHORT}
# Arrays that are indexed at run time, by kernels that run once in a fit.
SCRATCH_BYTES = {
    "sample_edges": 512,
    "select_core_distances": 1536,
    "select_high_ranks": 1536,
    "collect_nearest": 2048,
    "collect_in_ellipsoids": 1152,
}


@pytest.fixture(autouse=True)
def _cuda_tools():
    require_cuda_tools()


def assembler_report(kernel, dims, architecture):
    from starfold_gpu.engines.cuda_code import run_nvrtc
    from starfold_gpu.engines.cuda_text import cuda_text

    verbose = "--ptxas-options=-v", "--no-cache"
    lengths, compiled_in = (dims,) * len(kernel.fixed_axes), COMPILED_IN.get(kernel.name, dims)
    text = cuda_text(Variant(kernel, compiled_in, kernel.lanes if kernel.packets else 1, lengths))
    binary, report = run_nvrtc(text, architecture, *verbose)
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
        widths = (
            (2, 7, 10)
            if kernel.name in ("run_epoch", "fill_pool")
            else (10,)
            if kernel.fixed_axes
            else (0,)
        )
        for dims in widths:
            report = assembler_report(kernel, dims, architecture)
            assert re.findall(r"(\d+) bytes spill", report) == ["0", "0"], kernel.name
            if kernel.name in HOT:
                frame = int(re.search(r"(\d+) bytes stack frame", report)[1])
                assert frame <= SCRATCH_BYTES.get(kernel.name, 0), kernel.name


def test_compiled_kernels_are_cached(tmp_path, monkeypatch):
    from starfold_gpu.engines.cuda import write_numbers
    from starfold_gpu.engines.cuda_code import build_cubin

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    binary = build_cubin(Variant(write_numbers), "90")
    (path,) = tmp_path.iterdir()
    written = path.stat()
    assert binary.startswith(b"\x7fELF") and b"launch_write_numbers" in binary
    assert (
        build_cubin(Variant(write_numbers), "90") == binary and path.stat().st_ino == written.st_ino
    )
    assert build_cubin(Variant(write_numbers), "80") != binary


def test_a_changed_constant_is_compiled_anew(monkeypatch):
    from starfold_gpu.engines.cuda_text import text_digest
    from starfold_gpu.fitting.primitives import principal_axes

    variant = Variant(principal_axes.add_noise)
    before = text_digest(variant)
    assert text_digest(variant._replace(dims=3)) != before
    monkeypatch.setattr(principal_axes, "NOISE", 0.5)
    assert text_digest(variant) != before


def test_with_cupys_cache_in_memory_nothing_is_written(tmp_path, monkeypatch):
    from starfold_gpu.engines import cuda

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CUPY_CACHE_IN_MEMORY", "1")
    module = mock.Mock(spec=cuda.cupy.cuda.Module)
    monkeypatch.setattr(cuda.cupy.cuda, "Module", lambda: module)
    monkeypatch.setattr(cuda.cupy.cuda, "Device", lambda _: mock.Mock(compute_capability="90"))
    cuda._compiled.__wrapped__(Variant(cuda.write_numbers), 0)
    (binary,), (name,) = module.load.call_args.args, module.get_function.call_args.args
    assert binary.startswith(b"\x7fELF") and name.encode() in binary
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("packets", [True, False])
def test_every_kernel_gives_the_cpus_bits_with_its_lanes_apart_and_its_indices_checked(
    packets, tmp_path, monkeypatch
):
    from starfold_gpu.engines.cuda import CupyEngine

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))  # so no earlier self-test is remembered
    monkeypatch.delenv("CUPY_CACHE_IN_MEMORY", raising=False)
    monkeypatch.setattr(CupyEngine, "packets", packets)
    with emulated_gpu(strict=True, trusted=False) as gpu:
        open_engine("cupy", 1).close(wait=True)
    unused = set() if packets else {"select_high_ranks"}
    assert gpu.kernels == {kernel.name for kernel in all_kernels()} - unused


def test_an_index_outside_its_axis_is_caught_within_its_array():
    from starfold_gpu.engines.cuda import write_numbers

    with emulated_gpu(strict=True), open_engine("cupy", 1) as engine:
        numbers = engine.empty((2, 4), "i8")
        with pytest.raises(Fault, match="trapped"):
            engine.launch(write_numbers, (1, 5), numbers)


def test_packets_give_the_same_bits_on_cards_without_a_warp_reduction(cpu, monkeypatch):
    def span(engine):
        return spanning_trees(engine, engine.upload(points, "f4"), [280])

    points = np.random.default_rng(0).normal(size=(1, 299, 2))
    monkeypatch.setattr(
        programs, "compile_to_ptx", functools.partial(compile_to_ptx, architecture="75")
    )
    monkeypatch.setattr(device, "program_of", functools.cache(programs.program_of.__wrapped__))
    with emulated_gpu(), open_engine("cupy", 1) as engine:
        assert first_difference(span(cpu), span(engine)) is None


def test_offsets_pass_2_to_the_31():
    """The arrays' addresses are shifted back, so that only their far end has to exist."""
    from starfold_gpu.engines.numba_code import compile_kernel
    from starfold_gpu.fitting.primitives.kdtree import number_rows

    entries, rows = 2**25 + 3, 128
    stop = ctypes.c_int32(0)
    for compiler in ("cuda", "cpu"):
        last = np.full(rows, -1, np.int32)
        array = [last.ctypes.data - 4 * (entries - 1) * rows, entries, rows]
        if compiler == "cuda":
            words = [0, last, (entries - 1) * rows, entries, rows, *array]  # `last` may be touched
            programs.program_of(Variant(number_rows)).launch(1, rows, words)
        else:
            block = (0, 1), (entries - 1, entries), (0, rows)
            compile_kernel(number_rows, 0)(*block, np.array(array), ctypes.addressof(stop))
        assert np.array_equal(last, np.arange(rows))


def test_a_damaged_or_unwritable_cache_of_machine_code_is_no_error(tmp_path, monkeypatch):
    require_cuda_tools()
    from starfold_gpu.engines.cuda import write_numbers
    from starfold_gpu.engines.cuda_code import build_cubin

    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path))
    whole = build_cubin(Variant(write_numbers), "90")
    (path,) = tmp_path.iterdir()
    path.write_bytes(whole[:100])
    assert build_cubin(Variant(write_numbers), "90") == whole
    monkeypatch.setenv("CUPY_CACHE_DIR", str(path / "below a file"))
    assert build_cubin(Variant(write_numbers), "90") == whole
