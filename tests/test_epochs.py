"""The layout's sampling and its steps, against the formulas written out row by row."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

import starfold_gpu as starfold
from bench.synthetic import open_clusters
from starfold_gpu.engines.language import row_width
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.umap import layout, shuffling
from starfold_gpu.fitting.umap.epochs import State, run_epoch
from starfold_gpu.fitting.umap.forces import UNIT, fit_curve
from starfold_gpu.fitting.umap.fuzzy import smooth_knn_dist
from starfold_gpu.fitting.umap.sampling import (
    CYCLE,
    NEGATIVES,
    SAMPLES,
    STRIP,
    UPDATES,
    SampledEdges,
    sample_edges,
)
from starfold_gpu.fitting.umap.schedule import Plan, make_schedule
from starfold_gpu.fitting.umap.shuffling import count_positions
from tests import probes
from tests.helpers import blobs, whole

MIN_DIST, EPOCHS = 0.2, 4


def moved_by_formula(start, neighbours, shifts, weight, plan):
    a, b = fit_curve(MIN_DIST)
    rows, now, reached = np.arange(len(start)), start, start
    anchors = rows % plan.window if plan.window else rows
    weight *= 0.1 if plan.has_momentum else 1
    for epoch in range(EPOCHS):
        own = now.copy()
        for update, shift in enumerate(shifts[epoch]):
            gap = own - now[neighbours[:, epoch, update]]
            squared = (gap**2).sum(axis=1, keepdims=True)
            force = -2 * 2 * a * b * squared ** (b - 1) * gap / (1 + a * squared**b)
            for negative in range(NEGATIVES):
                gap = own - now[(anchors + shift + negative) % len(rows)]
                softened = (gap**2).sum(axis=1, keepdims=True) + 0.01
                force += 2 * b * gap / (softened * (1 + a * softened**b))
            own += weight * (1 - epoch / EPOCHS) * force
        left = EPOCHS - 1 - epoch
        now, reached = own + plan.has_momentum * left / (left + 4) * (own - reached), own
    return now - start


@pytest.mark.parametrize(
    ("rows", "dims", "centre", "has_momentum", "window"),
    [
        (7, 1, 0, False, 0),
        (19, 3, 0, False, 0),
        (64, 2, 0, False, 0),
        (131, 7, 0, False, 0),
        (300, 2, 25, False, 0),
        (64, 2, 0, True, 0),
        (131, 3, 0, True, 32),
    ],
)
def test_epochs_follow_the_formula(engine, rows, dims, centre, has_momentum, window):
    """Dot products lose digits far from the origin. A map of 100,000 rows reaches 35."""
    generator, positions, weight = np.random.default_rng(rows), count_positions(rows), 2e-3
    plan = Plan(EPOCHS, has_momentum, window)
    start = generator.normal(centre, size=(rows, dims)).astype("f4")
    others = generator.integers(1, rows, (rows, CYCLE, UPDATES))
    neighbours, row_at = (
        (np.arange(rows)[:, None, None] + others) % rows,
        np.arange(positions) % rows,
    )
    by_strip = neighbours[row_at].reshape(-1, STRIP, CYCLE, UPDATES).transpose(2, 0, 3, 1)
    sampled = SampledEdges(
        engine.upload([rows], "i8"),
        engine.upload(by_strip[None], "i4"),
        engine.full((1, positions), weight * UPDATES, "f4"),
    )
    steps = make_schedule(engine, plan, rows, [starfold.Params(min_dist=MIN_DIST)], sampled)
    by_position, by_axis = (
        np.zeros((1, 2, positions, row_width(dims))),
        np.zeros((1, 2, dims + 1, positions)),
    )
    points, half_norms = start[row_at] * UNIT, (start[row_at] ** 2).sum(axis=1) / 2 + 0.01 / 4
    by_position[0, 0, :, :dims], by_axis[0, 0] = points, [*points.T, half_norms * UNIT**2]
    state = State(
        *(engine.upload(own, "f4") for own in (by_position, by_axis, by_axis[:, 0, :dims]))
    )
    engine.launch(run_epoch, (1, positions), sampled, steps, state, steps=EPOCHS, dims=dims)

    found = engine.download(state.by_position)[0, EPOCHS % 2, :, :dims] / UNIT
    shifts = engine.download(steps.shifts)[0]
    expected = moved_by_formula(start.astype("f8"), neighbours, shifts, weight, plan)
    # Each force is good to 0.5%.
    assert np.linalg.norm(found[:rows] - start - expected) < 0.005 * np.linalg.norm(expected)
    assert window or np.array_equal(found, found[row_at])


@pytest.mark.parametrize("lanes", [8, 16])
def test_the_width_of_the_registers_changes_no_bit(lanes, monkeypatch):
    x, _ = blobs()
    expected = starfold.fit(x, starfold.Params(), engine="cpu").embedding
    monkeypatch.setattr(layout, "run_epoch", replace(run_epoch, lanes=lanes, as_written=False))
    assert np.array_equal(starfold.fit(x, starfold.Params(), engine="cpu").embedding, expected)


@pytest.mark.parametrize("n_neighbors", [2, 9, 70, 150])
def test_each_edge_gets_its_share_of_the_samples(engine, n_neighbors):
    rows, positions = 203, count_positions(203)
    prepared = prepare(
        engine, whole(engine, blobs(210, 5)[0][:rows]), GraphSpec("standard", 150, 2)
    )
    sampled = SampledEdges(
        engine.upload([3], "i8"),
        engine.empty((1, CYCLE, positions // STRIP, UPDATES, STRIP), "i4"),
        engine.empty((1, positions), "f4"),
    )
    memberships = smooth_knn_dist(engine, prepared.graphs, [0], [n_neighbors - 1])
    engine.launch(
        sample_edges, (1, positions), prepared.graphs, memberships, prepared.shuffle, sampled
    )

    row_at, position_of = (engine.download(own)[0] for own in prepared.shuffle)
    drawn = engine.download(sampled.neighbours)[0].transpose(1, 3, 0, 2).reshape(positions, SAMPLES)
    counts = np.array([np.bincount(own, minlength=rows) for own in row_at[drawn[position_of]]])
    weights = probes.fuzzy_weights(engine, prepared.graphs, n_neighbors)
    degrees = weights.sum(axis=1, keepdims=True, dtype="f8")
    assert np.abs(counts - SAMPLES * weights / degrees).max() < 1
    np.testing.assert_allclose(
        engine.download(sampled.degrees)[0, position_of], degrees[:, 0], rtol=1e-6
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_group_that_starts_as_a_point_stays_whole(seed):
    """The start's third axis spreads two of these blobs, and leaves the other with no width."""
    x, classes = blobs()
    found = starfold.fit(x, starfold.Params(20, 0.14, 3), random_state=seed).embedding
    assert max(found[classes == own].std(axis=0).max() for own in range(3)) < 1


