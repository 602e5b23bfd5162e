"""Compiles a kernel's CUDA text with NVRTC, through a disk cache.

`cupy.RawKernel` would do both, but it always adds `-ftz=true`, and a GPU that flushes subnormal
numbers to zero no longer gives the CPU's bits.
"""

import functools
import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from cupy.cuda import nvrtc

from starfold_gpu.atomic import replacing
from starfold_gpu.engines.cuda_text import cuda_text
from starfold_gpu.engines.language import Kernel
from starfold_gpu.progress import announce_compiling

# No fused multiply-add but those written out: the CPU makes no others either.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true")


def run_nvrtc(text: str, architecture: str, *more_options: str) -> tuple[bytes, str]:
    """The machine code and the compiler's log. It needs no device."""
    program = nvrtc.createProgram(text, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"-arch=sm_{architecture}", *more_options))
        # CuPy drops the last byte, a zero, as it would from a string. A file needs it.
        return nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"{error}: {nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


@functools.cache
def _spare_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="starfold-")


def _store(folder: Path, stem: str, binary: bytes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(path := folder / f"{stem}_{_digest(binary)}.cubin") as staging:
        staging.write_bytes(binary)
    return path


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def build_cubin(kernel: Kernel, dims: int, architecture: str) -> Path:
    """The compiled file, in CuPy's cache folder. `architecture` is as in "90".

    A file's name ends in the digest of its content, so that a damaged one is built again.
    """
    text = cuda_text(kernel, dims)
    key = _digest(repr((text, OPTIONS, architecture, nvrtc.getVersion())).encode())
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    stem = f"starfold_{kernel.name}_{key}"
    with suppress(OSError):
        for path in folder.glob(f"{stem}_*.cubin"):
            if path.stem.endswith(_digest(path.read_bytes())):
                return path
    announce_compiling()
    binary, _ = run_nvrtc(text, architecture)
    try:
        return _store(folder, stem, binary)
    except OSError:  # a read-only home, as in a cluster's container
        return _store(Path(_spare_folder().name), stem, binary)
