import dataclasses
import functools
import importlib
import importlib.util
import io
import os
import pkgutil
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.tables import SHARED
from starfold_gpu import progress
from starfold_gpu.cli.main import main
from starfold_gpu.engines.language import Kernel
from starfold_gpu.fitting.primitives.scaling import Subsets
from tests import emulator

ROOT = Path(__file__).parents[1]
QUICK = starfold.Config(
    space=starfold.Space(n_components=(2, 4)),
    n_trials=9,
    n_explore=4,
    n_rescore=1,
    n_null_rescore=1,
    n_worlds=4,
    n_confirm=2,
    second_look=False,
)

# By the precision that a stage computes in, relative to values of order 1.
TOLERANCE = {"float32": 1e-6, "float64": 1e-12}


def quick(**changes):
    return dataclasses.replace(QUICK, **changes)


def assert_close(found, expected, precision):
    tolerance = TOLERANCE[precision]
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def require(available, reason):
    """.ci/run provides all data and tools, so there a skip would hide a fault."""
    if not available:
        (pytest.fail if os.environ.get("STARFOLD_NO_SKIPS") else pytest.skip)(reason)


def shared(*parts):
    require(SHARED.is_dir(), f"the reference data are not at {SHARED}")
    return SHARED.joinpath(*parts)


def require_cuda_tools():
    require(importlib.util.find_spec("cupy") and shutil.which("g++"), "needs CuPy and g++")


def emulated_gpu(**options):
    require_cuda_tools()
    return emulator.emulated_gpu(**options)


@functools.cache
def reference_cases(stage):
    cases = {}
    with np.load(shared("reference", "stage_vectors.npz")) as vectors:
        for key in vectors:
            if key.startswith(stage + "/"):
                _, case, name = key.split("/")
                value = vectors[key]
                cases.setdefault(case, {})[name] = value.item() if value.ndim == 0 else value
    assert cases
    return [SimpleNamespace(name=case, **values) for case, values in cases.items()]


def blobs(rows=150, columns=4, groups=3, seed=0):
    """Groups that every column separates a little and none alone, as a copy would keep those."""
    generator = np.random.default_rng(seed)
    classes = np.arange(rows) % groups
    centres = np.array([generator.permutation(groups) for _ in range(columns)]).T
    return 6.0 * centres[classes] + generator.normal(size=(rows, columns)) * 0.7, classes


def whole(engine, x):
    parts = ((x[None], "f8"), ([0], "i4"), (np.arange(len(x))[None], "i4"))
    return Subsets(*(engine.upload(*part) for part in parts))


def same_partition(a, b):
    pairs = set(zip(a.tolist(), b.tolist(), strict=True))
    return len(pairs) == len(set(a)) == len(set(b)) and np.array_equal(a < 0, b < 0)


def all_kernels():
    found = pkgutil.walk_packages(starfold.__path__, "starfold_gpu.")
    modules = [importlib.import_module(module.name) for module in found]
    kernels = {v for module in modules for v in vars(module).values() if isinstance(v, Kernel)}
    return sorted(kernels, key=lambda kernel: kernel.name)


def run_command(*arguments):
    """The exit code, the output and the errors of `starfold-gpu`, run in this process."""
    output, errors = io.StringIO(), io.StringIO()
    with redirect_stdout(output), redirect_stderr(errors):
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as stop:
            code = stop.code
        finally:
            progress.silence.clear()
    return SimpleNamespace(code=code, output=output.getvalue(), errors=errors.getvalue())


def run_python(code, **environment):
    finished = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        cwd=ROOT,
        env=os.environ | environment,
    )
    assert finished.returncode == 0, finished.stderr[-4000:]
    return finished
