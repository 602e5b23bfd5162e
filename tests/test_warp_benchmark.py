"""The benchmark of simulated costs: its sample, its model, and how it scales a run."""

import numpy as np
import pytest

from bench import warps
from bench.warp_costs import MeteredDevice, Work, no_work
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.fitting.primitives.kdtree import number_rows
from tests.helpers import QUICK, emulated_gpu, require_cuda_tools


@pytest.mark.parametrize("grid", [(1, 32_000), (10, 3200)])
def test_a_sample_of_warps_stands_for_the_launch(grid):
    with emulated_gpu(kind=MeteredDevice) as device, open_engine("cupy", 1) as engine:
        device.work, order = no_work(), engine.empty(grid, "i4")
        engine.launch(number_rows, grid, order)
        assert (engine.download(order) == np.arange(grid[1])).all()
    work = Work(*device.work["number_rows"])
    assert work.lines == pytest.approx(4 * 32_000 / 128) and work.launches == 1
    assert work.active_lanes == pytest.approx(32 * work.instructions)


def test_the_limit_that_binds_sets_the_time():
    second = 132 * 1.755e9
    assert Work(instructions=8 * second, lines=second).seconds() == pytest.approx(2)
    assert Work(instructions=8 * second, lines=3 * second).seconds() == pytest.approx(3)
    assert Work(lines=second, longest_clocks=5 * 1.755e9).seconds() == pytest.approx(5)


def test_a_run_is_priced_between_the_settings_and_a_batch_shares_its_launches(monkeypatch):
    def call(rows, *settings, **work):
        tables = [(rows, (own,)) for own in settings]
        return warps.Call("stage", tables, {"kernel": np.array(Work(**work))}, epochs=1)

    simulated = [call(9000, k, lines=k**2, launches=k) for k in (10, 40)]
    monkeypatch.setattr(warps, "simulate_stages", lambda _: simulated)
    recorded = [call(warps.RECORDED_ROWS // 2, 20, 30), call(warps.RECORDED_ROWS, 10)]
    work = Work(*warps.scale_run(recorded, "stage", 9000)["kernel"])
    assert (work.lines, work.launches) == pytest.approx(((400 + 900) / 2 + 100, 30 + 10))


@pytest.mark.slow
def test_it_follows_a_real_run(monkeypatch):
    require_cuda_tools()
    small = {"RECORDED_ROWS": 150, "SIMULATED_ROWS": (200, 400), "ROWS": 800, "COLUMNS": 4}
    for name, value in (small | {"AXES": (2, 3), "MIN_SAMPLES": (5, 20)}).items():
        monkeypatch.setattr(warps, name, value)
    found = warps.estimate(QUICK)
    assert found["tables"]["layouts"] >= QUICK.n_explore and found["tables"]["clumps"] == 0
    assert 0 < found["tree walks"]["distinct lanes"] < found["tree walks"]["active lanes"] <= 1
    assert found["whole run"]["seconds"] >= found["by stage"]["layouts"]["seconds"] > 0
