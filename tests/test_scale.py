"""What only large tables meet: approximate neighbours, and counts past 32 bits."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import scale

import starfold_gpu as starfold
from bench.identity import first_difference
from bench.synthetic import survey
from starfold_gpu.fitting.neighbours import nn_descent
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.method.scoring.agreement import compare
from tests.helpers import QUICK, emulated_gpu, whole
from tests.probes import split_keys


@pytest.fixture
def approximate(monkeypatch):
    monkeypatch.setattr(nn_descent, "LARGE_AND_WIDE", [(100, 13)])


@pytest.mark.parametrize("neighbours", [15, 60])
def test_approximate_neighbours_have_the_recall_that_they_claim(cpu, approximate, neighbours):
    x = survey(6000, 40).x
    prepared = prepare(cpu, whole(cpu, x), GraphSpec("standard", neighbours + 1, 2))
    found = split_keys(prepared.graphs.outgoing[0])[1]
    truth = NearestNeighbors().fit(scale(x)).kneighbors(None, neighbours, return_distance=False)
    recall = (found[:, :, None] == truth[:, None]).any(axis=2).mean()
    assert recall >= 0.95 and 1 > prepared.recalls[0] == pytest.approx(recall, abs=0.01)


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
