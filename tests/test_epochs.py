"""The layout's sampling and its steps, against the formulas written out row by row."""

from dataclasses import replace

import numpy as np
import pytest

import starfold_gpu as starfold
from starfold_gpu.engines.language import row_width
from starfold_gpu.fitting.prepared import GraphSpec, prepare
from starfold_gpu.fitting.umap import layout
from starfold_gpu.fitting.umap.epochs import Schedule, State, draw_shifts, run_epoch
from starfold_gpu.fitting.umap.forces import UNIT, curve_terms, fit_curve
from starfold_gpu.fitting.umap.fuzzy import smooth_knn_dist
from starfold_gpu.fitting.umap.sampling import (
    CYCLE,
    NEGATIVES,
    SAMPLES,
    STRIP,
    UPDATES,
    SampledEdges,
    count_positions,
    sample_edges,
)
from tests import probes
from tests.helpers import blobs, whole

MIN_DIST, EPOCHS = 0.2, 4


def moved_by_formula(start, neighbours, shifts, weight):
    a, b = fit_curve(MIN_DIST)
    rows, now = np.arange(len(start)), start
    for epoch in range(EPOCHS):
        own = now.copy()
        for update, shift in enumerate(shifts[epoch]):
            gap = own - now[neighbours[:, epoch, update]]
            squared = (gap**2).sum(axis=1, keepdims=True)
            force = -2 * 2 * a * b * squared ** (b - 1) * gap / (1 + a * squared**b)
            for negative in range(NEGATIVES):
                gap = own - now[(rows + shift + negative) % len(rows)]
                softened = (gap**2).sum(axis=1, keepdims=True) + 0.01
                force += 2 * b * gap / (softened * (1 + a * softened**b))
            own += weight * (1 - epoch / EPOCHS) * force
        now = own
    return now - start


@pytest.mark.parametrize(
    ("rows", "dims", "centre"), [(7, 1, 0), (19, 3, 0), (64, 2, 0), (131, 7, 0), (300, 2, 25)]
)
def test_epochs_follow_the_formula(engine, rows, dims, centre):
    """Dot products lose digits far from the origin. A map of 100,000 rows reaches 35."""
    generator, positions, weight = np.random.default_rng(rows), count_positions(rows), 2e-3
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
    curves = engine.upload([curve_terms(MIN_DIST)], "f4")
    schedule = Schedule(curves, engine.empty((1, EPOCHS, UPDATES), "i4"), rows)
    by_position, by_axis = (
        np.zeros((1, 2, positions, row_width(dims))),
        np.zeros((1, 2, dims + 1, positions)),
    )
    points, half_norms = start[row_at] * UNIT, (start[row_at] ** 2).sum(axis=1) / 2 + 0.01 / 4
    by_position[0, 0, :, :dims], by_axis[0, 0] = points, [*points.T, half_norms * UNIT**2]
    state = State(engine.upload(by_position, "f4"), engine.upload(by_axis, "f4"))
    engine.launch(draw_shifts, (1, EPOCHS), sampled, schedule)
    engine.launch(run_epoch, (1, positions), sampled, schedule, state, steps=EPOCHS, dims=dims)

    found = engine.download(state.by_position)[0, EPOCHS % 2, :, :dims] / UNIT
    shifts = engine.download(schedule.shifts)[0]
    expected = moved_by_formula(start.astype("f8"), neighbours, shifts, weight)
    # Each force is good to 0.5%.
    assert np.linalg.norm(found[:rows] - start - expected) < 0.005 * np.linalg.norm(expected)
    assert np.array_equal(found, found[row_at])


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

    row_at, position_of = map(engine.download, prepared.shuffle)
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
