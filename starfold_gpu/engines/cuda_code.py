"""Compiles a kernel's CUDA text with NVRTC, through a disk cache.

`cupy.RawKernel` would do both, but it always adds `-ftz=true`, and a GPU that flushes subnormal
numbers to zero no longer gives the CPU's bits.
"""

import hashlib
import os
import tempfile
from pathlib import Path

from cupy.cuda import compiler, nvrtc

from starfold_gpu.engines.cuda_text import cuda_text
from starfold_gpu.engines.language import Kernel
from starfold_gpu.progress import announce_compiling

# No fused multiply-add but those written out: the CPU makes no others either.
OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true")


def build_cubin(kernel: Kernel, dims: int, architecture: str) -> Path:
    """The compiled file, in CuPy's cache folder. `architecture` is as in "90"."""
    text = cuda_text(kernel, dims)
    key = hashlib.sha256(repr((text, OPTIONS, architecture, nvrtc.getVersion())).encode())
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    path = folder / f"starfold_{kernel.name}_{key.hexdigest()[:24]}.cubin"
    if not path.exists():
        announce_compiling()
        binary, _ = compiler.compile_using_nvrtc(text, OPTIONS, arch=architecture)
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as partial:
            partial.write(binary)
        os.replace(partial.name, path)
    return path
