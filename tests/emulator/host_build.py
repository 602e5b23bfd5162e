"""Builds a kernel's CUDA text with g++, and runs it thread by thread in a shuffled order."""

import ctypes
import functools
import hashlib
import math
import os
import random
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from starfold_gpu.engines.cuda_text import cuda_text
from starfold_gpu.engines.language import Kernel

CACHE = Path(__file__).parents[2] / "build" / "host-kernels"
FLAGS = ("-std=c++20", "-O2", "-march=native", "-ffp-contract=off", "-shared", "-fPIC", "-w")
SANITIZE = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")

_order = random.Random(0)


@functools.cache
def _build(kernel: Kernel, dims: int, sanitize: bool) -> ctypes.PyDLL:
    text = (
        Path(__file__).with_name("host_prelude.h").read_text()
        + cuda_text(kernel, dims)
        + 'extern "C" int run(const long long* words, long long count, const long long* shape)'
        + f"{{ return run_threads(launch_{kernel.name}, words, count, shape); }}"
    )
    flags = FLAGS + SANITIZE * sanitize
    path = CACHE / f"{kernel.name}_{hashlib.sha256(repr((text, flags)).encode()).hexdigest()}.so"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            command = ["g++", *flags, "-x", "c++", "-", "-o", f"{folder}/kernel.so"]
            plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
            subprocess.run(command, input=text, text=True, check=True, env=plain)
            os.replace(f"{folder}/kernel.so", path)
    return ctypes.PyDLL(str(path))  # holds the GIL, as the thread's index is a global


def run_on_host(
    kernel: Kernel,
    dims: int,
    blocks: int,
    block: int,
    words: list[int],
    *,
    sanitize: bool = False,
    only: range | None = None,
) -> None:
    """Run every thread of a launch, or `only` some."""
    threads = blocks * block
    if only is None:
        stride = _order.randrange(threads)
        while math.gcd(stride, threads) != 1:
            stride += 1
        order = _order.randrange(threads), stride, threads
    else:
        order = only.start, only.step, len(only)
    packed, shape = np.array(words, np.int64), np.array([block, threads, *order], np.int64)
    if _build(kernel, dims, sanitize).run(packed.ctypes, ctypes.c_int64(len(words)), shape.ctypes):
        raise TypeError(f"{kernel.name} does not take {len(words)} arguments")
