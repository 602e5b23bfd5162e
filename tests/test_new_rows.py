"""Prediction, the held-out test and known classes."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import adjusted_rand_score, precision_score, recall_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import starfold_gpu as starfold
from bench.identity import first_difference
from starfold_gpu.method.validation import prediction
from tests.helpers import QUICK, blobs, emulated_gpu

X, CLASSES = blobs()
BOTH = blobs(450)[0]  # the same groups
TEST = BOTH[150:]


def test_prediction_is_scikit_learns_vote(result, monkeypatch):
    monkeypatch.setattr(prediction, "CHUNK", 64)
    labels = np.random.default_rng(0).integers(-1, 3, len(X), np.int32)
    found = starfold.predict(replace(result, labels=labels), TEST)
    oracle = make_pipeline(StandardScaler(), KNeighborsClassifier(15)).fit(X, labels)
    assert found.far.mean() < 0.05
    assert np.array_equal(found.labels[~found.far], oracle.predict(TEST)[~found.far])
    np.testing.assert_allclose(found.share, oracle.predict_proba(TEST).max(axis=1), 1e-6)


def test_far_and_incomplete_rows_keep_their_place_and_get_no_group(result):
    rows = np.array([X[0], X[0] + 50, [np.nan, 0, 0, 0], [1e300, 0, 0, 0], X[1]])
    found = starfold.predict(result, rows)
    assert found.labels.tolist() == [result.labels[0], -1, -1, -1, result.labels[1]]
    assert found.far.tolist() == [False, True, False, True, False]
    assert found.missing.tolist() == [False, False, True, False, False]
    assert len(starfold.predict(result, X[:0]).labels) == 0


def test_a_run_without_its_table_checks_the_one_that_it_is_given(result):
    bare = replace(result, table=None)
    assert (
        first_difference(starfold.predict(bare, TEST, X=X), starfold.predict(result, TEST)) is None
    )
    for options, words in (({}, "does not store"), ({"X": X + 1}, "fingerprints differ")):
        with pytest.raises(ValueError, match=words):
            starfold.predict(bare, TEST, **options)
    with pytest.raises(ValueError, match="3 columns, and the run's had 4"):
        starfold.predict(result, TEST[:, :3])


def test_a_test_set_from_the_same_source_and_a_shifted_one(result):
    same = starfold.evaluate(result, TEST)
    assert same.agreement > 0.9 and same.coverage > 0.9 and not same.shifted
    shifted = starfold.evaluate(result, TEST + np.array([0, 0, 3, 0]))
    assert shifted.gap_interval[0] < shifted.gap < shifted.gap_interval[1] < same.gap
    assert shifted.shifted and shifted.shifted_columns == ("x2",)
    with pytest.raises(ValueError, match="too small"):
        starfold.evaluate(result, TEST[:20])


def test_a_gpus_batching_changes_no_bit(result):
    def both():
        return starfold.predict(result, TEST), starfold.evaluate(result, TEST)

    with emulated_gpu(fast=True) as device:
        on_gpu = both()
    assert device.counts["launches"] and first_difference(both(), on_gpu) is None


def test_held_out_values_change_nothing_else():
    units = np.arange(450) // 2
    first = starfold.recover(BOTH, holdout=0.3, units=units, config=QUICK)
    held = np.setdiff1d(np.arange(450), first.kept_rows)
    assert len(held) in (135, 136) and not set(units[held]) & set(units[first.kept_rows])
    changed = BOTH.copy()
    changed[held] = np.random.default_rng(0).normal(1e3, 1, (len(held), 4))
    second = starfold.recover(changed, holdout=0.3, units=units, config=QUICK)
    assert first_difference(replace(first, holdout=None), replace(second, holdout=None)) is None
    assert second.holdout.shifted and not first.holdout.shifted
    assert "rows_rejected_nonfinite" not in first.flags
    assert set(first.members()["left_out"][held]) == {"held out"}


def test_a_hold_out_by_time_takes_the_latest_rows():
    found = starfold.recover(BOTH, holdout_by=-np.arange(450), config=QUICK)
    assert np.array_equal(found.kept_rows, np.arange(90, 450)) and found.holdout.n_rows == 90


def test_known_classes_against_scikit_learn(result):
    generator = np.random.default_rng(0)
    labels = np.where(generator.random(150) < 0.3, generator.integers(-1, 3, 150), CLASSES)
    found = starfold.compare_labels(replace(result, labels=labels), np.array(list("abc"))[CLASSES])
    grouped, each = labels >= 0, {"labels": range(3), "average": None}
    assert found.ari == pytest.approx(adjusted_rand_score(CLASSES[grouped], labels[grouped]))
    assert found.recovery == pytest.approx(found.ari * grouped.mean())
    assert found.recall == pytest.approx(recall_score(CLASSES, labels, **each))
    assert found.precision == pytest.approx(precision_score(CLASSES, labels, **each))
    wilson = binomtest(found.confusion[0, 0], 50).proportion_ci(method="wilson")
    assert found.recall_interval[0] == pytest.approx(wilson)
    assert found.confusion[:, -1].sum() == (~grouped).sum()


def test_one_big_group_misses_the_small_class(result):
    found = starfold.compare_labels(replace(result, labels=0 * result.labels), np.arange(150) < 15)
    assert found.recall.tolist() == [1, 0] and found.accuracy == found.majority_accuracy == 0.9
    with pytest.raises(ValueError, match="150 input rows"):
        starfold.compare_labels(result, CLASSES[1:])


def test_the_truth_never_reaches_a_fit(result):
    told = starfold.recover(X, truth=CLASSES, config=QUICK)
    assert first_difference(replace(told, truth=None), result) is None
    assert first_difference(told.truth, starfold.compare_labels(result, CLASSES)) is None
