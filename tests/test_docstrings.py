"""`help()` is complete, its examples run, and it needs nothing that the wheel lacks."""

import contextlib
import dataclasses
import doctest
import functools
import inspect
import re

import numpy as np
import pytest
from matplotlib import pyplot

import starfold_gpu as starfold
from tests.helpers import ROOT, all_kernels, blobs, emulated_gpu, quick

PACKAGE = ROOT / "starfold_gpu"
PUBLIC = {name: getattr(starfold, name) for name in starfold.__all__ if name != "plots"}
PUBLIC |= {f"plots.{name}": getattr(starfold.plots, name) for name in starfold.plots.__all__}
PUBLIC |= {
    method.__qualname__: method
    for owner in (starfold.Result, starfold.ClumpResult, starfold.Starfold)
    for name, method in vars(owner).items()
    if inspect.isfunction(method) and not re.match(r"_|set_\w+_request", name)  # scikit-learn's
}
NEED_A_GPU = ("compare_backends", "BackendAgreement")


def sections(public):
    _, *parts = re.split(r"(?m)^(\w+)\n-{3,}\n", inspect.cleandoc(public.__doc__))
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described(section):
    """The names in entries such as `a, b : int`, each of which has a description below it."""
    entries = re.findall(r"(?m)^\**(\w+(?:, \w+)*)(?: : .+)?\n    \S", section)
    return [name for entry in entries for name in entry.split(", ")]


def properties(owner):
    found = inspect.getmembers(owner, lambda x: isinstance(x, property | functools.cached_property))
    return [name for name, _ in found]


@pytest.fixture(scope="module")
def example_globals():
    X, config = blobs()[0], quick(second_look=True, alpha=0.2, n_null_max=4)
    stars = np.random.default_rng(0).normal(size=(400, 3))
    stars[:40] = 0.5 + 0.02 * stars[:40]
    result, found = starfold.recover(X, config=config, engine="cpu"), starfold.find_clumps(stars)
    return {"X": X, "result": result, "found": found}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_and_field_is_described(name):
    public = PUBLIC[name]
    own = sections(public)
    if "Parameters" not in own and dataclasses.is_dataclass(public):
        fields = [field.name for field in dataclasses.fields(public)]
        assert sorted(described(own["Attributes"])) == sorted(fields + properties(public))
    else:
        parameters = [key for key in inspect.signature(public).parameters if key != "self"]
        assert described(own.get("Parameters", "")) == parameters
    assert inspect.isclass(public) or own["Returns"].strip()
    assert ">>> " in own["Examples"]


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, example_globals, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    text, report = inspect.cleandoc(PUBLIC[name].__doc__), []
    example = doctest.DocTestParser().get_doctest(text, example_globals, name, None, 0)
    with emulated_gpu() if name in NEED_A_GPU else contextlib.nullcontext():
        outcome = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    pyplot.close("all")
    assert outcome.attempted and not outcome.failed, "".join(report)


def test_every_kernel_has_a_docstring():
    assert [kernel.name for kernel in all_kernels() if not kernel.function.__doc__] == []


def test_nothing_points_to_a_file_that_the_wheel_lacks():
    outside = re.compile(r"\w\.md\b|README|(?<![\w/])(?:docs|tests|bench|shared)/|\bbench\.\w")
    files = [p for p in PACKAGE.rglob("*") if p.is_file() and "__pycache__" not in p.parts]
    pointers = [
        f"{file.relative_to(ROOT)}: {line.strip()}"
        for file in files
        for line in file.read_text("utf-8").splitlines()
        if outside.search(line)
    ]
    assert files and pointers == []
