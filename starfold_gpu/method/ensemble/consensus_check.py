"""A second opinion: HDBSCAN on how often the refits put two rows together."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    F64,
    I32,
    LANES,
    atomic_min,
    each_lane,
    f32,
    f64,
    i32,
    in_lane,
    kernel,
    lane_numbers,
    load,
    round_up,
    store,
    where,
)
from starfold_gpu.fitting.hdbscan.boruvka import Forest, boruvka_mst
from starfold_gpu.fitting.hdbscan.condensed_tree import NOISE, Dendrogram, by_size, sorted_edges
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.primitives.arithmetic import INFINITY, NO_KEY, make_key
from starfold_gpu.method.config import CONSENSUS_BYTES_PER_PAIR, Config
from starfold_gpu.method.scoring.agreement import compare
from starfold_gpu.method.seeds import draw_rows

STRIP = 32


@dataclass(frozen=True)
class ConsensusCheck:
    labels: np.ndarray
    rows: np.ndarray
    agreement: float
    subsampled: bool
    n_rows: int
    bytes_used: int
    within_association: float
    between_association: float
    contrast: float


@kernel(lanes=STRIP)
def measure_distances(
    row: int,
    first: int,
    world_labels: Annotated[I32, "world padded"],
    distances: Annotated[F32, "row padded"],
) -> None:
    """The co-association distance of evidence accumulation clustering (Fred and Jain).

        d(i, j) = 1 - (refits with i and j in one cluster) / (refits with both in any cluster)

    It is 1 if no refit clusters both. Between distinct rows it is at least 0.5 / refits, which
    keeps HDBSCAN's density 1 / d finite. Columns past the last row are infinite.
    """
    both, together = each_lane(i32(0)), each_lane(i32(0))
    for world in range(world_labels.shape[0]):
        own = world_labels[world, row]
        if own >= 0:
            others = load(world_labels[world], first)
            both += where(others >= 0, i32(1), i32(0))
            together += where(others == own, i32(1), i32(0))
    apart = where(both > 0, f32(both - together) / f32(max(both, i32(1))), f32(1))
    distance = max(apart, f32(0.5) / f32(world_labels.shape[0]))
    other = lane_numbers() + first
    distance = where(other == row, f32(0), where(other < distances.shape[0], distance, INFINITY))
    store(distances[row], first, distance)


@kernel(lanes=STRIP)
def sum_associations(
    _: int,
    first: int,
    distances: Annotated[F32, "row padded"],
    labels: Annotated[I32, "padded"],
    sums: Annotated[F64, "kind padded"],
) -> None:
    """Sum each row's co-association, 1 - d(i, j), over the rows j that have a group.

    sums[0, i] is over the j in i's own group, i included, and sums[1, i] over all the others.
    """
    own, within, between = load(labels, first), each_lane(0.0), each_lane(0.0)
    for other in range(distances.shape[0]):
        if labels[other] >= 0:
            association = 1.0 - f64(load(distances[other], first))
            within += where(own == labels[other], association, 0.0)
            between += where(own == labels[other], 0.0, association)
    store(sums[0], first, within)
    store(sums[1], first, between)


@kernel()
def pick_cores(
    _: int,
    row: int,
    ascending: Annotated[F32, "row padded"],
    rank: int,
    cores: Annotated[F32, "padded"],
) -> None:
    """HDBSCAN's core distance: core(i) is the `rank`-th smallest d(i, j), counting j = i."""
    cores[row] = ascending[row, rank - 1]


