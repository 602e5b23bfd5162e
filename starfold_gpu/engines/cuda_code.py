"""Compiles a kernel's CUDA text with NVRTC, through a disk cache.

`cupy.RawKernel` would do both, but it always adds `-ftz=true`, and a GPU that flushes subnormal
numbers to zero no longer gives the CPU's bits.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from cupy.cuda import nvrtc

from starfold_gpu.atomic import replacing
from starfold_gpu.engines.binding import Variant
from starfold_gpu.engines.cuda_text import cuda_text, text_digest
from starfold_gpu.progress import announce_compiling

# No fused multiply-add but those written out: the CPU makes no others either.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true")


def run_nvrtc(text: str, architecture: str, *more_options: str) -> tuple[bytes, str]:
    """The machine code and the compiler's log. It needs no device."""
    program = nvrtc.createProgram(text, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"-arch=sm_{architecture}", *more_options))
        # CuPy drops the last byte, a zero, as it would from a string. The ELF needs it.
        return nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        raise RuntimeError(f"{error}: {nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


def cache_folder() -> Path | None:
    """CuPy's, or None if it is told to keep nothing on the disk."""
    if os.environ.get("CUPY_CACHE_IN_MEMORY") == "1":
        return None
    return Path(os.path.expanduser(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")))


def store(path: Path, content: bytes) -> bool:
    """Whether the file could be written. In a cluster's container, the home may be read-only."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as staging:
            staging.write_bytes(content)
    except OSError:
        return False
    return True


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def build_cubin(variant: Variant, architecture: str) -> bytes:
    """The machine code. `architecture` is as in "90".

    A cached file's name ends in the digest of its content, so that a damaged one is built again.
    """
    key = digest(repr((text_digest(variant), OPTIONS, architecture, nvrtc.getVersion())).encode())
    folder, stem = cache_folder(), f"starfold_{variant.kernel.name}_{key}"
    with suppress(OSError):
        for path in folder.glob(f"{stem}_*.cubin") if folder else ():
            if path.stem.endswith(digest(binary := path.read_bytes())):
                return binary
    announce_compiling()
    binary, _ = run_nvrtc(cuda_text(variant), architecture)
    if folder:
        store(folder / f"{stem}_{digest(binary)}.cubin", binary)
    return binary
