"""`starfold-gpu doctor`: which engines work, and what mends the others."""

from argparse import Namespace
from typing import Any

import numpy as np

from starfold_gpu.api.steps import FitResult, fit
from starfold_gpu.cli.main import FAILED, Outcome
from starfold_gpu.devices.choice import find_problem
from starfold_gpu.fitting.params import Params

ROWS, GROUPS = 300, 3


def _small_fit(engine: str) -> FitResult:
    centres = 8 * np.eye(GROUPS)[np.arange(ROWS) % GROUPS]
    x = centres + np.random.default_rng(0).normal(size=centres.shape)
    return fit(x, Params(min_cluster_size=50), engine=engine)


def _count_groups(found: FitResult) -> tuple[bool, str]:
    return found.n_groups == GROUPS, f"a small fit found {found.n_groups} of {GROUPS} groups"


def _examine(engine: str, on_cpu: FitResult) -> tuple[bool, str]:
    try:
        found = _small_fit(engine)
    except Exception as error:  # whatever a broken GPU stack raises is the finding
        return False, f"a small fit failed ({type(error).__name__}: {error})"
    if engine == "cuml":  # its layouts are its own, so only its groups can be compared
        return _count_groups(found)
    parts = ("embedding", "labels", "strengths")
    if differing := [
        p for p in parts if getattr(found, p).tobytes() != getattr(on_cpu, p).tobytes()
    ]:
        return (
            False,
            f"a small fit differs from the CPU's in {differing[0]}: use --engine cpu",
        )
    return True, "a small fit gave the CPU's bits, as did every stage of the self-test"


def execute(_: Namespace) -> Outcome:
    """It fails only if a GPU is there and the engine that "auto" would take cannot use it."""
    on_cpu = _small_fit("cpu")
    findings = {"cpu": _count_groups(on_cpu)}
    problems = {"cupy": find_problem("cupy", test_again=True), "cuml": find_problem("cuml")}
    for engine, problem in problems.items():
        findings[engine] = (False, str(problem)) if problem else _examine(engine, on_cpu)
    data: dict[str, Any] = {
        name: {"working": ok, "finding": text} for name, (ok, text) in findings.items()
    }
    lines = [
        f"{name:<5} {'working' if ok else 'not working'}: {text}"
        for name, (ok, text) in findings.items()
    ]
    no_gpu = problems["cupy"] is not None and not problems["cupy"].gpu_present
    healthy = findings["cpu"][0] and (findings["cupy"][0] or no_gpu)
    return Outcome("\n".join(lines), data, 0 if healthy else FAILED)
