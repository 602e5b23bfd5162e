"""Approximate neighbours for large, wide tables, by NN-descent (Dong, Charikar and Li 2011).

In a round, each row samples *candidates* among the rows that it lists or that list it. A local
join then proposes those to each other as neighbours. Samples and proposals go into hash buckets
through `atomic_min`, so the order of threads changes nothing. Rounds go on until enough of the
true neighbours of some test rows have been found.

Points from `size` on are queries: they get lists, but appear in none.
"""

from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    LANES,
    any_lane,
    atomic_min,
    device_function,
    each_lane,
    f32,
    first_lane,
    fma,
    gather_rows,
    i64,
    in_lane,
    kernel,
    lane_numbers,
    load,
    local,
    where,
)
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.neighbours.sample import (
    HIGHEST_RECALL,
    WANTED_RECALL,
    Tests,
    Wanted,
    measure_recall,
)
from starfold_gpu.fitting.primitives.algebra import split
from starfold_gpu.fitting.primitives.arithmetic import (
    NO_KEY,
    first_at_least,
    key_row,
    key_value,
    make_key,
    uniform,
)
from starfold_gpu.fitting.primitives.kdtree import LEAF, Trees
from starfold_gpu.fitting.primitives.wide_tree import BLOCK_HEIGHT

CANDIDATES = 32
CHUNK = 16  # axes that are stored together
JUMP_SCALES = 12  # powers of two
SHORTEST_LIST, LONGEST_LIST = 24, 400
STALLED = 0.1  # a round that finds a smaller share of what is missing calls for longer lists
ROWS_PER_ROUND = 2500  # a round costs about what an exact search among so many rows does


class Lists(NamedTuple):
    keys: Annotated[I64, "point rank"]  # ascending
    is_new: Annotated[I32, "point rank"]  # 1 until the edge has been in a local join
    bounds: Annotated[F32, "point"]  # the last key's distance
    updates: Annotated[I64, "point update"]  # keys that the local join proposes
    samples: Annotated[I64, "point candidate"]  # (priority, row)
    candidates: Annotated[I32, "point candidate"]
    size: int


@device_function
def _hashed(row: int, salt: int, buckets: int) -> int:
    """A multiplicative hash of `row` into [0, buckets)."""
    return ((((row * salt) >> 15) & 0xFFFF) * buckets) >> 16


@device_function
def _salt(iteration: int) -> int:
    return i64(uniform(iteration, 0, 0) * 2.0**31) | 0x40000001


@device_function
def _point_at(trees: Trees, place: int) -> int:
    """In the tree's order, consecutive points share candidates, which stay in cache."""
    return i64(trees.rows[0, place]) if place < trees.size else place


