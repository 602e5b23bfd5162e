"""The benchmarks still run. Nothing here judges a time."""

import json

import numba
import numpy as np
import pytest

import starfold_gpu as starfold
from bench import contenders, gpu, interfaces, peers, spanning_tree, whole_runs
from bench.contenders import even_sample
from bench.interface_calls import Shape, Subject
from bench.record import markdown_table
from bench.synthetic import survey
from starfold_gpu.devices import stage_checks
from starfold_gpu.engines.cpu import CpuEngine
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
        "manifolds",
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
    assert "FAILED" not in str(results) and results["check a whole run of tiny"] == "equal bits"
    assert (
        results["seconds by kernel"]["run_epoch"]
        and results["one fit of 110 x 8 on cupy"]["groups"]
    )


def test_a_table_has_one_number_to_a_cell():
    rows = [{"Call": "fit", "s": 0.5, "MB": 1200}, {"Call": "save", "s": 1234.5}]
    assert markdown_table(rows).splitlines() == [
        "| Call | s | MB |",
        "| --- | --- | --- |",
        "| fit | 0.500 | 1,200 |",
        "| save | 1,234 |  |",
    ]


def test_the_peers_sample_has_the_mean_cost_of_the_whole_run():
    neighbours = np.random.default_rng(0).permutation(np.geomspace(5, 100, 400).round())
    cases = even_sample([(starfold.Params(int(own)), 1000) for own in neighbours], 8)
    sampled = np.mean([case.params.n_neighbors for case in cases])
    assert sampled == pytest.approx(neighbours.mean(), rel=0.02)


def test_a_peer_is_not_charged_for_compiling(monkeypatch):
    compiled_late = numba.njit(lambda seed: seed)

    def peer_fit(x, params, seed, stack):
        seconds = 1 if compiled_late.signatures else 60
        if seed:  # the warm-up's is 0
            compiled_late(seed)
        return peers.PeerFit(np.zeros(len(x), int), x, seconds, seconds)

    monkeypatch.setattr(contenders, "peer_fit", peer_fit)
    cases = [contenders.Case(starfold.Params(), 50, seed) for seed in (1, 2)]
    assert contenders.time_peer(survey(60, 3), cases, "fastest", 1)["each_fit"] == [1, 1]


def test_a_peer_that_is_not_installed_is_named(monkeypatch):
    monkeypatch.setitem(peers.STACKS, "manifolds", ("numpy", "no-such-package"))
    assert peers.missing_package("manifolds") == "no-such-package"


def test_spanning_trees_must_weigh_the_same(monkeypatch):
    pytest.importorskip("quitefastmst")
    layout, weigh = survey(300, 2).x.astype(np.float32), spanning_tree.our_weight
    with CpuEngine(1) as engine:
        assert spanning_tree.compare(engine, layout, 5).keys() >= {"Times ours"}
        monkeypatch.setattr(spanning_tree, "our_weight", lambda *given: weigh(*given[:2], 4))
        with pytest.raises(AssertionError, match="our tree weighs"):
            spanning_tree.compare(engine, layout, 5)


@pytest.mark.slow
def test_a_whole_run_in_a_fresh_process(tmp_path):
    np.save(table := tmp_path / "table.npy", survey(100, 3, 2).x)
    budget = {"n_trials": 3, "n_explore": 2, "n_worlds": 2, "n_confirm": 0}
    run = whole_runs.time_run(whole_runs.OUR_CHECKOUT, table, **budget)
    assert run["stage_fits"]["worlds"] == 2
    runs = {"ours": run, "other": run | {"cpu_seconds": 4 * run["cpu_seconds"]}}
    totals, *_ = whole_runs.sections({"generated": runs}, "HEAD").values()
    assert "| geometric mean |  |  | 0.250 |" in totals


@pytest.mark.slow
def test_the_calls_that_follow_a_run_accept_the_made_up_result(tmp_path):
    subject = Subject(Shape(150, 3, 4), tmp_path)
    values = {name: call() for name, call in subject.others().items()}
    assert values["at_level"].n_groups == 2 and "age" in values["explain"]["column"]
    assert np.array_equal(values["load"].labels, subject.result.labels)
    timed = {"save": dict.fromkeys(interfaces.FIGURES.values(), 2.0)}
    assert all("| save | 2" in table for table in interfaces.sections({"tiny": timed}).values())
