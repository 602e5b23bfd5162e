"""Core distances, the spanning tree and its groups against SciPy and the hdbscan package."""

import numpy as np
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from starfold_gpu.fitting.hdbscan.condensed_tree import Dendrogram, by_size, sorted_edges
from starfold_gpu.fitting.hdbscan.core_distances import core_distances
from starfold_gpu.fitting.hdbscan.high_ranks import select_high_ranks
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.primitives.kdtree import LEAF, build_trees
from starfold_gpu.fitting.primitives.kth_smallest import HIGHEST_RANK, ROOM
from starfold_gpu.fitting.primitives.wide_tree import widen
from starfold_gpu.method.scoring.agreement import compare
from tests import probes
from tests.helpers import assert_close, same_partition


def clumps(seed, rows=420):
    generator = np.random.default_rng(seed)
    dims = generator.integers(2, 11)
    centres, widths = generator.normal(size=(7, dims)) * 4, generator.uniform(0.2, 1.5, (7, 1))
    own = generator.integers(0, 7, rows)
    return (centres[own] + widths[own] * generator.normal(size=(rows, dims))).astype(np.float32)


def cut_tree(lows, highs, distances, size, method):
    condensed = Dendrogram.from_edges(lows, highs, distances).branches(size)
    labels = condensed.labels(method)
    return labels, condensed.strengths(labels)


def our_edges(engine, points, min_samples):
    (tree,) = spanning_trees(engine, engine.upload(points[None], "f4"), [min_samples])
    return sorted_edges(tree)


def oracle(points, size, samples, method):
    import hdbscan

    options = {"cluster_selection_method": method, "algorithm": "generic"}
    model = hdbscan.HDBSCAN(size, samples, gen_min_span_tree=True, **options)
    return model.fit(points.astype(float))


@pytest.mark.parametrize("spread", [1, 3, 300])
def test_core_distances_are_exact_at_every_rank(engine, spread):
    points = np.random.default_rng(spread).integers(-spread, spread + 1, (777, 3))
    samples = [1, 2, 14, 15, 16, 17, 63, 100, 254, 255, 256, 257, 511, 512, 775, 776, 1023]
    trees = build_trees(engine, engine.upload([points] * len(samples), "f4"))
    ascending = np.sort(cdist(points, points, "sqeuclidean"))
    found, rows = (
        engine.download(core_distances(engine, trees, samples)),
        engine.download(trees.rows),
    )
    assert np.array_equal(found, ascending[rows, np.minimum(samples, 776)[:, None]])


@pytest.mark.parametrize("kind", ["heavy tails", "subnormal", "too many to hold", "overflowing"])
def test_histograms_find_the_high_ranks_that_range_counts_do(engine, cpu, kind):
    generator = np.random.default_rng(0)
    points = {
        "heavy tails": generator.standard_cauchy((600, 2)),
        "subnormal": 1e-22 * generator.normal(size=(600, 2)),  # rounding spoils the guesses
        "too many to hold": np.zeros((17 * ROOM, 2)),
        "overflowing": generator.normal(size=(600, 2)) * 1e19,
    }[kind]
    expected = core_distances(cpu, build_trees(cpu, cpu.upload([points], "f4")), [399])
    trees = widen(engine, build_trees(engine, engine.upload([points], "f4")))
    cores = engine.empty(expected.shape, "f4")
    engine.launch(select_high_ranks, (1, 96), trees, engine.upload([400], "i4"), cores)
    assert np.array_equal(engine.download(cores)[:, :96], expected[:, :96])


@pytest.mark.parametrize("rank", [1, 7, HIGHEST_RANK])
@pytest.mark.parametrize("kind", ["falling", "tied", "in two far bands"])
def test_selection_is_exact_and_within_its_room_when_lanes_share_nothing(engine, rank, kind):
    generator, lanes, steps = np.random.default_rng(rank), np.arange(16), np.arange(16 * 1500)
    values = {
        "falling": steps[::-1] + 1,
        "tied": generator.integers(0, 3, len(steps)),
        "in two far bands": generator.random(len(steps)) * np.where(steps % 11, 1e30, 1e-30),
    }[kind]
    streams = np.where(steps[:, None] % 16 == lanes, values[:, None], np.inf).astype(np.float32)
    found, fullest = probes.ranked(engine, streams, rank)
    assert np.array_equal(found, np.sort(streams, axis=0)[rank - 1])
    assert fullest <= ROOM - LEAF


@pytest.mark.parametrize("seed", range(6))
def test_the_tree_is_the_unique_one_under_ties(engine, seed):
    generator = np.random.default_rng(seed)
    rows, samples = generator.integers(3, 260), int(generator.integers(1, 25))
    points = generator.integers(0, 9, (rows, 2)) + 40 * generator.integers(0, 3, (rows, 1))
    squared = cdist(points, points, "sqeuclidean")
    core = np.sort(squared)[:, min(samples, rows - 1)]
    weights = np.maximum(squared, np.maximum.outer(core, core))
    strict = np.triu(weights * rows**2 + np.arange(rows**2).reshape(rows, rows), 1)
    expected = minimum_spanning_tree(strict).tocoo()
    order = np.argsort(expected.data)
    lows, highs, found = our_edges(engine, points, samples)
    assert np.array_equal([lows, highs], [expected.row[order], expected.col[order]])
    assert np.array_equal(found, weights[lows, highs])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("size", "method"), [(2, "eom"), (5, "leaf"), (12, "eom"), (300, "leaf")])
def test_groups_match_hdbscan_at_one_sample(engine, seed, size, method):
    points = clumps(seed)
    lows, highs, squared = our_edges(engine, points, 1)
    labels, strengths = cut_tree(lows, highs, np.sqrt(squared), size, method)
    expected = oracle(points, size, 1, method)
    assert same_partition(labels, expected.labels_)
    assert_close(strengths, expected.probabilities_, "float32")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("size", "samples"), [(5, 5), (20, 7), (40, 40)])
@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_weight_and_condensing_match_hdbscan_above_that(cpu, seed, size, samples, method):
    points = clumps(seed)
    expected = oracle(points, size, samples, method)
    linkage = expected.single_linkage_tree_.to_numpy()
    assert_close(np.sqrt(our_edges(cpu, points, samples)[2]), linkage[:, 2], "float32")
    members = list(range(len(points)))  # a row of each node turns its merges back into edges
    for left, *_ in linkage:
        members.append(members[int(left)])
    lows, highs = np.array(members)[linkage[:, :2].astype(int)].T.copy()
    labels, strengths = cut_tree(lows, highs, linkage[:, 2], size, method)
    assert same_partition(labels, expected.labels_)
    assert_close(strengths, expected.probabilities_, "float32")


def test_groups_are_numbered_largest_first():
    assert by_size(np.array([7, -1, 2, 7, 4, 4, 7])).tolist() == [0, -1, 2, 0, 1, 1, 0]


def test_agreement_is_scikit_learns_index_where_products_pass_64_bits(cpu):
    generator = np.random.default_rng(0)
    first = generator.integers(-1, 3, 400_000)
    second = np.where(generator.random(len(first)) < 0.7, first, generator.integers(-1, 9, 400_000))
    joint = (first >= 0) & (second >= 0)
    expected = adjusted_rand_score(first[joint], second[joint]), joint.mean()
    assert_close(compare(cpu, first[None], second)[0], expected, "float64")
