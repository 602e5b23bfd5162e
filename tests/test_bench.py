"""The benchmarks still run. Nothing here judges a time."""

import json

import pytest

from bench import gpu
from starfold_gpu.devices import stage_checks
from tests.helpers import require_cuda_tools, run_python


@pytest.mark.slow
def test_the_comparison(tmp_path):
    run_python(f"from bench.__main__ import main; main(['--quick', '--output', {str(tmp_path)!r}])")
    results = json.loads((tmp_path / "compare.json").read_text())["results"]
    rows = results["tables"]["generated"]
    assert {*rows, *results["absent"]} == {
        "cpu",
        "cupy",
        "cuml",
        "reference",
        "fastest",
        "cuml-loop",
    }
    assert all(row["trustworthiness"] > 0.9 for row in rows.values())
    assert (tmp_path / "compare.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_gpu_benchmark_names_a_difference_and_carries_on(tmp_path, monkeypatch):
    def faulty(engine):
        return [engine.upload([0, engine.name == "cpu"], "i4")]

    require_cuda_tools()
    monkeypatch.setattr(stage_checks, "CHECKS", {"faulty": faulty} | stage_checks.CHECKS)
    assert gpu.main(["--emulate", "--output", str(tmp_path)]) == 1
    results = json.loads((tmp_path / "gpu.json").read_text())["results"]
    assert "first differs at faulty[0][1]" in results.pop("check faulty")
    assert "FAILED" not in str(results) and results["check a whole run"] == "equal bits"
    assert (
        results["seconds by kernel"]["run_epoch"]
        and results["one fit of 110 x 8 on cupy"]["groups"]
    )
