"""The calibration test, and confirmation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import starfold_gpu as starfold
from bench.identity import first_difference
from bench.synthetic import structureless
from starfold_gpu.method.seeds import Stream, derive_seed
from starfold_gpu.method.validation.calibration import until_matched
from tests.helpers import QUICK, blobs, emulated_gpu, quick

X = blobs()[0]
SMALL = quick(n_trials=3, n_explore=2, alpha=0.2, n_null_max=4, null_exceedances=2)


@pytest.mark.slow
@pytest.mark.parametrize("procedure", ["exploration", "full_search"])
def test_each_copy_goes_through_the_search_that_a_user_would_run(procedure):
    config = replace(SMALL, null_procedure=procedure)
    found = starfold.search(X, config=config, random_state=3)
    null = starfold.null_test(X, found)
    statistic = "exploration_max" if procedure == "exploration" else "score_selected"
    assert null.observed == getattr(found, statistic)
    assert len(null.values[0]) >= 2
    for number, value in enumerate(null.values[0], 1):
        seed = derive_seed(3, Stream.CALIBRATION_COPY, 0, number)
        copy = starfold.generate_null(X, "gaussian_copula", seed)
        own = starfold.search(copy, config=replace(config, merge_repeats=False), random_state=3)
        assert value == getattr(own, statistic)


@pytest.mark.slow
@pytest.mark.parametrize("is_hopeful", [False, True])
def test_batches_of_copies_stop_where_single_copies_would(is_hopeful):
    generator, config = np.random.default_rng(0), starfold.Config()
    for observed in np.linspace(0.3, 1, 200):
        values, asked = generator.random(config.n_null_max + 1), []

        def measure(numbers, values=values, asked=asked):
            asked += numbers
            return values[numbers].tolist()

        found = until_matched(config, observed, measure, is_hopeful=is_hopeful)
        matches = np.cumsum(values[1:] >= observed)
        assert found == tuple(values[1:][: np.searchsorted(matches, config.null_exceedances) + 1])
        assert is_hopeful or len(asked) == len(found)


def test_a_run_and_a_later_test_in_a_gpus_batches_agree():
    families = ("gaussian_copula", "unimodal_copula")
    within = starfold.recover(X, config=replace(SMALL, null_families=families))
    with emulated_gpu(fast=True):
        later = starfold.null_test(None, starfold.recover(X, config=SMALL), families=families)
    assert first_difference(replace(within.null, n_fits=0), replace(later, n_fits=0)) is None
    assert within.null.p_value == max(within.null.p_values)


@pytest.mark.slow
def test_groups_are_told_from_none():
    config = quick(null_families=("gaussian_copula",))
    assert starfold.recover(blobs(200, 8, 5)[0], config=config).null.p_value == 0.05
    for seed in range(3):
        found = starfold.recover(structureless(seed, 120), config=config, random_state=seed)
        assert found.null.p_value > 0.05 and found.verdict != "supported"


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        (X + 1, {}, "another table"),
        (X, {"random_state": 1}, "another seed"),
        (X, {"config": quick(n_trials=10)}, "another configuration .n_trials"),
    ],
)
def test_a_meaningless_test_is_refused(result, x, options, words):
    for found in (result, result.search):
        with pytest.raises(ValueError, match=words):
            starfold.null_test(x, found, **options)


def test_confirmation_takes_students_interval_across_plans(result):
    longer = starfold.recover(X, config=quick(n_confirm=4))
    confirmed = longer.confirmation
    assert len(set(confirmed.gaps)) == 4 and confirmed.gaps[:2] == result.confirmation.gaps
    gains = np.subtract(confirmed.gaps, confirmed.default_gaps)
    for values, interval in (
        (confirmed.gaps, confirmed.gap_interval),
        (gains, confirmed.gap_over_default_interval),
    ):
        assert interval == pytest.approx(
            stats.t.interval(0.95, 3, np.mean(values), stats.sem(values))
        )


def test_confirmation_has_no_part_in_the_choice(result):
    without = starfold.recover(X, config=replace(QUICK, n_confirm=0))
    assert without.confirmation is None and without.verdict != "supported"
    assert without.search.trials[-1].params == result.search.trials[-1].params
    assert np.array_equal(without.labels, result.labels)
