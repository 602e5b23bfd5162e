"""The default answer: many cuts, their parts and borders, levels, and the test of each group."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist, pdist
from scipy.stats import zscore
from sklearn.metrics import adjusted_rand_score

import starfold_gpu as starfold
from bench.identity import first_difference
from bench.synthetic import along_an_axis
from starfold_gpu.fitting.fits import FitTask, run_fits
from starfold_gpu.fitting.hdbscan.condensed_tree import Dendrogram, by_size, flood
from starfold_gpu.fitting.hdbscan.cuts import CutGrid
from starfold_gpu.fitting.hdbscan.cuts import cut_tree as cut_grid
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.scaling import whole_scalers
from starfold_gpu.method.consensus.consensus import reduce_fits
from starfold_gpu.method.consensus.neighbourhoods import (
    dimensions_and_outliers,
    find_neighbourhoods,
)
from starfold_gpu.method.consensus.valleys import valley as compiled_valley
from starfold_gpu.method.execution.fit_jobs import FitJob
from starfold_gpu.method.seeds import Stream, derive_seed
from starfold_gpu.results.findings import concluded
from starfold_gpu.results.verdict import deciding_copies
from tests.helpers import assert_close, blobs, emulated_gpu, quick, same_partition, whole

CONFIG = quick(second_look=True, alpha=0.2, n_null_max=4)
X, CLASSES = blobs(240, 5, 4)


@pytest.fixture(scope="module")
def found():
    return starfold.recover(X, config=CONFIG, truth=CLASSES, engine="cpu")


def reduced(engine, x, fits):
    return reduce_fits(engine, engine.upload(x[None], "f8"), np.arange(len(x)), "auto", fits)


def test_many_cuts_of_one_layout_are_those_of_separate_fits(cpu):
    prepared = prepare(cpu, whole(cpu, X), GraphSpec("auto", 15, 2))
    grid = CutGrid(2, (5, 12, 30, 999), ("eom", "leaf"), flooded=False)
    together = FitTask(0, starfold.Params(), 7, grid)
    alone = [FitTask(0, grid.applied(starfold.Params(), cut), 7) for cut in range(8)]
    fits = run_fits(cpu, prepared, [together, *alone])
    expected = [fits[task].labels for task in alone]
    assert np.array_equal(list(map(fits[together].cuts.by_row, range(8))), expected)
    assert len(np.unique(expected, axis=0)) > 2


def test_a_fit_that_is_refused_is_noise_in_every_cut(cpu):
    prepared = prepare(cpu, whole(cpu, X[:4]), GraphSpec("auto", 3, 3))
    task = FitTask(0, starfold.Params(n_components=3), 7, CutGrid(2, (2, 3), ("eom", "leaf"), True))
    fit = run_fits(cpu, prepared, [task])[task]
    assert "at least 5 rows" in fit.error
    assert [fit.cuts.groups_and_noise(cut) for cut in range(4)] == [(0, 1.0)] * 4


@pytest.mark.parametrize("seed", range(20))
def test_flooding_the_cells_is_flooding_the_rows(seed):
    generator, rows = np.random.default_rng(seed), 400
    highs = generator.permutation(np.arange(1, rows))
    lows = np.maximum(highs - generator.geometric(0.5, rows - 1), 0)
    tree = Dendrogram.from_edges(lows, highs, np.sort(generator.integers(1, 99, rows - 1)) / 9)
    grid, twins = CutGrid(1, (3, 7, 20, 70, 300), ("eom", "leaf"), True), np.arange(rows) // 2 * 2
    cuts = cut_grid(tree, grid, twins)
    for cut, (size, method) in enumerate(itertools.product(grid.sizes, grid.methods)):
        expected = by_size(flood(lows, highs, tree.branches(size).labels(method))[twins])
        assert np.array_equal(cuts.by_row(cut), expected)
        assert cuts.groups_and_noise(cut) == (expected.max() + 1, np.mean(expected < 0))


@pytest.mark.parametrize("seed", range(5))
def test_flooded_noise_joins_the_cluster_that_rising_edges_reach_first(seed):
    generator, rows = np.random.default_rng(seed), 60
    highs = generator.permutation(np.arange(1, rows))
    lows, labels = generator.integers(0, highs), np.full(rows, -1)
    labels[generator.choice(rows, 4, replace=False)] = range(4)
    expected = labels.copy()
    for count in range(1, rows):
        edges = coo_array((np.ones(count), (lows[:count], highs[:count])), (rows, rows))
        component = connected_components(edges, directed=False)[1]
        reached = (component == component[lows[count - 1]]) & (expected < 0)
        expected[reached] = max(expected[lows[count - 1]], expected[highs[count - 1]])
    assert np.array_equal(flood(lows, highs, labels), expected)


@pytest.mark.parametrize("seed", range(3))
def test_parts_are_those_of_dense_average_linkage(engine, seed):
    generator = np.random.default_rng(seed)
    x = generator.random((600, 2))
    centres = np.array(list(itertools.product((0.25, 0.75), (0.17, 0.5, 0.83))))
    fits = np.array(
        [cdist(x, centres + generator.normal(0, 0.01, (6, 2))).argmin(1) for _ in range(20)]
    )
    dense = fcluster(linkage(pdist(fits.T, "hamming"), "average"), 0.2, "distance")
    large, parts = np.bincount(dense)[dense] >= 30, reduced(engine, x, fits).parts
    assert parts.max() + 1 == 6 and large.mean() > 0.9
    assert adjusted_rand_score(dense[large], parts[large]) > 0.99


def test_dimensions_and_far_rows(engine):
    x = np.random.default_rng(0).normal(size=(400, 3))
    x[:3] = [9, 9, 9] + x[:3] / 100
    keys = find_neighbourhoods(engine, engine.upload(x[None], "f8"), "standard").keys
    inverse_dimensions, far = dimensions_and_outliers(engine, keys)
    nearest = np.sort(cdist(zscore(x), zscore(x)))[3:, 1:16]
    expected = np.log(nearest[:, -1:] / nearest[:, :-1]).mean(axis=1)
    np.testing.assert_allclose(inverse_dimensions[3:], expected, rtol=1e-4)
    assert np.flatnonzero(far).tolist() == [0, 1, 2]


def valley(a, b, weights=(1, 1)):
    return compiled_valley(a.copy(), float(weights[0]), b.copy(), float(weights[1]))


def test_a_valley_is_deep_between_two_clouds_and_absent_in_one():
    generator = np.random.default_rng(0)
    a, b = generator.normal(size=(2, 2000, 3)) * [1, 5, 1]
    assert valley(a.T, (b + np.array([6, 0, 0])).T) > 20
    assert valley(a[a[:, 0] < 0].T, a[a[:, 0] >= 0].T) < 2


def test_an_empty_valley_is_as_deep_as_its_lower_rim():
    left, right = np.zeros((2, 90)), np.ones((2, 40))
    assert valley(left, right) == pytest.approx(np.sqrt(2 * 40 + 0.75) - np.sqrt(0.75))


def test_sampling_the_larger_side_makes_no_valley():
    x = np.random.default_rng(0).random((200_000, 2))
    large, small = x[x[:, 0] < 0.9], x[x[:, 0] >= 0.9]
    assert valley(large[::90].T, small[::10].T, (90, 10)) < 3


def test_a_ring_cut_into_arcs_is_one_group(cpu):
    generator = np.random.default_rng(0)
    angles = generator.uniform(0, 2 * np.pi, 6000)
    x = np.column_stack([np.cos(angles), np.sin(angles)]) + generator.normal(0, 0.05, (6000, 2))
    consensus = reduced(cpu, x, np.tile((angles * 10 / (2 * np.pi)).astype(int), (6, 1)))
    assert (consensus.parts.max() + 1, consensus.n_groups) == (10, 1)


def test_a_small_group_in_a_large_table_is_kept(cpu):
    x = np.random.default_rng(0).normal(size=(60_000, 3))
    x[:25] = [7, 0, 0] + x[:25] / 10
    labels = np.where(np.arange(len(x)) < 25, 2, x[:, 1] > 0)
    consensus = reduced(cpu, x, np.tile(labels, (6, 1)))
    assert consensus.n_groups == 2 and (consensus.parts[:25] == 2).all()


def test_fits_that_find_nothing_make_one_group(engine):
    consensus = reduced(engine, X, np.full((3, len(X)), -1))
    assert (consensus.n_groups, consensus.parts.max(), consensus.strongest) == (1, 0, 0)


def test_the_spread_within_peaks(engine):
    x, classes = along_an_axis(0, groups=4, columns=3)
    table = engine.upload(x[None], "f8")
    pooled = np.sqrt(np.mean([x[classes == k, 0].var() for k in range(4)]))
    assert_close(
        2 * whole_scalers(engine, table, "peaks").spread, [pooled, *x.std(0)[1:]], "float64"
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_column_of_one_peak_keeps_its_scale(cpu, seed):
    generator, rows = np.random.default_rng(seed), 50 * 2**seed
    normal = generator.normal(size=rows)
    draws = generator.random(rows), generator.standard_cauchy(rows), generator.poisson(3, rows)
    table = np.column_stack([normal, np.exp(2 * normal), normal > 0, *draws])[None]
    spreads = (whole_scalers(cpu, table, own).spread for own in ("auto", "peaks"))
    assert np.array_equal(*spreads)


def test_the_search_stops_after_its_design_and_its_winner_is_the_confirmed_setting(found):
    search, confirmed = found.search, found.confirmation
    assert [trial.phase for trial in search.trials] == ["default", *["exploration"] * 4]
    assert search.selected == search.candidates[0].params == found.params
    assert search.winning_trial.params.min_dist == found.params.min_dist
    assert (search.gap_selected, search.family) == (confirmed.gap, "unimodal_copula")
    assert search.gap_default == pytest.approx(np.mean(confirmed.default_gaps))


@pytest.mark.slow
def test_the_published_searchs_budget_has_no_say(found):
    other = starfold.recover(X, config=replace(CONFIG, n_trials=50, n_null_rescore=2))
    for name in ("labels", "hierarchy", "confirmation", "verdict_reason"):
        assert first_difference(getattr(found, name), getattr(other, name)) is None


def test_the_answer_and_its_setting(found):
    assert same_partition(found.labels, CLASSES) and found.verdict == "supported"
    assert found.significant.all() and found.groups()["p_value"].tolist() == [0.2] * 4
    alone = starfold.fit(X, found.deployed_params, scaling=found.scaling)
    assert same_partition(alone.labels, found.labels)
    assert (found.worlds.group_recurrence > 0.95).all() and (found.strengths == 1).all()
    assert np.array_equal(found.members()["part"], found.parts)


def test_each_fit_is_counted_and_made_once(found):
    provenance = found.provenance
    assert provenance["total_fits"] == provenance["fits_made"]
    assert provenance["total_fits"] == sum(provenance["stage_fits"].values())


def test_the_searchs_layouts_are_not_made_again_and_the_estimate_counts_each_fit(found):
    fits = found.provenance["stage_fits"]
    assert fits["groups"] == 4 * 3 * 3 + 4 * 3  # for four copies, and to reproduce the groups
    spare = 3 - fits["reference"]  # a flat layout is its own map
    assert starfold.estimate(*X.shape, CONFIG).most_fits == sum(fits.values()) + spare


def test_a_far_outlier_is_noise():
    x = np.vstack([X, [60, -50, 70, 40, -45]])
    assert np.flatnonzero(starfold.recover(x, config=CONFIG).labels < 0).tolist() == [240]


def test_levels_follow_scipys_cuts_and_make_no_layout(found, monkeypatch, tmp_path):
    monkeypatch.setattr(FitJob, "run", None)
    hierarchy = found.hierarchy
    steps = np.arange(1.0, hierarchy.n_parts)
    tree = np.column_stack([hierarchy.joins, steps, steps + 1])
    for k in range(1, hierarchy.n_parts + 1):
        level = found.at_level(k)
        assert level.n_groups == len(level.groups()) == len(level.p_values) == k
        assert same_partition(level.labels, cut_tree(tree, k)[found.parts, 0])
        assert (np.diff(level.group_sizes) <= 0).all()
        assert level.truth.ari == pytest.approx(adjusted_rand_score(CLASSES, level.labels))
        draws = [
            [X[(level.labels == g) & (own > -2)] for g in range(k)]
            for own in level.worlds.world_labels
        ]
        medians = [[np.median(rows, axis=0) for rows in own] for own in draws]
        assert_close(level.worlds.property_median, np.median(medians, axis=0), "float64")
    level = found.at_level(2)
    assert first_difference(level.at_level(4), found) is None
    assert first_difference(starfold.load(starfold.save(level, tmp_path)), level) is None
    assert "chosen by hand" in starfold.write_report(level, tmp_path / "page.html").read_text()


def test_a_level_that_is_not_there_is_refused(found, result):
    with pytest.raises(
        ValueError, match=f"k must be an integer from 1 to {found.hierarchy.n_parts}"
    ):
        found.at_level(1000)
    with pytest.raises(ValueError, match="no levels"):
        result.at_level(2)


def test_a_p_value_counts_the_copies_that_do_as_well(found):
    hierarchy = replace(found.hierarchy, group_evidence=np.array([9.0, 5.0, 1.0]))
    assert hierarchy.tested([2.0, 5.0, 7.0]).p_values.tolist() == [1 / 4, 3 / 4, 1]


@pytest.mark.slow
def test_calibration_puts_each_copy_through_the_whole_consensus(found):
    null = starfold.null_test(None, found)
    assert (null.families, null.statistic_name) == (("unimodal_copula",), "strongest_group")
    assert null.observed == found.hierarchy.group_evidence.max() and null.p_value == 0.2
    config = replace(CONFIG, scaling=found.scaling, merge_repeats=False)
    for number, value in enumerate(null.values[0][:2], 1):
        seed = derive_seed(0, Stream.CALIBRATION_COPY, 0, number)
        copy = starfold.recover(starfold.generate_null(X, "unimodal_copula", seed), config=config)
        assert value == copy.hierarchy.group_evidence.max()
    within = starfold.recover(X, config=replace(CONFIG, null_families=null.families))
    assert within.hierarchy.copy_evidence == null.values[0]


@pytest.mark.parametrize(
    ("significant", "gap", "reproduction", "calibrated", "level", "advised"),
    [
        (True, 0.05, 0.3, False, "supported", None),
        (True, -0.1, 0.9, False, "supported", None),
        (True, -0.1, 0.3, False, "weak", None),
        (False, 0.4, 0.9, False, "weak", 4),
        (False, 0.4, 0.9, True, "unsupported", None),
        (False, 0.3, 0.9, False, "unsupported", None),
    ],
)
def test_the_verdicts_rule(found, significant, gap, reproduction, calibrated, level, advised):
    measures = {"reproduction": reproduction, "reproduction_on_copies": 0.4}
    confirmed = replace(
        found.confirmation, gap=gap, gap_interval=(gap - 0.1, gap + 0.1), **measures
    )
    hierarchy = found.hierarchy if significant else found.hierarchy.tested([99.0])
    null = replace(found.null, skipped_reason=None) if calibrated else found.null
    judged = concluded(replace(found, confirmation=confirmed, hierarchy=hierarchy, null=null))
    assert (judged.verdict, deciding_copies(judged)) == (level, advised)
    assert ("not significant" in starfold.summary(judged)) != significant


@pytest.mark.slow
def test_the_simulated_gpu_and_a_checkpoint_give_the_same_bits(tmp_path):
    config = replace(CONFIG, n_trials=3, n_explore=2, alpha=0.5, n_null_max=1, n_confirm=0)
    expected = starfold.recover(X[:80], config=config, engine="cpu", n_jobs=1)
    with emulated_gpu():
        emulated = starfold.recover(X[:80], config=config, engine="cupy", checkpoint=tmp_path)
    resumed = starfold.recover(X[:80], config=config, engine="cpu", checkpoint=tmp_path)
    assert first_difference(expected, emulated) is first_difference(expected, resumed) is None
    assert resumed.provenance["fits_made"] == 0


@pytest.mark.slow
def test_dask_workers_give_the_same_bits(found):
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster) as client,
    ):
        spread = starfold.recover(X, config=CONFIG, truth=CLASSES, client=client, engine="cpu")
    assert first_difference(found, spread) is None


def test_a_search_on_a_sample_gives_every_row_a_part():
    x, classes = blobs(900)
    sampled = starfold.recover(x, config=replace(CONFIG, search_rows=200))
    grouped = sampled.labels >= 0
    assert grouped.mean() > 0.97 and same_partition(sampled.labels[grouped], classes[grouped])
    assert sampled.hierarchy.sizes.sum() == grouped.sum()


def test_no_rows_are_lost_where_the_fits_agree_on_little(cpu):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(3000, 6))
    x[:300] = x[:300] / 2 + 8
    fits = np.array(
        [1 + cdist(x, x[generator.choice(range(300, 3000), 12)]).argmin(1) for _ in range(48)]
    )
    fits[:, :300] = 0
    consensus = reduced(cpu, x, fits)
    assert (consensus.parts >= 0).all() and not set(consensus.parts[:300]) & set(
        consensus.parts[300:]
    )
