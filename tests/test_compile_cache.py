"""The cache of compiled code saves time, and nothing that befalls it stops a run."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.helpers import ROOT

PROGRAM = """
from typing import Annotated

import numpy as np

from starfold_gpu.engines.cpu import CpuEngine
from starfold_gpu.engines.host_code import host_function
from starfold_gpu.engines.language import I64, kernel
from starfold_gpu.engines.numba_code import compile_kernel

@kernel()
def count_up(_: int, row: int, counts: Annotated[I64, "row"]) -> None:
    counts[row] = row + 0x1122334455

@host_function
def last(values):
    return values[-1] ^ 0x1122334400

with CpuEngine(1) as engine:
    counts = engine.empty((4,), np.int64)
    engine.launch(count_up, (1, 4), counts)
hits = compile_kernel(count_up, 0).stats.cache_hits, last.stats.cache_hits
print(last(counts), *map(len, hits))
"""
COMPILED, LOADED = "88 0 0\n", "88 1 1\n"


def run(folder, preamble="", **environment):
    (folder / "program.py").write_text(preamble + PROGRAM)
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_", "MPL"))}
    finished = subprocess.run(
        [sys.executable, folder / "program.py"],
        capture_output=True,
        text=True,
        env=inherited | {"PYTHONPATH": str(ROOT)} | environment,
    )
    assert finished.returncode == 0, finished.stderr[-4000:]
    return finished


def test_an_install_and_a_home_that_cannot_be_written(tmp_path):
    """Permissions would not stop root, but nobody can make a folder where a file is."""
    package = tmp_path / "starfold_gpu"
    shutil.copytree(ROOT / package.name, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [tmp_path, *(file.parent for file in package.rglob("__init__.py"))]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    finished = run(tmp_path, HOME=str(tmp_path / "home"))
    assert finished.stdout == COMPILED
    assert finished.stderr.count("NUMBA_CACHE_DIR") == 1 and "later runs" not in finished.stderr


def test_a_full_disk(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    finished = run(
        tmp_path, limit, NUMBA_CACHE_DIR=str(tmp_path / "cache"), PYTHONDONTWRITEBYTECODE="1"
    )
    assert finished.stdout == COMPILED and "NUMBA_CACHE_DIR" in finished.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("*.nbi", lambda data: data[: len(data) // 2]),
        ("*.nbc", lambda data: b""),
        ("*.nbc", lambda data: data.replace(b"\x44\x33\x22\x11", b"\x44\x33\x22\x10", 1)),
    ],
    ids=["half an index", "empty code", "one wrong bit in the code"],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, pattern, damage):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert run(tmp_path, **cache).stdout == COMPILED
    for file in tmp_path.rglob(pattern):
        file.write_bytes(damage(file.read_bytes()))
    assert run(tmp_path, **cache).stdout == COMPILED
    assert run(tmp_path, **cache).stdout == LOADED