@kernel(lanes=STRIP)
def nearest_in_matrix(
    _: int,
    first: int,
    distances: Annotated[F32, "row padded"],
    cores: Annotated[F32, "padded"],
    forest: Forest,
) -> None:
    """The search step of Boruvka's minimum spanning tree, by brute force on a distance matrix.

    Row i finds the row j of another component with the least mutual reachability distance,

        max(d(i, j), core(i), core(j))

    and each component keeps the least of its rows'. A tie goes to the lowest j.
    """
    rows, owners = distances.shape[0], each_lane(i32(0))
    for lane in range(LANES):
        owner = forest.components[0, min(first + lane, rows - 1)]
        owners = where(lane_numbers() == lane, owner, owners)
    core, nearest = load(cores, first), each_lane(NO_KEY)
    for other in range(rows):
        key = make_key(max(max(load(distances[other], first), core), cores[other]), other)
        nearest = where(owners != forest.components[0, other], min(key, nearest), nearest)
    for lane in range(min(LANES, rows - first)):
        forest.nearest[0, first + lane] = in_lane(nearest, lane)
        atomic_min(forest.lightest[0], in_lane(owners, lane), in_lane(nearest, lane))


def _padded(engine: Engine, labels: np.ndarray) -> Any:
    padded = np.full((*labels.shape[:-1], round_up(labels.shape[-1], STRIP)), NOISE, np.int32)
    padded[..., : labels.shape[-1]] = labels
    return engine.upload(padded, np.int32)


def consensus_distances(engine: Engine, world_labels: np.ndarray) -> Any:
    """A square matrix, but for columns of infinity that fill up its last strip."""
    labels = _padded(engine, world_labels)
    distances = engine.empty((world_labels.shape[1], labels.shape[1]), np.float32)
    engine.launch(measure_distances, distances.shape, labels, distances)
    return distances


def _associations(engine: Engine, distances: Any, labels: np.ndarray) -> tuple[float, float]:
    sums = engine.empty((2, distances.shape[1]), np.float64)
    engine.launch(sum_associations, (1, sums.shape[1]), distances, _padded(engine, labels), sums)
    members = np.flatnonzero(labels != NOISE)
    within, between = (math.fsum(part[members]) for part in engine.download(sums))
    same = int(np.square(np.bincount(labels[members])).sum())
    totals = ((within - len(members), same - len(members)), (between, len(members) ** 2 - same))
    means = [total / pairs if pairs else math.nan for total, pairs in totals]
    return means[0], means[1]


def _cluster(engine: Engine, distances: Any, params: Params) -> np.ndarray:
    rows, padded = distances.shape
    ascending, cores = engine.empty((rows, padded), np.float32), engine.full((padded,), 0, "f4")
    engine.copy(ascending, distances)
    engine.sort(ascending)
    engine.launch(pick_cores, (1, rows), ascending, params.min_cluster_size, cores)

    def search(forest: Forest) -> None:
        engine.launch(nearest_in_matrix, (1, padded), distances, cores, forest)

    (tree,) = boruvka_mst(engine, (1, rows), search)
    branches = Dendrogram.from_edges(*sorted_edges(tree)).branches(params.min_cluster_size)
    return by_size(branches.labels(params.selection_method))


def check_consensus(
    engine: Engine,
    config: Config,
    labels: np.ndarray,
    world_labels: np.ndarray,
    deployed: Params,
    seed: int,
) -> ConsensusCheck:
    rows = np.arange(len(labels))
    subsampled = CONSENSUS_BYTES_PER_PAIR * len(labels) ** 2 > config.consensus_budget_bytes
    if subsampled:
        rows = draw_rows(seed, len(labels), config.consensus_check_rows)
    params = deployed.moved(len(labels), len(rows))
    found, within, between = np.full(len(rows), NOISE, np.int32), math.nan, math.nan
    if params.min_cluster_size <= len(rows):
        distances = consensus_distances(engine, world_labels[:, rows])
        within, between = _associations(engine, distances, labels[rows])
        found = _cluster(engine, distances, params)
    return ConsensusCheck(
        labels=found,
        rows=rows,
        agreement=compare(engine, found[None], labels[rows])[0].product,
        subsampled=subsampled,
        n_rows=len(rows),
        bytes_used=CONSENSUS_BYTES_PER_PAIR * len(rows) ** 2,
        within_association=within,
        between_association=between,
        contrast=within - between,
    )
