"""Small kernels that bring out what the package's helpers compute on the way."""

from typing import Annotated

import numpy as np

from starfold_gpu.engines.language import (
    DIMS,
    F32,
    F64,
    I32,
    I64,
    any_lane,
    bits_float,
    buffer,
    each_lane,
    f32,
    f64,
    float_bits,
    gather_rows,
    i32,
    i64,
    in_lane,
    kernel,
    load,
    local,
    store,
    store_rows,
)
from starfold_gpu.fitting.neighbours.graph import NO_EDGE, Graphs, edge_at, edge_count, edges_from
from starfold_gpu.fitting.primitives.arithmetic import decay, exp, key_row, log, normal, uniform
from starfold_gpu.fitting.primitives.kth_smallest import ABOVE_ALL, ROOM, hold, select, thin_out
from starfold_gpu.fitting.umap.forces import GAIN, UNIT, find_strengths
from starfold_gpu.fitting.umap.fuzzy import Memberships, edge_weights, smooth_knn_dist
from starfold_gpu.method.scoring.vote import vote


def split_keys(keys):
    return (keys >> 32).astype(np.int32).view(np.float32), keys & 0xFFFFFFFF


@kernel()
def _note_step(step: int, _: int, item: int, notes: Annotated[I64, "note"]):
    notes[0] += 1
    notes[notes[0]] = step


def steps_seen(engine, steps):
    """How many there were, and then each."""
    notes = engine.upload(np.zeros(1 + steps), "i8")
    engine.launch(_note_step, (1, 1), notes, steps=steps)
    return engine.download(notes)


@kernel(lanes=16)
def _copy_rows(
    _: int,
    first: int,
    table: Annotated[F32, "row width"],
    rows: Annotated[I32, "row"],
    out: Annotated[F32, "row width"],
):
    values = local(DIMS, each_lane(f32(0)))
    gather_rows(values, table, rows, first)
    store_rows(out, first, values)


def rows_taken(engine, table, rows, axes):
    out = engine.empty(table.shape, "f4")
    given = engine.upload(table, "f4"), engine.upload(rows, "i4")
    engine.launch(_copy_rows, (1, len(rows)), *given, out, dims=axes)
    return engine.download(out)[:, :axes]


@kernel()
def _vote(
    _: int,
    query: int,
    labels: Annotated[I32, "row"],
    voters: Annotated[I64, "query rank"],
    winners: Annotated[I32, "query"],
):
    winners[query] = vote(labels, voters[query])[0]


def votes(engine, labels, voters):
    winners = engine.empty((len(voters),), "i4")
    arguments = engine.upload(labels, "i4"), engine.upload(voters, "i8"), winners
    engine.launch(_vote, (1, len(voters)), *arguments)
    return engine.download(winners)


@kernel()
def _count_edges(_: int, row: int, graphs: Graphs, k: int, dense: Annotated[I32, "row row"]):
    for index in range(edge_count(graphs, 0, row, k)):
        key = edge_at(graphs, 0, row, k, index)
        if key != NO_EDGE:
            dense[row, key_row(key)] += 1


def adjacency(engine, graphs, k):
    dense = engine.full((graphs.outgoing.shape[1],) * 2, 0, "i4")
    engine.launch(_count_edges, (1, dense.shape[0]), graphs, k, dense)
    return engine.download(dense)


@kernel()
def _weigh_edges(
    _: int, row: int, graphs: Graphs, memberships: Memberships, dense: Annotated[F32, "row row"]
):
    k = memberships.k[0] + 0
    count = edge_count(graphs, 0, row, k)
    for index in range(count):
        keys = edges_from(graphs, 0, row, k, index, count)
        if in_lane(keys, 0) != NO_EDGE:
            weights = edge_weights(memberships, 0, row, keys)
            dense[row, key_row(in_lane(keys, 0))] += in_lane(weights, 0)


def fuzzy_weights(engine, graphs, n_neighbors):
    dense = engine.full((graphs.outgoing.shape[1],) * 2, 0, "f4")
    memberships = smooth_knn_dist(engine, graphs, [0], [n_neighbors - 1])
    engine.launch(_weigh_edges, (1, dense.shape[0]), graphs, memberships, dense)
    return engine.download(dense)


@kernel()
def _apply_arithmetic(_: int, i: int, x: Annotated[F64, "item"], out: Annotated[F64, "kind item"]):
    out[0, i] = log(x[i])
    out[1, i] = f64(decay(f32(x[i])))
    out[2, i] = uniform(7, 1, i)
    out[3, i] = normal(7, 1, i)
    out[4, i], out[5, i] = exp(x[i]), exp(-x[i])


def arithmetic(engine, x):
    out = engine.empty((6, len(x)), "f8")
    engine.launch(_apply_arithmetic, (1, len(x)), engine.upload(x, "f8"), out)
    return dict(
        zip(
            ("log", "decay", "uniform", "normal", "rise", "fall"), engine.download(out), strict=True
        )
    )


@kernel(lanes=16, packets=True)
def _select(
    _: int,
    first: int,
    streams: Annotated[F32, "step stream"],
    rank: int,
    found: Annotated[F32, "stream"],
    fullest: Annotated[I64, "stream"],
):
    ceiling, ranks, size = each_lane(ABOVE_ALL), each_lane(i32(rank)), 0
    held, most = buffer(ROOM, ceiling), each_lane(i32(0))
    for step in range(streams.shape[0]):
        size = hold(held, size, float_bits(load(streams[step], first)), ceiling)
        if any_lane(size == held.shape[0]):
            size, ceiling = thin_out(held, size, ceiling, ranks)
            most = max(most, i32((size * ROOM + held.shape[0] - 1) // held.shape[0]))
    store(fullest, first, i64(most))
    store(found, first, bits_float(select(held, size, ceiling, ranks, each_lane(i32(0)))))


def ranked(engine, streams, rank):
    """Each column's value of that rank, and the most values per lane that a thinning left."""
    found, fullest = (engine.full(streams.shape[1:], 0, dtype) for dtype in ("f4", "i8"))
    engine.launch(_select, (1, found.shape[0]), engine.upload(streams, "f4"), rank, found, fullest)
    return engine.download(found), engine.download(fullest).max()


@kernel(lanes=16)
def _apply_forces(
    _: int,
    first: int,
    squared: Annotated[F32, "force item"],
    curve: Annotated[F32, "force term"],
    out: Annotated[F32, "force item"],
):
    zero = each_lane(f32(0))
    given, gains, strengths = local(2, zero), local(2, zero), local(2, zero)
    for force in range(2):
        given[force], gains[force] = load(squared[force], first), each_lane(curve[force, GAIN])
    find_strengths(strengths, given, gains, curve)
    for force in range(2):
        store(out[force], first, strengths[force])


def forces(engine, attraction_squared, repulsion_squared, terms):
    given = np.array([attraction_squared, repulsion_squared / 2]) * float(UNIT) ** 2
    out = engine.empty(given.shape, "f4")
    arguments = engine.upload(given, "f4"), engine.upload(terms, "f4"), out
    engine.launch(_apply_forces, (1, given.shape[1]), *arguments)
    return engine.download(out)
