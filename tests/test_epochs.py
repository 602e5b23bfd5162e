"""The layout's sampling and its steps, against the formulas written out row by row."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

import starfold_gpu as starfold
from bench.synthetic import open_clusters, streams
from bench.tables import recovery
from starfold_gpu.engines.language import row_width
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.umap import layout, schedule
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


def negative_samples(rows, epoch, plan, slot_of):
    """The row in each slot of the pool, and the slot from which each row counts its own."""
    if not plan.window:
        return rows, rows
    strips = np.argsort(slot_of)
    windows, places = np.divmod(rows, plan.window)
    return STRIP * strips + (strips + epoch) % STRIP, places + windows * plan.window // STRIP


def moved_by_formula(start, neighbours, shifts, slot_of, weight, plan):
    a, b = fit_curve(MIN_DIST)
    rows, now, reached = np.arange(len(start)), start, start
    weight *= 0.1 if plan.has_momentum else 1
    for epoch in range(EPOCHS):
        own, (pool, anchors) = now.copy(), negative_samples(rows, epoch, plan, slot_of)
        for update, shift in enumerate(shifts[epoch]):
            gap = own - now[neighbours[:, epoch, update]]
            squared = (gap**2).sum(axis=1, keepdims=True)
            force = -2 * 2 * a * b * squared ** (b - 1) * gap / (1 + a * squared**b)
            for negative in range(NEGATIVES):
                gap = own - now[pool[(anchors + shift + negative) % len(pool)]]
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
        (131, 3, 0, True, 16),
        (1500, 2, 0, True, 64),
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
    by_position = np.zeros((1, 2, positions, row_width(dims)))
    by_position[0, 0, :, :dims] = start[row_at] * UNIT
    state = State(
        engine.upload(by_position, "f4"),
        engine.empty((1, 2, dims + 1, count_positions(steps.slots)), "f4"),
        engine.upload([start[row_at].T * UNIT], "f4"),
    )
    engine.launch(layout.fill_pool, (1, positions), steps, state, dims=dims)
    engine.launch(run_epoch, (1, positions), sampled, steps, state, steps=EPOCHS, dims=dims)

    found = engine.download(state.by_position)[0, EPOCHS % 2, :, :dims] / UNIT
    shifts, slot_of = engine.download(steps.shifts)[0], engine.download(steps.slot_of)
    expected = moved_by_formula(start.astype("f8"), neighbours, shifts, slot_of, weight, plan)
    # Each force is good to 0.5%.
    assert np.linalg.norm(found[:rows] - start - expected) < 0.005 * np.linalg.norm(expected)
    assert window or np.array_equal(found, found[row_at])


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("lanes", [8, 16])
def test_the_width_of_the_registers_changes_no_bit(lanes, ordered, monkeypatch):
    x, _ = blobs()
    monkeypatch.setattr(schedule, "ORDERED_FROM_ROWS", 0 if ordered else len(x) + 1)
    expected = starfold.fit(x, starfold.Params(), engine="cpu").embedding
    monkeypatch.setattr(layout, "run_epoch", replace(run_epoch, lanes=lanes, as_written=False))
    assert np.array_equal(starfold.fit(x, starfold.Params(), engine="cpu").embedding, expected)


@pytest.mark.parametrize("ordered", [False, True])
def test_prefetching_changes_no_bit(ordered, monkeypatch):
    x, _ = blobs()
    monkeypatch.setattr(schedule, "ORDERED_FROM_ROWS", 0 if ordered else len(x) + 1)
    expected = starfold.fit(x, starfold.Params(), engine="cpu").embedding
    monkeypatch.setattr(layout, "CACHED_VALUES", 0)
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


def test_tree_order_keeps_near_rows_together_and_changes_a_start_only_by_rounding(
    engine, monkeypatch
):
    x, spec = np.random.default_rng(0).random((1024, 2)), GraphSpec("standard", 15, 2)
    shuffled = prepare(engine, whole(engine, x), spec)
    monkeypatch.setattr("starfold_gpu.fitting.prepared.SMALL_TABLE", 0)
    monkeypatch.setattr(schedule, "ORDERED_FROM_ROWS", 0)
    ordered = prepare(engine, whole(engine, x), spec)
    row_at, position_of = (engine.download(own)[0] for own in ordered.shuffle)
    assert np.array_equal(row_at[position_of], np.arange(len(x)))
    nearest, blocks = (
        probes.split_keys(engine.download(ordered.graphs.outgoing)[0])[1],
        position_of // 256,
    )
    assert (blocks[nearest] == blocks[:, None]).mean() > 0.85
    np.testing.assert_allclose(
        *(engine.download(own.starts) for own in (shuffled, ordered)), atol=1e-4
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


def test_the_blur_keeps_thin_groups_from_being_cut_at_their_knots(monkeypatch):
    x, classes = streams(80_000, 320, seed=1000)
    blurred = starfold.fit(x, starfold.Params(min_cluster_size=50, min_samples=10))
    monkeypatch.setattr(schedule, "BLUR", 0)
    sharp = starfold.fit(x, starfold.Params(min_cluster_size=50, min_samples=10))
    assert np.std(blurred.embedding - sharp.embedding) == pytest.approx(0.01, rel=0.02)
    assert recovery(blurred.labels, classes) > max(0.98, recovery(sharp.labels, classes) + 0.01)


def test_a_flat_layout_has_the_same_blur_beside_a_wider_one(engine):
    prepared = prepare(engine, whole(engine, blobs()[0]), GraphSpec("standard", 15, 3))
    plan, settings = Plan(5, True, 0, blur=0.1), [starfold.Params(n_components=n) for n in (2, 3)]

    def first_layout(count):
        memberships = smooth_knn_dist(engine, prepared.graphs, [0] * count, [14] * count)
        origin = prepared.graphs, prepared.starts, prepared.shuffle, memberships
        return engine.download(
            layout.lay_out(engine, *origin, settings[:count], [1] * count, plan)
        )[0]

    assert np.array_equal(first_layout(2), np.pad(first_layout(1), [(0, 0), (0, 1)]))
