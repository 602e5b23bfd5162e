"""Where the "cupy" engine must allow for how CuPy and CUDA behave, on the stand-in for them."""

from types import SimpleNamespace

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.devices.choice import open_engine
from starfold_gpu.engines.engine import is_out_of_memory
from starfold_gpu.fitting import fits
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.kdtree import number_rows
from tests import probes
from tests.emulator.device import Pool
from tests.helpers import QUICK, blobs, emulated_gpu, require_cuda_tools, whole

X = blobs()[0]
PARAMS = starfold.Params(min_cluster_size=20)


@pytest.mark.parametrize(
    ("shape", "bits", "radix_sorts", "merge_sorts", "spare_bytes_each"),
    [
        ((900,), 64, 1, 0, 8),
        ((1, 1, 900), 64, 1, 0, 8),
        ((2, 1, 2**18), 64, 2, 0, 4),
        ((2, 4, 600), 60, 1, 0, 8),
        ((9, 600), 60, 0, 1, 24),
        ((3, 5, 60), 64, 0, 0, 8),
    ],
)
def test_a_sort_is_in_place_and_merges_only_as_a_last_resort(
    shape, bits, radix_sorts, merge_sorts, spare_bytes_each
):
    low, generator = 0 if bits < 64 else -(2**63), np.random.default_rng(0)
    levels = [low, low + 2**bits - 1, *generator.integers(low, low + 2**bits, 40).tolist()]
    values = generator.choice(levels, shape)
    with emulated_gpu() as device, open_engine("cupy", 1) as engine:
        engine.sort(keys := engine.upload(values, "i8"), bits)
        assert np.array_equal(engine.download(keys), np.sort(values))
    assert (device.counts["sorts"], device.counts["merge_sorts"]) == (
        radix_sorts + merge_sorts,
        merge_sorts,
    )
    assert device.peak == (8 + spare_bytes_each) * values.size


@pytest.mark.parametrize(("steps", "launches"), [(39, 39), (40, 24), (207, 39)])
def test_many_steps_are_replayed_as_a_graph_each_once_and_in_order(steps, launches):
    with emulated_gpu() as device, open_engine("cupy", 1) as engine:
        assert probes.steps_seen(engine, steps).tolist() == [steps, *range(steps)]
    assert device.counts["launches"] == launches


@pytest.mark.parametrize(("rows_worth_it", "widths"), [(1, [5, 3, 2]), (300, [5, 2]), (10**6, [5])])
def test_a_batch_is_split_by_width_once_its_parts_fill_a_launch(
    cpu, monkeypatch, rows_worth_it, widths
):
    def fitted(engine):
        prepared = prepare(engine, whole(engine, X), GraphSpec("standard", 15, 5))
        tasks = [fits.FitTask(0, starfold.Params(n_components=own), 0) for own in (2, 5, 3)]
        return [*fits.run_fits(engine, prepared, tasks, keep_layouts=True).values()]

    seen = []
    faults = {"unshuffle_layout": lambda arrays: seen.append(arrays[-1].shape[-1])}
    monkeypatch.setattr(fits, "ROWS_WORTH_A_LAUNCH", rows_worth_it)
    with emulated_gpu(fast=True, faults=faults), open_engine("cupy", 1) as engine:
        assert first_difference(fitted(cpu), fitted(engine)) is None
    assert seen == widths


def test_a_slice_is_sorted_where_it_lies(engine):
    keys = engine.upload([[3, 1], [9, 4], [8, 2]], "i8")
    engine.sort(keys[1:2])
    assert engine.download(keys).tolist() == [[3, 1], [4, 9], [8, 2]]


def test_it_has_its_own_pool_when_cuml_has_taken_cupys():
    with emulated_gpu(fast=True) as device:
        table, unpooled = device.asarray(X.astype("f4")), Pool()
        device.set_allocator(unpooled.malloc)
        starfold.recover(table, config=QUICK, engine="cupy")
    assert device.counts["sorts"] and unpooled.allocations == 0
    assert device.get_allocator() == unpooled.malloc


def test_closing_it_releases_its_pool():
    with emulated_gpu(), open_engine("cupy", 1) as engine:
        engine.empty((9,), "f4")
        assert engine._pool.has_spare_blocks
    assert not engine._pool.has_spare_blocks


def test_a_limit_on_cupys_pool_still_holds():
    with emulated_gpu() as device:
        device.default_pool.set_limit(1000)
        users = device.empty((100,), "f4")
        with open_engine("cupy", 1) as engine:
            assert engine.free_bytes() == 1000 - 4 * users.size
            with pytest.raises(MemoryError):
                engine.empty((151,), "f4")


def failing(message, times):
    left = iter(range(times))

    def fail(_):
        if next(left, None) is not None:
            raise RuntimeError(message)

    return {"select_core_distances": fail}


def test_a_launch_that_runs_out_of_memory_is_made_again(result):
    faults = failing("CUDA_ERROR_OUT_OF_MEMORY: out of memory", 2)
    with emulated_gpu(fast=True, faults=faults):
        assert first_difference(result, starfold.recover(X, config=QUICK, engine="cupy")) is None


@pytest.mark.parametrize(
    ("message", "times", "raised", "words"),
    [
        ("CUDA_ERROR_OUT_OF_MEMORY: out of memory", 99, MemoryError, "one fit needs about"),
        ("CUDA_ERROR_ILLEGAL_ADDRESS: an illegal access", 1, RuntimeError, "ILLEGAL_ADDRESS"),
    ],
)
def test_a_launch_that_cannot_be_made_says_why(message, times, raised, words):
    with (
        emulated_gpu(fast=True, faults=failing(message, times)),
        pytest.raises(raised, match=words),
    ):
        starfold.fit(X, PARAMS, engine="cupy")


def test_cupys_own_error_is_known_for_lack_of_memory():
    require_cuda_tools()
    from cupy.cuda import runtime

    invalid_value, no_memory = map(runtime.CUDARuntimeError, (1, 2))
    assert is_out_of_memory(no_memory) and not is_out_of_memory(invalid_value)


@pytest.mark.parametrize(("watchdog", "most_blocks"), [(False, 11), (True, 4)])
def test_under_a_watchdog_a_walk_is_cut_into_short_launches(cpu, watchdog, most_blocks):
    def span(engine):
        return spanning_trees(engine, engine.upload(points, "f4"), [3, 40])

    points = np.random.default_rng(0).normal(size=(2, 701, 2))
    with emulated_gpu(watchdog=watchdog) as device, open_engine("cupy", 1) as engine:
        assert first_difference(span(cpu), span(engine)) is None
    for walk in ("select_core_distances", "nearest_other_component"):
        assert device.most_blocks[walk] == most_blocks
    assert bool(device.counts["queries"]) == watchdog


def test_the_parts_of_a_launch_run_each_thread_once():
    def count_new(arrays):
        written.append(int((arrays[0] >= 0).sum()))
        arrays[0].fill(-1)

    written = []
    with (
        emulated_gpu(watchdog=True, faults={"number_rows": count_new}),
        open_engine("cupy", 1) as engine,
    ):
        engine.launch(number_rows, (3, 400), engine.full((3, 400), -1, "i4"))
    assert written == [512, 512, 176]


def test_a_table_on_another_card_comes_by_way_of_the_host(result):
    with emulated_gpu(fast=True) as device:
        table = device.asarray(X)
        table.device.id = 1
        lender = SimpleNamespace(array=table, __dlpack_device__=lambda: (2, 1))
        again = starfold.recover(lender, config=QUICK, engine="cupy")
    assert first_difference(result, again) is None
