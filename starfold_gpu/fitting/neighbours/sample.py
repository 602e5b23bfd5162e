"""Test rows, whose exact neighbours show what a search costs and what an approximate one misses."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import F32, I64, atomic_add, i64, kernel
from starfold_gpu.fitting.neighbours.exact import distance_to_node, find_nearest
from starfold_gpu.fitting.primitives.arithmetic import key_value, uniform
from starfold_gpu.fitting.primitives.kdtree import Trees
from starfold_gpu.fitting.primitives.principal_axes import evenly_spaced

SAMPLE = 512
SAMPLED_LEAVES = 256  # for each test row, to estimate how many it reaches
WANTED_RECALL = 0.97  # on the sample, so that the whole has 0.95
HIGHEST_RECALL = 1 - 1 / SAMPLE  # no sample can show that a search is exact


@kernel()
def count_reached_leaves(
    _: int,
    index: int,
    trees: Trees,
    sample: Annotated[F32, "entry index axis"],
    truth: Annotated[I64, "entry index true_rank"],
    reached: Annotated[I64, "entry"],
) -> None:
    """Count the leaves, among random ones, whose box is within a test row's last true neighbour."""
    radius, count = key_value(truth[0, index, truth.shape[2] - 1]), 0
    for draw in range(SAMPLED_LEAVES):
        node = trees.leaves + i64(uniform(0, index, draw) * trees.points.shape[1])
        count += i64(distance_to_node(trees, 0, node, sample[0, index]) <= radius)
    atomic_add(reached, 0, count)


@kernel()
def count_found(
    _: int,
    index: int,
    truth: Annotated[I64, "one index true_rank"],
    lists: Annotated[I64, "row rank"],
    first_rank: int,
    k: int,
    found: Annotated[I64, "one"],
) -> None:
    """Recall's numerator: the listed neighbours that are no farther than the last true one."""
    keys, count = lists[index * lists.shape[0] // truth.shape[1]], 0
    for rank in range(first_rank, first_rank + k):
        count += i64(keys[rank] >> 32 <= truth[0, index, truth.shape[2] - 1] >> 32)
    atomic_add(found, 0, count)


class Wanted(NamedTuple):
    """Points of shape (1, row, axis), and the keys (1, row, rank) to fill for them."""

    points: Any
    keys: Any


class Tests(NamedTuple):
    """Evenly spaced rows, with their exact neighbours. One of a tree's `own` also lists itself."""

    points: Any
    truth: Any
    own: bool


def search_sample(engine: Engine, trees: Trees, wanted: Wanted, own: bool) -> Tests:
    sample = evenly_spaced(engine, wanted.points, SAMPLE)
    truth = engine.empty((1, SAMPLE, wanted.keys.shape[2] + own), np.int64)
    find_nearest(engine, trees, sample, truth, own=False)
    return Tests(sample, truth, own)


def measure_recall(engine: Engine, tests: Tests, lists: Any, first_rank: int = 0) -> float:
    """Of lists (row, rank) for all the rows, or for the test rows alone."""
    found, k = engine.full((1,), 0, np.int64), tests.truth.shape[2] - tests.own
    engine.launch(count_found, (1, SAMPLE), tests.truth, lists, first_rank, k, found)
    return int(engine.download(found)[0]) / (SAMPLE * k)


def leaves_per_search(engine: Engine, trees: Trees, tests: Tests) -> float:
    """About how many leaves a search of one tree must read for each test row."""
    reached = engine.full((1,), 0, np.int64)
    engine.launch(count_reached_leaves, (1, SAMPLE), trees, tests.points, tests.truth, reached)
    return float(engine.download(reached)[0] / (SAMPLE * SAMPLED_LEAVES) * trees.points.shape[1])
