"""HDBSCAN on the refits' co-association, against scikit-learn on the precomputed matrix."""

import numpy as np
import pytest
from sklearn.cluster import HDBSCAN

import starfold_gpu as starfold
from starfold_gpu.method.ensemble.consensus_check import check_consensus
from starfold_gpu.method.scoring.agreement import ABSENT
from tests.helpers import same_partition


def refits(seed, rows=203, worlds=40):
    """Six groups in three pairs. Each refit merges some pairs, and misplaces some rows."""
    generator = np.random.default_rng(seed)
    groups = generator.choice(6, rows, p=np.array([6, 5, 4, 3, 3, 2]) / 23)
    merged = generator.random((worlds, 3)) < [0.2, 0.6, 0.9]
    labels = np.where(merged[:, groups // 2], groups // 2 * 2, groups)
    astray = generator.random(labels.shape) < generator.uniform(0.02, 0.9, rows) ** 2
    labels = np.where(astray, generator.integers(-1, 6, labels.shape), labels)
    return groups, np.where(generator.random(labels.shape) < 0.2, ABSENT, labels)


def distances(labels):
    clustered = (labels[:, :, None] >= 0) & (labels[:, None] >= 0)
    apart = clustered & (labels[:, :, None] != labels[:, None])
    shares = np.maximum(apart.sum(axis=0) / clustered.sum(axis=0), 0.5 / len(labels))
    return shares * (1 - np.eye(len(shares)))


def oracle(matrix, size, method):
    """Mutual reachability has many ties, which scikit-learn takes in no stated order.

    So it gets those distances with each tie broken by the lower row and then the higher, and
    `min_samples=1`, which leaves them as they are.
    """
    core, order = np.sort(matrix)[:, size - 1], np.arange(matrix.size).reshape(matrix.shape)
    upper = np.triu(np.maximum(matrix, np.maximum.outer(core, core)) + 1e-12 * order, 1)
    model = HDBSCAN(size, 1, metric="precomputed", cluster_selection_method=method, copy=True)
    return model.fit_predict(upper + upper.T)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_the_clusters_are_scikit_learns(engine, seed, method):
    groups, labels = refits(seed)
    for size in (5, 12, 25):
        params = starfold.Params(min_cluster_size=size, selection_method=method)
        found = check_consensus(engine, starfold.Config(), groups, labels, params, seed)
        expected = oracle(distances(labels), size, method)
        assert expected.max() >= 2 and (expected < 0).any()
        assert same_partition(found.labels, expected)
