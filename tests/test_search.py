"""The rules of the search, checked on the records that it leaves."""

import dataclasses
import math
from statistics import fmean

import numpy as np
import pytest
from sklearn.datasets import load_digits

import starfold_gpu as starfold
from bench.identity import first_difference
from tests.helpers import QUICK, blobs, quick


@pytest.fixture(scope="module")
def found():
    config = quick(n_trials=29, patience=20, n_rescore=2, n_null_rescore=2)
    return starfold.search(load_digits().data[:250], config=config)


def test_trials_run_in_their_phases(found):
    phases = [trial.phase for trial in found.trials]
    assert phases[:5] == ["default"] + ["exploration"] * 4
    assert set(phases[5:]) <= {"convergence", "completion"}
    assert found.trials[0].params == starfold.default_params()
    assert [trial.number for trial in found.trials] == list(range(len(found.trials)))
    assert found.exploration_max == max(trial.score for trial in found.trials[:5])


def test_a_gap_is_the_score_less_the_copys(found):
    for trial in (trial for trial in found.trials if trial.state == "complete"):
        product = trial.stability * trial.coverage * trial.modularity
        assert trial.raw_score == pytest.approx(product ** (1 / 3))
        assert trial.score == trial.raw_score - trial.null_score


def test_pruned_trials_keep_their_two_fits(found):
    pruned = [trial for trial in found.trials if trial.state == "pruned"]
    assert len(pruned) == found.n_pruned > 0
    for trial in pruned:
        assert trial.score == trial.raw_score == trial.partial_score
        assert len(trial.fit_counts) == len(trial.fit_noise) == 2
        assert np.isnan([trial.null_score, trial.stability, trial.coverage, trial.modularity]).all()


def test_the_largest_fresh_gap_wins(found):
    complete = sorted((t for t in found.trials if t.state == "complete"), key=lambda t: -t.score)
    assert {c.trial_number for c in found.candidates} == {0, *(t.number for t in complete[:2])}
    gaps = [candidate.fresh_score - fmean(candidate.null_scores) for candidate in found.candidates]
    assert gaps == sorted(gaps, reverse=True) and found.gap_selected == gaps[0]
    assert found.selected == found.candidates[0].params
    default = next(c for c in found.candidates if c.trial_number == 0)
    differences = np.subtract(found.candidates[0].fresh_pair_scores, default.fresh_pair_scores)
    assert found.paired_differences == tuple(differences) and len(differences) == 6


@pytest.mark.parametrize(("gain", "trials", "reason"), [(2.0, 9, "patience"), (0.0, 17, "budget")])
def test_patience(gain, trials, reason):
    config = quick(n_trials=17, patience=2, min_improvement=gain, prune=False)
    found = starfold.search(blobs()[0], config=config)
    assert (len(found.trials), found.stop_reason, found.n_pruned) == (trials, reason, 0)


@pytest.mark.parametrize("change", [{"gap_family": None}, {"n_null_rescore": 0}])
def test_with_no_copy_the_gap_is_the_score(change):
    found = starfold.search(blobs()[0], config=quick(**change))
    assert found.gap_selected == found.score_selected
    assert all(math.isnan(t.null_score) and t.score == t.raw_score for t in found.trials)


def test_exploration_only():
    found = starfold.search(blobs()[0], config=QUICK, exploration_only=True)
    assert (found.stop_reason, len(found.trials)) == ("exploration_only", 5)
    assert found.candidates == found.paired_differences == ()
    assert found.gap_selected == found.score_selected == found.exploration_max


def test_search_and_fit_are_steps_of_recover(result):
    x = blobs()[0]
    assert first_difference(starfold.search(x, config=QUICK), result.search) is None
    assert np.array_equal(starfold.fit(x, result.deployed_params).labels, result.labels)


def test_a_setting_that_cannot_be_fitted_is_a_failed_trial(tmp_path):
    space = starfold.Space(n_components=(2, 9), min_cluster_size=(2, 3))
    config = quick(space=space, resample_fraction=0.1, gap_family=None)
    result = starfold.recover(blobs(60)[0], config=config)
    failed = [trial for trial in result.search.trials if trial.state == "failed"]
    assert failed and all("n_components" in t.error and t.raw_score == 0 for t in failed)
    assert "search_trial_failures" in starfold.load(starfold.save(result, tmp_path)).flags
    with pytest.raises(ValueError, match="n_components"):  # on a copy, it is an error
        starfold.search(
            blobs(60)[0], config=dataclasses.replace(config, gap_family="gaussian_copula")
        )


def test_a_bug_is_never_a_failed_trial(monkeypatch):
    def broken(*_):
        raise ValueError("a bug")

    monkeypatch.setattr("starfold_gpu.fitting.fits.by_size", broken)
    with pytest.raises(ValueError, match="a bug"):
        starfold.search(blobs()[0], config=QUICK)


@pytest.mark.parametrize(
    "change",
    [
        {"n_explore": 6},
        {"n_trials": 16},
        {"n_resamples": 1},
        {"resample_fraction": 1.0},
        {"n_worlds": 40_000},
        {"n_null_max": 5},
        {"alpha": math.nan},
        {"scaling": "minmax"},
        {"gap_family": "uniform"},
        {"null_families": "gaussian_copula"},
        {"consensus_check_rows": 10_000},
        {"prune": "no"},
    ],
)
def test_a_bad_option_names_its_field(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        starfold.Config(**change)
