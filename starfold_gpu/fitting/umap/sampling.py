"""The edges that each row of a layout samples, to be attracted along."""

from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    LANES,
    Array,
    Lanes,
    device_function,
    each_lane,
    f32,
    f64,
    i32,
    i64,
    in_lane,
    kernel,
    local,
    prefetch,
    where,
)
from starfold_gpu.fitting.neighbours.graph import (
    Graphs,
    edge_count,
    edges_from,
    prefetch_lists,
    prefetch_sources,
)
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import key_row, uniform
from starfold_gpu.fitting.umap.fuzzy import Memberships, edge_weights

STRIP = 16  # the most positions that a CPU moves at once
NEGATIVES = 5  # negative samples in an update: UMAP's `negative_sample_rate`
UPDATES = 8  # of a row in an epoch, each along one sampled edge
CYCLE = 8  # epochs, after which the sampled edges are used again
SAMPLES = UPDATES * CYCLE
SAMPLE_STRIDE = 25  # near SAMPLES over the golden ratio squared: each epoch gets near and far edges
RUN_STARTS = SAMPLES + 1  # the spare last one takes the edges that come after the last sample
NO_START = np.int32(-1)
EDGES_AT_ONCE = 16
CACHED_EDGES = 2**17  # a larger graph is prefetched
CACHED_VECTORS = 24  # of edge weights, kept from the first pass for the second
# Of a fit's random numbers. The first counts down by axis, and the last counts up.
BLUR_STREAM, EDGE_STREAM, SHIFT_STREAM, JITTER_STREAM = -1, 0, 1, 2


class Shuffle(NamedTuple):
    """A row's *position* is where a layout stores it. `shuffling.py` chooses it."""

    row_at: Annotated[I32, "subset position"]
    position_of: Annotated[I32, "subset row"]

    def part(self, span: slice) -> "Shuffle":
        return Shuffle(*(array[span] for array in self))


class SampledEdges(NamedTuple):
    seeds: Annotated[I64, "fit"]
    neighbours: Annotated[I32, f"fit phase strip update={UPDATES} lane={STRIP}"]  # their positions
    degrees: Annotated[F32, "fit position"]  # the sum of a row's fuzzy weights


@device_function
def _weighted_edges(
    fit: int, row: int, first: int, edges: int, graphs: Graphs, memberships: Memberships
) -> tuple[Lanes, Lanes]:
    """The far ends and the weights of a row's edges from `first` on."""
    subset, k = i64(memberships.source[fit]), i64(memberships.k[fit])
    keys = edges_from(graphs, subset, row, k, first, edges)
    return i32(key_row(keys)), edge_weights(memberships, fit, row, keys)


@device_function
def _systematic_sample(
    run_starts: Array, offset: float, fit: int, row: int, graphs: Graphs, memberships: Memberships
) -> float:
    """Fill `run_starts` with each edge's far end, at its first sample. Returns the degree.

    An edge's samples start at floor(SAMPLES * (the weights before it) / degree + 1 - offset).
    """
    edges = edge_count(graphs, i64(memberships.source[fit]), row, i64(memberships.k[fit]))
    cached_ends = local(CACHED_VECTORS, each_lane(i32(0)))
    cached_weights = local(CACHED_VECTORS, each_lane(f32(0)))
    degree = 0.0
    for first in range(0, edges, LANES):
        ends, weights = _weighted_edges(fit, row, first, edges, graphs, memberships)
        if first < CACHED_VECTORS * LANES:
            cached_ends[first // LANES], cached_weights[first // LANES] = ends, weights
        for lane in range(LANES):
            degree += f64(in_lane(weights, lane))
    filled, cumulative, per_weight = 0, 0.0, SAMPLES / degree
    for first in range(0, edges, LANES):
        if first < CACHED_VECTORS * LANES:
            ends, weights = cached_ends[first // LANES], cached_weights[first // LANES]
        else:
            ends, weights = _weighted_edges(fit, row, first, edges, graphs, memberships)
        for lane in range(LANES):
            # If this edge gets no sample, the next one overwrites it.
            run_starts[filled] = in_lane(ends, lane)
            cumulative += f64(in_lane(weights, lane))
            filled = min(i64(cumulative * per_weight + (1.0 - offset)), SAMPLES)
    return degree


@device_function
def _prefetch_coming_rows(
    fit: int, position: int, graphs: Graphs, memberships: Memberships, shuffle: Shuffle
) -> None:
    """Each read tells where the next is, so they are made for rows at falling distances ahead."""
    subset, k = i64(memberships.source[fit]), i64(memberships.k[fit])
    row_at, last = shuffle.row_at[subset], shuffle.row_at.shape[1] - 1
    prefetch(graphs.first_incoming[subset], i64(row_at[min(position + 3, last)]))
    prefetch_lists(graphs, subset, i64(row_at[min(position + 2, last)]), k)
    row = i64(row_at[min(position + 1, last)])
    prefetch_sources(graphs, subset, row, k)
    for rank in range(k):
        other = key_row(graphs.outgoing[subset, row, rank])
        prefetch(memberships.rho[fit], other)
        prefetch(memberships.rate[fit], other)
        prefetch(memberships.last_key[fit], other)
        prefetch(shuffle.position_of[subset], other)


@kernel(lanes=EDGES_AT_ONCE)
def sample_edges(
    fit: int,
    first: int,
    graphs: Graphs,
    memberships: Memberships,
    shuffle: Shuffle,
    sampled: SampledEdges,
) -> None:
    """Systematic sampling of each row's edges, in proportion to their fuzzy weights w.

    An edge gets SAMPLES * w / sum(w) samples, rounded up or down at random. Sample i then goes to
    update (i * SAMPLE_STRIDE + rotation) mod SAMPLES of the cycle of epochs. The lanes hold the
    edges of one row at a time.
    """
    subset = memberships.source[fit]
    row_at, position_of = shuffle.row_at[subset], shuffle.position_of[subset]
    for position in range(first, first + LANES):
        if LANES > 1 and graphs.incoming.shape[1] > CACHED_EDGES:  # a GPU has one lane here
            _prefetch_coming_rows(fit, position, graphs, memberships, shuffle)
        row, run_starts = i64(row_at[position]), local(RUN_STARTS, NO_START)
        draw = uniform(sampled.seeds[fit], EDGE_STREAM, row) * SAMPLES
        rotation = i64(draw)
        degree = _systematic_sample(run_starts, draw - rotation, fit, row, graphs, memberships)
        sampled.degrees[fit, position] = f32(degree)
        strip, place = split(position, STRIP)
        drawn = run_starts[0]
        for sample in range(SAMPLES):
            drawn = where(run_starts[sample] == NO_START, drawn, run_starts[sample])
            phase, update = split((sample * SAMPLE_STRIDE + rotation) & (SAMPLES - 1), UPDATES)
            sampled.neighbours[fit, phase, strip, update, place] = position_of[drawn]
