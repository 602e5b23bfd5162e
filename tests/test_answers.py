"""Default runs on cases whose answer is known. bench/answers.py has the long version."""

from dataclasses import replace

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.answers import VERDICT
from bench.identity import first_difference
from bench.synthetic import along_an_axis, plain_case, structureless
from bench.tables import recovery
from starfold_gpu.results.verdict import judge
from tests.helpers import QUICK, blobs, quick

DEFAULT = VERDICT


@pytest.mark.slow
def test_two_blobs_along_one_column_are_two_significant_groups():
    x, classes = along_an_axis(0, rows=300)
    found = starfold.recover(x, config=DEFAULT)
    assert (found.n_groups, found.verdict, recovery(found.labels, classes)) == (2, "supported", 1)
    assert found.gap_family == found.confirmation.family == "unimodal_copula"
    assert found.p_values.tolist() == [0.05, 0.05]
    assert starfold.summary(found).startswith("Verdict on the groups: supported. 2 of 2 groups")


@pytest.mark.slow
def test_four_blobs_in_a_row_are_scaled_within_their_peaks():
    x, classes = along_an_axis(0, groups=4, columns=5, rows=400)
    found = starfold.recover(x, config=DEFAULT)
    assert (found.scaling, found.config.scaling) == ("peaks", "auto")
    assert recovery(found.labels, classes) > 0.98 and "within a peak" in starfold.summary(found)
    new, expected = along_an_axis(1, groups=4, columns=5, rows=400)
    assert recovery(starfold.predict(found, new).labels, expected) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 7, 8], ids=["blobs", "grid", "moons"])
def test_plain_cases(seed):
    x, classes = plain_case(seed)
    found = starfold.recover(x, config=DEFAULT, random_state=seed)
    assert found.verdict == "supported" and recovery(found.labels, classes) >= 0.9


def test_one_cloud_is_one_group_and_not_supported():
    found = starfold.recover(structureless(0, 200), config=DEFAULT)
    assert found.verdict == found.members().meta["VERDICT"] == "unsupported"
    assert "rows make one group" in starfold.summary(found) and not found.significant.any()


@pytest.mark.slow
def test_repeats_count_once():
    distinct = np.random.default_rng(0).normal(size=(50, 4))
    found = starfold.recover(np.repeat(distinct, 6, axis=0), config=DEFAULT)
    assert (found.verdict, found.n_repeats) == ("unsupported", 250)
    assert "250 rows repeat" in starfold.summary(found)
    assert np.array_equal(
        found.labels, np.repeat(starfold.recover(distinct, config=DEFAULT).labels, 6)
    )


def test_coarse_columns_keep_their_weight_and_identical_rows_their_label():
    x = np.random.default_rng(0).normal(size=(400, 2)).round(0)
    found = starfold.recover(x, config=QUICK)
    assert (found.n_repeats, found.search.plan.n) == (0, 400)
    assert len(np.unique(np.column_stack([x, found.labels]), axis=0)) == len(np.unique(x, axis=0))


def test_one_row_stands_for_each_unit():
    x, classes = blobs(90)
    visits = np.repeat(x, 3, axis=0) + np.random.default_rng(0).normal(0, 0.01, (270, 4))
    found = starfold.recover(visits, units=np.arange(270) // 3, config=QUICK)
    alone = starfold.recover(visits[found.units.rows], config=QUICK)
    assert np.array_equal(found.units.rows // 3, np.arange(len(classes)))
    assert len(set(found.units.rows % 3)) == 3
    assert first_difference(found.confirmation, alone.confirmation) is None
    assert np.array_equal(found.labels, np.repeat(alone.labels, 3))
    assert np.array_equal(found.support, np.repeat(alone.support, 3, axis=0), equal_nan=True)


@pytest.mark.parametrize(
    ("units", "words"),
    [
        (np.arange(150) % 10, "at least 50 units"),
        ([None, *range(149)], "unit is missing in row 0"),
        (np.arange(149), "one value for each"),
    ],
)
def test_bad_units(units, words):
    with pytest.raises(ValueError, match=words):
        starfold.recover(blobs()[0], units=units, config=QUICK)


def test_a_search_on_a_sample_is_deployed_on_every_row():
    x, classes = blobs(600)
    found = starfold.recover(x, config=quick(search_rows=150))
    assert (found.search.plan.n, len(found.labels)) == (150, 600)
    assert found.deployed_params == found.params.moved(120, 600)
    assert recovery(found.labels, classes) > 0.9 and "may miss small groups" in starfold.summary(
        found
    )


@pytest.mark.parametrize(
    ("low", "reproduction", "p", "level"),
    [
        (0.3, 0.5, None, "supported"),
        (0.15, 0.5, None, "weak"),
        (0.05, 0.5, None, "unsupported"),
        (0.05, 0.95, None, "supported"),
        (0.3, 0.5, 0.4, "weak"),
        (0.05, 0.5, 0.05, "weak"),
        (0.15, 0.5, 0.01, "supported"),
    ],
)
def test_the_verdict_on_one_fit(result, low, reproduction, p, level):
    measures = {"reproduction": reproduction, "reproduction_on_copies": 0.4}
    confirmed = replace(
        result.confirmation, gap=low + 0.1, gap_interval=(low, low + 0.2), **measures
    )
    null = result.null
    if p:
        null = replace(
            null,
            families=("gaussian_copula",),
            skipped_reason=None,
            p_value=p,
            structure_supported=p <= 0.05,
        )
    assert judge(replace(result, confirmation=confirmed, null=null)).level == level
