"""Rows that differ only by a jitter count once. Tight groups and chance neighbours do not."""

import numpy as np
import pytest

import starfold_gpu as starfold
from starfold_gpu.method.units import find_units
from tests.helpers import QUICK, blobs, same_partition


def jittered(x, times, jitter=1e-6):
    repeats = np.repeat(x, times, axis=0)
    return repeats + np.random.default_rng(1).normal(0, jitter, repeats.shape)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def test_jittered_repeats_of_one_cloud_are_unsupported():
    found = starfold.recover(jittered(normal(60, 4), 10), config=QUICK)
    assert (found.verdict, found.n_repeats) == ("unsupported", 540)


@pytest.mark.parametrize("columns", [2, 5, 300])
@pytest.mark.parametrize("times", [2, 10, 49, np.arange(100) % 5 + 1, [12] + 99 * [1]])
@pytest.mark.parametrize("factor", [1, 1e300, 1e-300])
def test_each_set_of_repeats_is_one_unit(cpu, columns, times, factor):
    origins = np.repeat(np.arange(100), times)
    order = np.random.default_rng(2).permutation(len(origins))
    x = factor * jittered(normal(100, columns), times)[order]
    units = find_units(cpu, x, None, QUICK, 0)
    assert same_partition(units.representatives, origins[order])
    assert units.n_repeats == len(x) - 100


def test_exact_and_near_repeats_together_and_a_wild_row(cpu):
    x = np.vstack([np.repeat(jittered(normal(80, 3), 3), 2, axis=0), np.full((1, 3), 1e9)])
    assert np.array_equal(find_units(cpu, x, None, QUICK, 0).rows, np.arange(0, 481, 6))


def test_too_few_rows_are_left(cpu):
    with pytest.raises(ValueError, match="240 only repeat 24"):
        find_units(cpu, jittered(normal(24, 4), 10), None, QUICK, 0)


@pytest.mark.parametrize(
    "x",
    [
        blobs()[0] + 1e8 * blobs()[1][:, None],
        np.vstack([normal(500, 3), jittered(np.zeros((1, 3)), 60)]),
        jittered(normal(100, 4), 10, jitter=1e-3),
        normal(100_000, 2),
        jittered(normal(20, 2), 2000, jitter=1e-3),
        normal(50_000, 1) * [1, 2],
        np.column_stack([normal(50_000), np.arange(50_000) % 5]),
    ],
    ids=["far blobs", "a knot", "small groups", "dense", "dense groups", "a line", "stripes"],
)
def test_tight_groups_and_chance_neighbours_stay_apart(cpu, x):
    assert find_units(cpu, x, None, QUICK, 0).n_repeats == 0