def test_blocks_hold_nearby_rows_and_change_a_start_only_by_rounding(engine, monkeypatch):
    x, spec = np.random.default_rng(0).random((1024, 2)), GraphSpec("standard", 15, 2)
    in_one = prepare(engine, whole(engine, x), spec)
    monkeypatch.setattr("starfold_gpu.fitting.prepared.SMALL_TABLE", 0)
    monkeypatch.setattr(shuffling, "BLOCKS_FROM_ROWS", 0)
    monkeypatch.setattr(shuffling, "BLOCK_ROWS", 256)
    in_four = prepare(engine, whole(engine, x), spec)
    row_at, position_of = (engine.download(own)[0] for own in in_four.shuffle)
    assert np.array_equal(row_at[position_of], np.arange(len(x)))
    nearest, blocks = (
        probes.split_keys(engine.download(in_four.graphs.outgoing)[0])[1],
        position_of // 256,
    )
    assert (blocks[nearest] == blocks[:, None]).mean() > 0.85
    np.testing.assert_allclose(
        *(engine.download(own.starts) for own in (in_one, in_four)), atol=1e-4
    )


def test_momentum_parts_the_many_groups_of_a_large_table(monkeypatch):
    x, classes = open_clusters(12_000, 300)

    def usual_gap():
        found = starfold.fit(x, starfold.Params()).embedding
        centres = [np.median(found[classes == own], axis=0) for own in np.unique(classes)]
        return np.median(KDTree(centres).query(centres, 2)[0][:, 1])

    with_momentum = usual_gap()
    monkeypatch.setattr(
        "starfold_gpu.fitting.prepared.plan_for", lambda _: Plan(200, has_momentum=False, window=0)
    )
    assert with_momentum > 1.25 * usual_gap()
