"""What only large tables meet: rotated and approximate neighbours, and counts past 32 bits."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import starfold_gpu as starfold
from bench.identity import first_difference
from bench.synthetic import survey
from starfold_gpu.fitting.neighbours import exact, rotation, search
from starfold_gpu.fitting.neighbours.rotation import rotate
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.kdtree import build_trees, with_smaller_boxes
from starfold_gpu.fitting.primitives.scaling import subsets_of
from starfold_gpu.method.scoring.agreement import compare
from tests.helpers import QUICK, emulated_gpu, whole
from tests.probes import split_keys


@pytest.fixture(params=["smaller boxes", "descent"])
def approximate(request, monkeypatch):
    monkeypatch.setattr(search, "LARGE", [(100, 1)])
    monkeypatch.setattr(search, "FEW_LEAVES", 0)
    monkeypatch.setattr(search, "MANY_LEAVES", 0 if request.param == "descent" else np.inf)
    monkeypatch.setattr(rotation, "FROM_ROWS", 100)


@pytest.mark.parametrize(("columns", "rank"), [(9, 9), (12, 3), (40, 6)])
def test_a_rotation_keeps_distances_and_brings_the_principal_axes_first(engine, columns, rank):
    generator = np.random.default_rng(columns)
    x = (generator.normal(size=(512, rank)) / 2 ** np.arange(rank)) @ ortho_group.rvs(
        columns, random_state=0
    )[:rank]
    x, queries = x - x.mean(axis=0), generator.normal(size=(50, columns))
    tables = [engine.upload(own[None], "f4") for own in (x, queries)]
    rows, others = (engine.download(own)[0] for own in rotate(engine, tables))
    np.testing.assert_allclose(cdist(rows, others), cdist(x, queries), rtol=2e-6)
    variances = np.linalg.eigvalsh(np.cov(x.T, bias=True))[::-1]
    np.testing.assert_allclose(rows.var(axis=0), variances, rtol=0.01, atol=1e-9)


def test_a_table_with_a_far_value_is_not_rotated(cpu):
    tables = np.array([scale(survey(100, 12).x)] * 2, "f4")
    tables[1, 7, 3] = -1e6
    (rotated,) = rotate(cpu, [tables])
    assert np.array_equal(rotated[1], tables[1]) and not np.allclose(rotated[0], tables[0])


def test_a_large_wide_table_of_few_directions_gets_exact_neighbours(cpu, monkeypatch):
    monkeypatch.setattr(search, "LARGE", [(100, 1)])
    monkeypatch.setattr(search, "FEW_LEAVES", 100)
    monkeypatch.setattr(rotation, "FROM_ROWS", 100)
    x, noise = survey(3000, 40).x, np.random.default_rng(0).normal(size=(3000, 14))
    found, on_noise = (
        prepare(cpu, whole(cpu, own), GraphSpec("standard", 16, 2)) for own in (x, noise)
    )
    assert found.recalls[0] == 1 > on_noise.recalls[0]
    distances, _ = NearestNeighbors().fit(scale(x)).kneighbors(None, 15)
    np.testing.assert_allclose(split_keys(found.graphs.outgoing[0])[0], distances**2, rtol=1e-5)


@pytest.mark.parametrize("neighbours", [15, 60])
def test_approximate_neighbours_have_the_recall_that_they_claim(cpu, approximate, neighbours):
    x = survey(6000, 40).x
    prepared = prepare(cpu, whole(cpu, x), GraphSpec("standard", neighbours + 1, 2))
    found = split_keys(prepared.graphs.outgoing[0])[1]
    truth = NearestNeighbors().fit(scale(x)).kneighbors(None, neighbours, return_distance=False)
    recall = (found[:, :, None] == truth[:, None]).any(axis=2).mean()
    assert recall >= 0.95 and 1 > prepared.recalls[0] == pytest.approx(recall, abs=0.01)


def test_smaller_boxes_miss_the_same_neighbours_with_any_number_of_lanes(cpu, monkeypatch):
    """The last columns are the widest, so a high box is often farther than the low ones in it."""
    points = np.random.default_rng(0).standard_t(5, (1, 30_000, 15)).astype("f4")
    points[:, :, 12:] *= 10
    whole_boxes = build_trees(cpu, points[:, :20_000].copy())

    def nearest(trees):
        keys = cpu.empty((1, 10_000, 9), "i8")
        exact.find_nearest(cpu, trees, points[:, 20_000:], keys, own=False, rotated=True)
        return keys

    smaller = with_smaller_boxes(cpu, whole_boxes, 25)
    in_packets = nearest(smaller)
    assert 0.5 < (in_packets <= nearest(whole_boxes)[:, :, -1:]).mean() < 1
    monkeypatch.setattr(exact, "collect_nearest", replace(exact.collect_nearest, lanes=2))
    assert np.array_equal(nearest(smaller), in_packets)


@pytest.mark.parametrize("count", [1, 19])
def test_queries_that_walk_alone_find_their_neighbours(engine, count):
    points, queries = np.split(np.random.default_rng(0).normal(size=(2000 + count, 4)), [2000])
    trees, keys = (
        build_trees(engine, engine.upload([points], "f4")),
        engine.empty((1, count, 20), "i8"),
    )
    assert exact.SPARSE * count < trees.leaves
    exact.find_nearest(engine, trees, engine.upload([queries], "f4"), keys, own=False)
    assert np.array_equal(
        split_keys(engine.download(keys)[0])[1], cdist(queries, points).argsort()[:, :20]
    )


def test_approximate_voters_have_the_recall_too(cpu, approximate):
    x = survey(7000, 20, 3).x
    subsets = subsets_of(cpu, x[None], [np.arange(6000)])
    prepared = prepare(
        cpu, subsets, GraphSpec("none", 16, 2), np.arange(6000, 7000, dtype="i4")[None]
    )
    truth = NearestNeighbors().fit(x[:6000]).kneighbors(x[6000:], 15, return_distance=False)
    recall = (split_keys(prepared.voters[0])[1][:, :, None] == truth[:, None]).any(axis=2).mean()
    assert recall >= max(0.95, prepared.recalls[0] - 0.01)


def test_an_approximate_run_says_so_and_keeps_its_bits_in_a_gpus_batches(approximate):
    x = survey(300, 20, 4).x
    found = starfold.recover(x, config=QUICK, engine="cpu")
    assert found.provenance["neighbours"]["search"] == "approximate"
    with emulated_gpu(fast=True):
        assert first_difference(found, starfold.recover(x, config=QUICK, engine="cupy")) is None


@pytest.mark.parametrize("groups", [2, 100_000])
def test_agreement_on_a_million_rows(cpu, groups):
    generator = np.random.default_rng(groups)
    first, others = generator.integers(groups, size=(2, 10**6))
    second = np.where(generator.random(10**6) < 0.2, others, first)
    (found,) = compare(cpu, first[None], second)
    assert found.agreement == pytest.approx(adjusted_rand_score(first, second), abs=1e-12)
