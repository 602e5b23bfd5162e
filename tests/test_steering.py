"""Weights, no scaling, and a setting of one's own."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.fitting.primitives.scaling import Weighted, fit_scalers, scale
from tests.helpers import assert_close, blobs, quick, run_command, whole

CONSENSUS = quick(second_look=True, alpha=0.5, n_null_max=1)
OWN = starfold.Params(n_neighbors=20, n_components=3, min_cluster_size=33, min_samples=7)


def two_splits():
    """Column a parts the rows in one way, b in another, and c in none."""
    generator = np.random.default_rng(0)
    sides = generator.integers(2, size=(2, 240))
    x = generator.normal(size=(240, 3))
    x[:, :2] += 7 * sides.T
    return pd.DataFrame(x * [1, 300, 0.01], columns=list("abc")), sides


def scaled(engine, x, scaling):
    rows = whole(engine, x)
    return engine.download(scale(engine, rows, fit_scalers(engine, rows, scaling)))[0]


def test_weights_multiply_the_scaled_columns_and_only_their_ratios_count(engine):
    x = two_splits()[0].to_numpy()
    for factor in (1, 1e-20, 1e20):
        found = scaled(engine, x, Weighted("standard", (factor, 4 * factor, 2 * factor)))
        assert_close(found, zscore(x) * [0.25, 1, 0.5], "float32")
    assert np.array_equal(scaled(engine, x, Weighted("auto", (3, 3, 3))), scaled(engine, x, "auto"))


@pytest.mark.parametrize("unit", [1, 1e-150, 1e150])
def test_no_scaling_keeps_the_ratios_of_distances_in_any_unit(engine, unit):
    x = np.column_stack([two_splits()[0], np.full(240, 5.0)])
    assert_close(scaled(engine, unit * x, "none"), (x - x.mean(0)) / x.std(0).max(), "float32")
    weights = 600, 1, 1, 1
    expected = (x - x.mean(0)) * weights / (x.std(0) * weights).max()
    assert_close(scaled(engine, unit * x, Weighted("none", weights)), expected, "float32")


@pytest.mark.parametrize("heavy", [0, 1])
def test_a_weight_decides_the_groups_and_stays_with_the_run(heavy, tmp_path):
    table, sides = two_splits()
    light = {"ab"[1 - heavy]: 0.01}
    found = starfold.recover(table, config=CONSENSUS, weights=light, scaling="standard")
    assert found.n_groups == 2 and adjusted_rand_score(found.labels, sides[heavy]) > 0.95
    loaded = starfold.load(starfold.save(found, tmp_path))
    assert f"multiplied {'ab'[1 - heavy]} by 0.01" in starfold.summary(loaded)
    moved = table.assign(**{name: table[name] + 3 * table[name].std() for name in light})
    assert (starfold.predict(loaded, moved).labels == found.labels).mean() > 0.95
    assert starfold.null_test(None, loaded).p_value == 0.5


@pytest.mark.parametrize("heavy", [0, 1])
def test_a_pipelines_own_weighting_is_kept_by_no_scaling(heavy):
    table, sides = two_splits()
    weighting = FunctionTransformer(lambda x: x * np.where(np.arange(3) == 1 - heavy, 0.01, 1))
    model = starfold.Starfold(quick(), params=starfold.Params(min_cluster_size=80), scaling="none")
    labels = make_pipeline(StandardScaler(), weighting, model).fit_predict(table)
    assert adjusted_rand_score(labels, sides[heavy]) > 0.95


def test_weights_by_place_by_name_and_in_the_configuration_are_alike():
    table = two_splits()[0]
    ways = [1, 4, 1], np.array([1, 4, 1]), {"B": 4}, {1: 4}, pd.Series({"c": 1, "b": 4})
    first, *others = (starfold.fit(table, OWN, weights=own).embedding for own in ways)
    assert all(np.array_equal(first, other) for other in others)
    whole_run = starfold.recover(table, params=OWN, config=quick(weights=(1, 4, 1)))
    assert np.array_equal(whole_run.embedding, first)
    assert not np.array_equal(starfold.fit(table, OWN).embedding, first)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([1, 2], "2 weights for 3 fitted columns"),
        ([1, 0, 1], "above 0"),
        ([1, -1, 1], "a weight must be a number"),
        ([1, np.nan, 1], "a weight must be a number"),
        ({"d": 2}, "'d'"),
        ({7: 2}, "from 0 to 2"),
        (4, "one number for each fitted column"),
        ("1,4,1", "one number for each fitted column"),
        ([1, [2, 3], 1], "a weight must be a number"),
    ],
)
def test_bad_weights_are_refused(weights, cause):
    with pytest.raises(ValueError, match=cause):
        starfold.recover(two_splits()[0], weights=weights)


def test_a_given_setting_is_fitted_as_given_and_gets_a_whole_result(tmp_path):
    x, classes = blobs(180, 4, 3)
    found = starfold.recover(x, params=OWN, config=CONSENSUS, truth=classes, random_state=3)
    alone = starfold.fit(x, OWN, scaling=found.scaling, random_state=3)
    assert np.array_equal(found.embedding, alone.embedding)
    assert np.array_equal(found.labels, alone.labels) and found.truth.ari == 1
    assert found.params == found.deployed_params == found.search.given == OWN
    assert len(found.search.trials) == 2 and found.hierarchy is None and found.clumps is not None
    assert found.verdict == "supported" and (found.worlds.group_recurrence > 0.9).all()
    assert "helped to choose" not in starfold.summary(found)
    assert first_difference(starfold.load(starfold.save(found, tmp_path)), found) is None
    null = starfold.null_test(None, found)
    assert (null.statistic_name, null.observed) == ("given_gap", found.search.trials[1].score)
    assert null.n_fits == 6


def test_a_given_setting_finds_no_support_in_one_cloud():
    x = np.random.default_rng(0).normal(size=(300, 4))
    assert starfold.recover(x, params=starfold.Params(), config=quick()).verdict == "unsupported"


def test_a_setting_that_cannot_be_used_is_refused():
    x = blobs(60)[0]
    with pytest.raises(TypeError, match="params must be a Params"):
        starfold.recover(x, params={"n_neighbors": 5})
    with pytest.raises(ValueError, match="needs at least 82 rows"):
        starfold.recover(x, params=starfold.Params(n_components=80), config=quick())


def test_the_command_takes_weights_and_a_setting(tmp_path):
    table = two_splits()[0]
    table.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "c.toml").write_text("n_worlds = 2\nn_confirm = 0\nsecond_look = false")
    start = "run", tmp_path / "t.csv", "--columns", "a,b,c", "--config", tmp_path / "c.toml"
    setting = "min_cluster_size=40,min_dist=0.2,selection_method=leaf"
    done = run_command(*start, "--weights", "b=4", "--params", setting, "-o", tmp_path / "run")
    assert done.code == 0, done.errors
    found = starfold.load(tmp_path / "run")
    assert found.config.weights == (1, 4, 1)
    assert found.params == starfold.Params(
        min_cluster_size=40, min_dist=0.2, selection_method="leaf"
    )
    for option, cause in (("--params=size=3", "a name in --params"), ("--weights=1,b=2", "NAME=")):
        refused = run_command(*start, option, "-o", tmp_path / "other")
        assert refused.code == 2 and cause in refused.errors


def test_a_given_setting_is_supported_where_one_column_parts_the_groups():
    x = np.random.default_rng(0).normal(size=(240, 3)) + np.outer(np.arange(240) % 2, [9, 0, 0])
    found = starfold.recover(x, params=starfold.Params(min_cluster_size=15), config=CONSENSUS)
    assert (found.n_groups, found.gap_family, found.verdict) == (2, "unimodal_copula", "supported")
    assert starfold.null_test(None, found, config=CONSENSUS).families == ("unimodal_copula",)
