"""The clump search from end to end, on fields whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from bench import clump_tables as tables
from bench.clumps import clumps_of, f1, matches, run_on
from bench.identity import first_difference
from starfold_gpu.engines import cpu
from starfold_gpu.engines.cpu import CpuEngine
from starfold_gpu.errors import InputError
from starfold_gpu.method.clumps import chance
from starfold_gpu.method.clumps.search import search_clumps
from starfold_gpu.method.execution.cache import Checkpoint
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.nulls.recipes import Sample
from tests.helpers import emulated_gpu, shared

CENTRE, SPREAD, MEMBERS = np.array([0.6, -0.5, 0.3]), np.array([0.02, 0.04, 0.03]), 80


def small_field(seed=0, rows=500):
    x = np.random.default_rng(seed).normal(size=(rows, 3))
    x[:MEMBERS] = CENTRE + SPREAD * x[:MEMBERS]
    return x


@pytest.fixture(scope="module")
def found():
    return clumps_of(small_field())


def test_a_cluster_is_found_and_measured(found):
    members = small_field()[:MEMBERS]
    assert f1(found.labels == 0, np.arange(500) < MEMBERS) > 0.97
    assert found.size.tolist() == [(found.labels == 0).sum()]
    assert np.array_equal(found.labels == 0, found.probability > 0.5)
    assert (found.p_value.tolist(), found.n_copies, found.skipped) == ([0.01], 99, None)
    assert found.expected_field[0] < 3 and found.contrast[0] > 25
    assert (abs(found.centre[0] - members.mean(axis=0)) < found.centre_error[0]).all()
    np.testing.assert_allclose(found.spread[0], members.std(axis=0), rtol=0.05)
    np.testing.assert_allclose(found.centre_error, found.spread / np.sqrt(MEMBERS), rtol=0.05)
    np.testing.assert_allclose(found.spread_error, found.spread / np.sqrt(2 * MEMBERS), rtol=0.1)


def test_units_and_constant_columns_change_nothing(found):
    units = np.array([1e-150, 1, 1e150])
    other = clumps_of(np.c_[(small_field() + 100) * units, np.full(500, 7)])
    assert np.array_equal(other.labels, found.labels)
    np.testing.assert_allclose(other.centre[0], [*(found.centre[0] + 100) * units, 7])
    np.testing.assert_allclose(other.spread[0], [*found.spread[0] * units, 0], rtol=1e-4)


def test_wild_and_repeated_rows_do_not_hide_a_cluster():
    x = small_field()
    x[-1], x[-2, 0], x[-22:-2], x[100:300, 2] = 1.7e308, -1.7e308, 99.0, 0
    assert 0 in matches(clumps_of(x).labels, np.where(np.arange(500) < MEMBERS, 0, -1)).values()


@pytest.mark.slow
def test_threads_and_split_launches(found, monkeypatch):
    assert first_difference(found, clumps_of(small_field(), n_jobs=3)) is None
    monkeypatch.setattr(cpu, "WORKING_BYTES", 1)
    assert first_difference(found, clumps_of(small_field(), n_jobs=2)) is None


@pytest.mark.parametrize("options", [{}, {"memory": 2**21, "fast": True}])
def test_the_simulated_gpu_gives_the_same_bits(found, options):
    with emulated_gpu(**options):
        assert first_difference(found, clumps_of(small_field(), engine="cupy")) is None


@pytest.mark.gpu
def test_a_gpu(found):
    assert first_difference(found, clumps_of(small_field(), engine="cupy")) is None


def test_a_checkpoint_spares_the_copies(found, tmp_path, monkeypatch):
    for _ in range(2):
        with run_on(small_field()) as run:
            saving = replace(run, executor=Executor(run.executor.worker, Checkpoint(tmp_path)))
            assert first_difference(found, search_clumps(saving)) is None
        monkeypatch.setattr(chance, "grow", None)


def test_dask(found):
    distributed = pytest.importorskip("distributed")
    from starfold_gpu.method.execution.dask_executor import DaskExecutor

    options = {"n_workers": 2, "processes": False, "dashboard_address": None}
    with distributed.Client(**options) as client, run_on(small_field()) as run:
        executor = DaskExecutor(run.executor.worker, run.executor.cache, client, CpuEngine, 1)
        assert first_difference(found, search_clumps(replace(run, executor=executor))) is None
        executor.close()


def test_a_derived_table_is_searched_as_itself():
    x, sample = small_field(), Sample(300, 1)
    with run_on(x) as run:
        derived = search_clumps(run.derived(sample))
    assert first_difference(derived, clumps_of(x[sample.of(500)])) is None


@pytest.mark.parametrize("kind", [*tables.HARD_SMOOTH, *tables.PLAIN_SMOOTH])
def test_a_smooth_table_has_none_and_needs_few_copies(kind):
    found = clumps_of(tables.smooth_table(kind, 3))
    assert len(found.size) == 0 and (found.labels == -1).all() and not found.probability.any()
    assert found.n_copies < 99 and found.skipped is None


def test_copies_stop_once_enough_have_beaten_the_table(monkeypatch):
    monkeypatch.setattr(chance, "LEAST_SCORE", 0)
    with run_on(small_field()) as run:
        scores = chance.chance_scores(run, np.inf)
        ranked = np.sort(scores)[::-1]
        assert len(scores) == 99
        assert [chance.is_significant(ranked[i], scores) for i in (1, 2)] == [True, False]
        assert len(chance.chance_scores(run, ranked[-1])) == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    "field",
    [
        tables.stream(0),
        tables.close_pair(0, 5),
        tables.mostly_clump(0, 5),
        tables.wide_survey(4000, 0),
    ],
    ids=["a stream", "a pair", "most of a table", "a survey"],
)
def test_shapes_and_numbers(field):
    found, count = clumps_of(field.x), field.truth.max() + 1
    assert len(found.size) == count and (np.diff(found.score) <= 0).all()
    assert all(
        f1(found.labels == a, field.truth == b) > 0.85
        for a, b in matches(found.labels, field.truth).items()
    )
    assert len(matches(found.labels, field.truth)) == count


@pytest.mark.slow
def test_ngc_103():
    shared("data", "fields")
    x, truth, _, scored = tables.real_field("ngc103")
    found = clumps_of(x)
    assert f1(found.labels[scored] == 0, truth[scored] == 0) >= 0.87 and len(found.size) <= 3


@pytest.fixture(scope="module")
def measured():
    """Errors as wide as the cluster, and a faint and a bright star at one place outside it."""
    random = np.random.default_rng(1)
    errors = random.uniform(0.01, 0.05, (1500, 3))
    x = random.normal(small_field(1, 1500), errors)
    x[-2:], errors[-2:] = CENTRE + np.array([0.14, 0.14, 0]), [[0.08], [0.001]]
    with run_on(x) as run:
        yield run, errors


def test_a_faint_star_can_be_a_member_from_farther_out(measured):
    faint, bright = search_clumps(*measured).probability[-2:]
    assert faint > 0.5 and bright < 0.05


def test_errors_are_taken_out_of_the_spread(measured):
    with_errors, without = search_clumps(*measured), search_clumps(measured[0])
    assert (with_errors.spread < without.spread - without.spread_error).all()
    assert without.spread[0, 0] > SPREAD[0] + 3 * without.spread_error[0, 0]


def test_correlated_errors_reach_along_their_own_direction(measured):
    run, errors = measured
    covariances = errors[:, None] ** 2 * np.eye(3)
    diagonal, plain = search_clumps(run, covariances), search_clumps(run, errors)
    np.testing.assert_allclose(diagonal.probability, plain.probability, atol=1e-3)
    for row, sign in ((-2, 1), (-1, -1)):
        covariances[row] = 0.08**2 * np.array([[1, sign, 0], [sign, 1, 0], [0, 0, 1]])
    along, across = search_clumps(run, covariances).probability[-2:]
    assert along > 0.5 and across < 0.05


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([1, np.nan, 1], "row 7 are not all finite"),
        ([1, -1, 1], "row 7 include a negative"),
        ([[1, 0.5, 0], [0, 1, 0], [0, 0, 1]], "row 7 are not a symmetric"),
        ([[1, 2, 0], [2, 1, 0], [0, 0, 1]], "row 7 have correlations"),
        ([1, 1], r"not \(500, 2\)"),
    ],
)
def test_bad_errors_are_refused(bad, message):
    errors = np.zeros((500, *np.shape(bad)))
    errors[7] = bad
    with pytest.raises(InputError, match=message):
        clumps_of(small_field(), errors)


@pytest.mark.parametrize(
    ("shape", "reason"), [((49, 3), "has 49"), ((60, 1), "has 1"), ((60, 13), "has 13")]
)
def test_a_skipped_search_says_why(shape, reason):
    found = clumps_of(np.random.default_rng(0).normal(size=shape))
    assert found.skipped.endswith(reason) and found.n_copies == 0
    assert found.labels.tolist() == [-1] * shape[0] and found.centre.shape == (0, shape[1])


@pytest.mark.slow
def test_the_field_around_a_huge_clump_is_none_but_a_small_one_is():
    x = np.random.default_rng(0).normal(size=(6000, 5))
    x[:2400] = 0.5 + 0.05 * x[:2400]
    x[-30:] = -1 + 0.1 * x[-30:]
    assert clumps_of(x).size == pytest.approx([2400, 30], abs=5)
