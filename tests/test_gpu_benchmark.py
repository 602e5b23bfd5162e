"""What `bench.gpu` reports when it cannot do its work."""

import json

from bench import gpu
from starfold_gpu.devices import stage_checks
from starfold_gpu.engines import diagnosis
from tests.helpers import emulated_gpu


def test_it_fails_if_cupy_is_broken(tmp_path, monkeypatch):
    broken = diagnosis.Problem("CuPy cannot be imported", "install it again")
    monkeypatch.setattr(diagnosis, "cupy_problem", lambda: broken)
    assert gpu.main(["--minutes", "0.2", "--output", str(tmp_path)]) == 1
    results = json.loads((tmp_path / "gpu.json").read_text())["results"]
    assert results["engine cupy"].startswith("FAILED: CuPy cannot be imported")


def test_it_says_where_a_stage_differs(monkeypatch):
    def faulty(engine):
        return [engine.upload([0, engine.shares_host_memory], "i4")]

    monkeypatch.setitem(stage_checks.CHECKS, "faulty", faulty)
    with emulated_gpu():
        assert gpu._check_stage("faulty").startswith("FAILED: first differs at faulty")


def test_a_million_rows_are_not_started_with_two_minutes_left(tmp_path, monkeypatch):
    monkeypatch.setattr(diagnosis, "cupy_problem", lambda: None)
    monkeypatch.setattr(diagnosis, "cuml_problem", lambda: "absent")
    for work in (
        "_check_stage",
        "_check_run",
        "_time_run",
        "_time_kernels",
        "_time_fit",
        "_time_clumps",
    ):
        monkeypatch.setattr(gpu, work, lambda *_: "done")
    for options, outcome in ((["--minutes", "2"], "skipped"), ([], "done")):
        assert gpu.main([*options, "--output", str(tmp_path)]) == 0
        results = json.loads((tmp_path / "gpu.json").read_text())["results"]
        assert results["run 1,000,000 x 8 on cupy"].startswith(outcome)
        assert results["one fit of 10,000,000 x 8 on cupy"] == "done"
        assert results["clumps of 1,000,000 x 8 on cupy"] == "done"
