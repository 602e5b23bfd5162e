"""A few far rows do not set a column's scale, and other tables are scaled as published."""

import numpy as np
import pytest
from sklearn.preprocessing import StandardScaler

import starfold_gpu as starfold
from bench.tables import load_table, recovery
from starfold_gpu.engines.cpu import CpuEngine
from starfold_gpu.fitting.primitives.scaling import count_far_rows, fit_scalers, scale, subsets_of
from tests.helpers import QUICK, assert_close, blobs, shared


def three_blobs(wild=None):
    """12 sigma apart. Only column 0 tells the first two apart."""
    classes = np.arange(240) % 3
    centres = np.array([[0, 0, 0], [12, 0, 0], [6, 12, 12]])
    x = centres[classes] + np.random.default_rng(0).normal(size=(240, 3))
    if wild is not None:
        x[-1, 0] = wild
    return x, classes


def scaled(engine, x, scaling, rows=None):
    table = engine.upload(x[None], np.float64)
    subsets = subsets_of(engine, table, [np.arange(len(x))] if rows is None else rows)
    return engine.download(scale(engine, subsets, fit_scalers(engine, subsets, scaling)))


def test_one_wild_row_does_not_merge_groups():
    x, classes = three_blobs(999.3)
    found = starfold.recover(x, config=QUICK)
    assert recovery(found.labels[:-1], classes[:-1]) == 1
    assert found.worlds.group_recurrence.min() > 0.9
    centres = [x[:-1][classes[:-1] == group].mean(axis=0) for group in range(3)]
    assert np.array_equal(starfold.predict(found, np.array(centres)).labels, found.labels[:3])


@pytest.mark.parametrize("scaling", ["auto", "robust"])
@pytest.mark.parametrize("wild", [999.3, -1e12, 1.7e308])
def test_a_single_fit_takes_a_row_at_any_distance(scaling, wild):
    x, classes = three_blobs(wild)
    found = starfold.fit(x, starfold.Params(min_cluster_size=30), scaling=scaling)
    assert recovery(found.labels[:-1], classes[:-1]) == 1


@pytest.mark.parametrize(("rows", "each_end"), [(50, 4), (240, 1), (2000, 20)])
def test_the_other_rows_are_scaled_as_if_alone(engine, rows, each_end):
    generator = np.random.default_rng(rows)
    x, far = generator.normal(size=(rows, 2)), 2 * each_end
    x[:far, 1] = 10 ** generator.uniform(3, 12, far) * np.resize([1, -1], far)
    found = scaled(engine, x, "auto")[0]
    assert_close(found[far:, 1:], StandardScaler().fit_transform(x[far:, 1:]), "float32")
    assert_close(found[:, :1], StandardScaler().fit_transform(x[:, :1]), "float32")
    assert_close(scaled(engine, x, "standard")[0], StandardScaler().fit_transform(x), "float32")
    assert far_rows(x, "auto") == {1: far}
    assert far_rows(x, "standard") == far_rows(x, "robust") == {}


def test_what_is_not_a_few_far_rows():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    x[:21, 0] += 1e3  # over 1% of the rows
    x[0, 1] = 50  # far, but the deviation does not double
    x[5:, 2] = 0  # nothing else varies
    assert far_rows(x, "auto") == {}


@pytest.mark.parametrize("name", ["digits", "apogee", "dry_bean", "sdss_20k"])
def test_real_tables_and_their_subsets_keep_the_published_bits(cpu, name):
    if name != "digits":
        shared()
    x, generator = load_table(name).x, np.random.default_rng(0)
    subsets = [generator.permutation(len(x))[: len(x) * 4 // 5] for _ in range(8)]
    for rows in (None, subsets):
        assert np.array_equal(scaled(cpu, x, "auto", rows), scaled(cpu, x, "standard", rows))


def far_rows(x, scaling):
    with CpuEngine(1) as engine:
        return count_far_rows(engine, x[None], scaling)


def test_the_summary_says_when_far_rows_were_ignored(result):
    x = blobs()[0]
    x[0, 2] = 9876.5
    found = starfold.recover(x, config=QUICK)
    assert found.far_rows == {"x2": 1} and result.far_rows == {}
    assert "The scale of x2 ignores 1 far row" in starfold.summary(found)
