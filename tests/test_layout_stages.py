"""Neighbours, fuzzy weights, forces and the layout against independent oracles."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.preprocessing import RobustScaler, StandardScaler

import starfold_gpu as starfold
from bench.peers import peer_fit, standardised
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.primitives.algebra import moments, multiply, orthonormalise
from starfold_gpu.fitting.primitives.kdtree import build_trees
from starfold_gpu.fitting.primitives.scaling import fit_scalers, scale
from starfold_gpu.fitting.umap.forces import curve_terms, fit_curve
from tests import probes
from tests.helpers import assert_close, blobs, whole


@pytest.mark.parametrize("seed", range(8))
def test_neighbours_are_exact_with_ties_broken_by_row(engine, seed):
    generator = np.random.default_rng(seed)
    rows, columns = generator.integers(3, 400), generator.integers(1, 20)
    points = generator.integers(-3, 4, (2, rows, columns))  # exact arithmetic, and many ties
    queries = generator.integers(-9, 10, (2, 37, columns))
    trees, count = build_trees(engine, engine.upload(points, "f4")), generator.integers(1, rows)
    for asked, own in ((points, True), (queries, False)):
        keys = engine.empty((2, asked.shape[1], int(count)), "i8")
        find_nearest(engine, trees, engine.upload(asked, "f4"), keys, own=own)
        for entry, found in enumerate(engine.download(keys)):
            squared = cdist(asked[entry], points[entry], "sqeuclidean")
            if own:
                np.fill_diagonal(squared, np.inf)
            distances, nearest = probes.split_keys(found)
            assert np.array_equal(nearest, np.argsort(squared, kind="stable")[:, :count])
            assert np.array_equal(distances, np.sort(squared)[:, :count])


@pytest.mark.parametrize("scaling", ["auto", "standard", "robust"])
@pytest.mark.parametrize(
    ("factor", "offset"), [(1, 0), (2.0**990, 0), (2.0**-990, 0), (1, 2.0**36)]
)
def test_scaling_ignores_magnitude_and_offset(engine, scaling, factor, offset):
    x = np.random.default_rng(0).integers(-4096, 4096, (83, 3)) / 4096
    oracle = (RobustScaler if scaling == "robust" else StandardScaler)().fit_transform(x)
    subsets = whole(engine, x * factor + offset)
    scaled = engine.download(scale(engine, subsets, fit_scalers(engine, subsets, scaling)))[0]
    shift = (scaled - oracle).mean(axis=0)  # the centre rounds at the offset's precision
    assert_close(scaled - shift, oracle, "float32")
    assert np.abs(shift).max() <= max(1e-7, 2 * np.spacing(float(offset)))


@pytest.mark.parametrize("n_neighbors", [2, 5, 15, 100])
@pytest.mark.parametrize("repeats", [0, 60])
def test_fuzzy_weights_match_umap(engine, n_neighbors, repeats):
    from umap.umap_ import fuzzy_simplicial_set

    x = blobs(240, 5)[0]
    x = np.vstack([x, x[np.arange(repeats) ** 2 % 23]])
    graphs = prepare(engine, whole(engine, x), GraphSpec("standard", 100, 2)).graphs
    squared, others = probes.split_keys(engine.download(graphs.outgoing)[0, :, : n_neighbors - 1])
    indices = np.column_stack([np.arange(len(x)), others])
    distances = np.pad(np.sqrt(squared), ((0, 0), (1, 0)))
    expected, *_ = fuzzy_simplicial_set(
        x, n_neighbors, np.random.RandomState(0), "euclidean", {}, indices, distances
    )
    # Each side solves for a row's total weight to within 1e-5, and an edge has two rows.
    found = probes.fuzzy_weights(engine, graphs, n_neighbors)
    np.testing.assert_allclose(found, expected.toarray(), rtol=0, atol=4e-5)


@pytest.mark.parametrize("min_dist", [0.0, 0.013, 0.1, 0.37, 0.5, 1.0])
def test_curve_and_forces_match_umap(engine, min_dist):
    from umap.umap_ import find_ab_params

    a, b = find_ab_params(1.0, min_dist)
    np.testing.assert_allclose(fit_curve(min_dist), (a, b), rtol=0, atol=1e-5)
    squared = np.geomspace(1e-12, 1e6, 4096)
    softened = squared + 0.01
    attracted, repelled = probes.forces(engine, squared, softened, curve_terms(min_dist))
    attraction = 2 * a * b * squared ** (b - 1) / (1 + a * squared**b)
    np.testing.assert_allclose(attracted, -2 * attraction, rtol=0.005)
    np.testing.assert_allclose(repelled, 2 * b / softened / (1 + a * softened**b), rtol=0.005)


def test_elementary_functions_and_random_numbers(engine):
    x = np.geomspace(1e-30, 1e30, 50_000).astype("f4").astype("f8")
    found = probes.arithmetic(engine, x)
    np.testing.assert_allclose(found["log"], np.log(x), rtol=0, atol=1e-13)
    np.testing.assert_allclose(found["decay"], np.exp(-x), rtol=0, atol=3e-7)
    np.testing.assert_allclose(found["rise"], np.exp(np.minimum(x, 600)), rtol=1e-12)
    np.testing.assert_allclose(found["fall"], np.exp(-x) * (x <= 600), rtol=1e-12)
    for name, law in (("uniform", stats.uniform), ("normal", stats.norm)):
        assert stats.kstest(found[name], law.cdf).pvalue > 0.01
        assert abs(np.corrcoef(found[name][1:], found[name][:-1])[0, 1]) < 0.015


def test_tall_matrix_algebra(engine):
    generator = np.random.default_rng(0)
    left, right = generator.normal(size=(2, 700, 5)), generator.normal(size=(2, 700, 32))
    small = generator.normal(size=(2, 5, 16)) / 4
    a, b, c = (engine.upload(matrix, "f4") for matrix in (left, right, small))
    assert_close(engine.download(multiply(engine, a, c)), left @ small, "float32")
    assert_close(engine.download(moments(engine, a, b)), left.mT @ right / 700, "float32")
    q, r = np.linalg.qr(right)
    expected = q * np.sign(np.diagonal(r, axis1=1, axis2=2))[:, None] * np.sqrt(700)
    assert_close(engine.download(orthonormalise(engine, b)), expected, "float32")


def test_a_start_does_not_depend_on_how_many_axes_are_wanted(cpu):
    subsets = whole(cpu, blobs()[0])
    few, many = (prepare(cpu, subsets, GraphSpec("standard", 15, n)).starts[0] for n in (2, 20))
    assert np.array_equal(few, many[:, :2])
    np.testing.assert_allclose(np.cov(few.T, bias=True), np.eye(2), atol=1e-4)


@pytest.mark.parametrize("n_components", [2, 7])
def test_layouts_are_as_trustworthy_as_umaps(n_components):
    x, params = load_digits().data[:900], starfold.Params(n_components=n_components)
    ours, theirs = (
        trustworthiness(standardised(x), found.embedding, n_neighbors=15)
        for found in (starfold.fit(x, params), peer_fit(x, params, 0))
    )
    assert ours > theirs - 0.003