@kernel()
def store_chunks(
    _: int,
    row: int,
    points: Annotated[F32, "one row axis"],
    first: int,
    chunks: Annotated[F32, "chunk point chunk_axis"],
) -> None:
    """chunks[c, first + row, j] = points[row, c * CHUNK + j]: a chunk fits in registers."""
    for axis in range(points.shape[2]):
        chunks[axis // CHUNK, first + row, axis % CHUNK] = points[0, row, axis]


@kernel()
def copy_keys(
    _: int,
    row: int,
    source: Annotated[I64, "source_row source_rank"],
    target: Annotated[I64, "target_row target_rank"],
) -> None:
    """target[row, rank] = source[row, rank], for the ranks that both have."""
    for rank in range(min(source.shape[1], target.shape[1])):
        target[row, rank] = source[row, rank]


@kernel()
def sample_candidates(_: int, point: int, lists: Lists, iteration: int) -> None:
    """NN-descent's sampling: each edge offers either end as a candidate of the other.

    A bucket keeps the least priority, which is U(0, 0.1) for a new edge and U(0, 1) for an old one.
    """
    salt = _salt(iteration)
    for rank in range(lists.keys.shape[1]):
        if lists.keys[point, rank] < NO_KEY:
            other = key_row(lists.keys[point, rank])
            variate = uniform(iteration, point, other) * (0.1 if lists.is_new[point, rank] else 1.0)
            priority = i64(variate * 2.0**30) << 32
            atomic_min(lists.samples[point], _hashed(other, salt, CANDIDATES), priority | other)
            atomic_min(lists.samples[other], _hashed(point, salt, CANDIDATES), priority | point)


@kernel()
def build_candidates(_: int, place: int, trees: Trees, lists: Lists, iteration: int) -> None:
    """Turn each bucket's sample into a candidate, and mark the sampled edges as old.

    The first lists never leave a subtree, so an empty bucket takes the row at `place ^ jump`, for
    a random jump that is about log-uniform in size.
    """
    point, salt = _point_at(trees, place), _salt(iteration)
    for bucket in range(CANDIDATES):
        sample, candidate = lists.samples[point, bucket], point
        if sample < NO_KEY:
            candidate = key_row(sample)
        elif place < lists.size:
            variate = i64(uniform(iteration, -1 - bucket, place) * 2.0**40)
            jump = ((variate >> 8) % (trees.leaves * LEAF)) >> ((variate & 255) % JUMP_SCALES)
            candidate = _point_at(trees, (place ^ jump) % lists.size)
        lists.candidates[point, bucket] = candidate
        lists.samples[point, bucket] = NO_KEY
    for rank in range(lists.keys.shape[1]):
        other = key_row(lists.keys[point, rank])
        if lists.candidates[point, _hashed(other, salt, CANDIDATES)] == other:
            lists.is_new[point, rank] = 0
    lists.bounds[point] = key_value(lists.keys[point, lists.keys.shape[1] - 1])


@kernel(lanes=LEAF)
def local_join(
    _: int,
    item: int,
    chunks: Annotated[F32, "chunk point chunk_axis"],
    trees: Trees,
    lists: Lists,
    iteration: int,
) -> None:
    """NN-descent's local join: |u - v|^2 for every pair of one point's candidates.

    v is proposed to u if it is no farther than u's last neighbour. Each of u's buckets keeps its
    least key. The lanes hold the u.
    """
    place, first = split(item, CANDIDATES)
    candidates = lists.candidates[_point_at(trees, place)]
    distances, own = local(CANDIDATES, each_lane(f32(0))), local(CHUNK, each_lane(f32(0)))
    for chunk in range(chunks.shape[0]):
        gather_rows(own, chunks[chunk], candidates, first)
        for index in range(CANDIDATES):
            total, other = distances[index], chunks[chunk, candidates[index]]
            for axis in range(CHUNK):
                total = fma(own[axis] - other[axis], own[axis] - other[axis], total)
            distances[index] = total
    targets, bounds, salt = load(candidates, first), each_lane(f32(0)), _salt(iteration)
    for lane in range(LANES):
        bounds = where(lane_numbers() == lane, lists.bounds[in_lane(targets, lane)], bounds)
    for index in range(CANDIDATES):
        source = candidates[index]
        near = (distances[index] <= bounds) & (targets != source)
        bucket = _hashed(i64(source), salt, lists.updates.shape[1])
        while source < lists.size and any_lane(near):
            lane = first_lane(near)
            near = near & (lane_numbers() != lane)
            updates = lists.updates[in_lane(targets, lane)]
            key = make_key(in_lane(distances[index], lane), source)
            if key < updates[bucket]:
                atomic_min(updates, bucket, key)


@kernel()
def apply_updates(_: int, point: int, lists: Lists) -> None:
    """Insertion sort of the proposed keys into the point's list, where they count as new."""
    keys, is_new, last = lists.keys[point], lists.is_new[point], lists.keys.shape[1] - 1
    for bucket in range(lists.updates.shape[1]):
        key = lists.updates[point, bucket]
        lists.updates[point, bucket] = NO_KEY
        if key < keys[last]:
            place = first_at_least(keys, key)
            if keys[place] != key:
                for moved in range(last - place):
                    keys[last - moved] = keys[last - moved - 1]
                    is_new[last - moved] = is_new[last - moved - 1]
                keys[place] = key
                is_new[place] = 1


class _Descent:
    def __init__(self, engine: Engine, trees: Trees, wanted: list[Wanted]) -> None:
        self._engine, self._trees, self._wanted = engine, trees, wanted
        counts = [points.shape[1] for points, _ in wanted]
        self._spans = [slice(sum(counts[:i]), sum(counts[: i + 1])) for i in range(len(counts))]
        self._grid = 1, sum(counts)
        shape = -(-wanted[0].points.shape[2] // CHUNK), sum(counts), CHUNK
        self._chunks = engine.full(shape, 0, np.float32)
        self.length = max(SHORTEST_LIST, *(keys.shape[2] for _, keys in wanted))
        self._lists = self._empty_lists()
        for (points, _), span in zip(wanted, self._spans, strict=True):
            engine.launch(store_chunks, (1, points.shape[1]), points, span.start, self._chunks)
            start = self._lists.keys[span].reshape(1, points.shape[1], self.length)
            max_height = max((self.length // 4).bit_length(), BLOCK_HEIGHT)
            find_nearest(engine, trees, points, start, own=span.start == 0, max_height=max_height)

    def run_round(self, iteration: int) -> None:
        engine, lists = self._engine, self._lists
        engine.launch(sample_candidates, self._grid, lists, iteration)
        engine.launch(build_candidates, self._grid, self._trees, lists, iteration)
        engine.launch(
            local_join, (1, self._grid[1] * CANDIDATES), self._chunks, self._trees, lists, iteration
        )
        engine.launch(apply_updates, self._grid, lists)

    def recall(self, tests: list[Tests]) -> float:
        """The lower of the rows' and the queries'."""
        lists = (self._lists.keys[span] for span in self._spans)
        return min(map(partial(measure_recall, self._engine), tests, lists))

    def lengthen(self) -> None:
        self.length, keys = 2 * self.length, self._lists.keys
        del self._lists
        self._lists = self._empty_lists()
        self._engine.launch(copy_keys, self._grid, keys, self._lists.keys)

    def copy_results(self) -> None:
        for (_, keys), span in zip(self._wanted, self._spans, strict=True):
            target = keys.reshape(*keys.shape[1:])
            self._engine.launch(copy_keys, keys.shape[:2], self._lists.keys[span], target)

    def _empty_lists(self) -> Lists:
        engine, points = self._engine, self._grid[1]
        return Lists(
            keys=engine.full((points, self.length), NO_KEY, np.int64),
            is_new=engine.full((points, self.length), 1, np.int32),
            bounds=engine.empty((points,), np.float32),
            updates=engine.full((points, max(64, 3 * self.length // 2)), NO_KEY, np.int64),
            samples=engine.full((points, CANDIDATES), NO_KEY, np.int64),
            candidates=engine.empty((points, CANDIDATES), np.int32),
            size=self._trees.size,
        )


def descend(engine: Engine, trees: Trees, wanted: list[Wanted], tests: list[Tests]) -> float | None:
    """Fill the keys of one tree's own points, then of any queries, and return the recall.

    None says that a search of the tree is the cheaper way to that recall, as it is on pure noise.
    """
    descent, recall = _Descent(engine, trees, wanted), 0.0
    for iteration in range(max(trees.size // ROWS_PER_ROUND, 20)):
        descent.run_round(iteration)
        before, recall = recall, descent.recall(tests)
        if recall >= WANTED_RECALL:
            descent.copy_results()
            return min(recall, HIGHEST_RECALL)
        stalled = iteration > 2 and recall - before < STALLED * min(before, 1 - before)
        if stalled and 2 * descent.length <= LONGEST_LIST:
            descent.lengthen()
    return None
