"""Approximate neighbours for large, wide tables, by NN-descent (Dong, Charikar and Li 2011).

In a round, each row gathers a *tile* of rows that it lists or that list it, and the members of a
tile are offered to each other. Draws and offers meet in hashed slots through `atomic_min`, so the
order of threads changes nothing. Rounds go on until a sample's true neighbours have been found.

Points from `size` on are queries: they get lists, but appear in none.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.engines.language import (
    F32,
    I32,
    I64,
    LANES,
    any_lane,
    atomic_add,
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

# The (rows, columns) from which the descent is quicker than the exact search.
LARGE_AND_WIDE = (200_000, 13), (40_000, 500)
TILE, PIECE = 32, 16  # members; axes that are stored together
LEAP_OCTAVES = 12
SAMPLE = 512
WANTED_RECALL = 0.97  # on the sample, so that the whole has 0.95
SHORTEST_LIST, LONGEST_LIST = 24, 400
STALLED = 0.1  # a round that finds a smaller share of what is missing calls for longer lists
ROWS_PER_ROUND = 2500  # a round costs about what an exact search among so many rows does


class Lists(NamedTuple):
    keys: Annotated[I64, "point rank"]  # ascending
    fresh: Annotated[I32, "point rank"]  # 1 until the edge has been in a tile
    bounds: Annotated[F32, "point"]  # the last key's distance
    inbox: Annotated[I64, "point bucket"]
    draws: Annotated[I64, "point slot"]
    members: Annotated[I32, "point slot"]
    size: int


def is_approximate(rows: int, columns: int) -> bool:
    return any(rows >= large and columns >= wide for large, wide in LARGE_AND_WIDE)


@device_function
def _hashed(row: int, salt: int, slots: int) -> int:
    return ((((row * salt) >> 15) & 0xFFFF) * slots) >> 16


@device_function
def _salt(turn: int) -> int:
    return i64(uniform(turn, 0, 0) * 2.0**31) | 0x40000001


@device_function
def _point_at(trees: Trees, place: int) -> int:
    """In the tree's order, consecutive tiles share members, and so the cache."""
    return i64(trees.rows[0, place]) if place < trees.size else place


@kernel()
def store_pieces(
    _: int,
    row: int,
    points: Annotated[F32, "one row axis"],
    first: int,
    pieces: Annotated[F32, "piece point piece_axis"],
) -> None:
    for axis in range(points.shape[2]):
        pieces[axis // PIECE, first + row, axis % PIECE] = points[0, row, axis]


@kernel()
def copy_keys(
    _: int,
    row: int,
    source: Annotated[I64, "source_row source_rank"],
    target: Annotated[I64, "target_row target_rank"],
) -> None:
    for rank in range(min(source.shape[1], target.shape[1])):
        target[row, rank] = source[row, rank]


@kernel()
def draw_members(_: int, point: int, lists: Lists, turn: int) -> None:
    """Each edge competes for a slot in the tiles of both its ends; fresh ones mostly win."""
    salt = _salt(turn)
    for rank in range(lists.keys.shape[1]):
        if lists.keys[point, rank] < NO_KEY:
            other = key_row(lists.keys[point, rank])
            luck = uniform(turn, point, other) * (0.1 if lists.fresh[point, rank] else 1.0)
            ticket = i64(luck * 2.0**30) << 32
            atomic_min(lists.draws[point], _hashed(other, salt, TILE), ticket | other)
            atomic_min(lists.draws[other], _hashed(point, salt, TILE), ticket | point)


@kernel()
def seat_members(_: int, place: int, trees: Trees, lists: Lists, turn: int) -> None:
    """Spare slots go to rows from all over the tree, as the first lists never leave a node."""
    point, salt = _point_at(trees, place), _salt(turn)
    for slot in range(TILE):
        draw, member = lists.draws[point, slot], point
        if draw < NO_KEY:
            member = key_row(draw)
        elif place < lists.size:
            luck = i64(uniform(turn, -1 - slot, place) * 2.0**40)
            leap = ((luck >> 8) % (trees.leaves * LEAF)) >> ((luck & 255) % LEAP_OCTAVES)
            member = _point_at(trees, (place ^ leap) % lists.size)
        lists.members[point, slot] = member
        lists.draws[point, slot] = NO_KEY
    for rank in range(lists.keys.shape[1]):
        other = key_row(lists.keys[point, rank])
        if lists.members[point, _hashed(other, salt, TILE)] == other:
            lists.fresh[point, rank] = 0
    lists.bounds[point] = key_value(lists.keys[point, lists.keys.shape[1] - 1])


@kernel(lanes=LEAF)
def join_tiles(
    _: int,
    item: int,
    pieces: Annotated[F32, "piece point piece_axis"],
    trees: Trees,
    lists: Lists,
    turn: int,
) -> None:
    place, first = split(item, TILE)
    members = lists.members[_point_at(trees, place)]
    distances, own = local(TILE, each_lane(f32(0))), local(PIECE, each_lane(f32(0)))
    for piece in range(pieces.shape[0]):
        gather_rows(own, pieces[piece], members, first)
        for slot in range(TILE):
            total, other = distances[slot], pieces[piece, members[slot]]
            for axis in range(PIECE):
                total = fma(own[axis] - other[axis], own[axis] - other[axis], total)
            distances[slot] = total
    takers, bounds, salt = load(members, first), each_lane(f32(0)), _salt(turn)
    for lane in range(LANES):
        bounds = where(lane_numbers() == lane, lists.bounds[in_lane(takers, lane)], bounds)
    for slot in range(TILE):
        offered = members[slot]
        near = (distances[slot] <= bounds) & (takers != offered)
        bucket = _hashed(i64(offered), salt, lists.inbox.shape[1])
        while offered < lists.size and any_lane(near):
            lane = first_lane(near)
            near = near & (lane_numbers() != lane)
            inbox = lists.inbox[in_lane(takers, lane)]
            key = make_key(in_lane(distances[slot], lane), offered)
            if key < inbox[bucket]:
                atomic_min(inbox, bucket, key)


@kernel()
def accept_offers(_: int, point: int, lists: Lists) -> None:
    keys, fresh, last = lists.keys[point], lists.fresh[point], lists.keys.shape[1] - 1
    for bucket in range(lists.inbox.shape[1]):
        key = lists.inbox[point, bucket]
        lists.inbox[point, bucket] = NO_KEY
        if key < keys[last]:
            place = first_at_least(keys, key)
            if keys[place] != key:
                for moved in range(last - place):
                    keys[last - moved] = keys[last - moved - 1]
                    fresh[last - moved] = fresh[last - moved - 1]
                keys[place] = key
                fresh[place] = 1


@kernel()
def take_sample(
    _: int,
    index: int,
    points: Annotated[F32, "one row axis"],
    sample: Annotated[F32, "one index axis"],
) -> None:
    for axis in range(points.shape[2]):
        sample[0, index, axis] = points[0, index * points.shape[1] // sample.shape[1], axis]


@kernel()
def count_found(
    _: int,
    index: int,
    truth: Annotated[I64, "one index true_rank"],
    lists: Lists,
    first: int,
    count: int,
    skipped: int,
    found: Annotated[I64, "one"],
) -> None:
    """A listed row is right if it is no farther than the last true one."""
    keys = lists.keys[first + index * count // truth.shape[1]]
    for rank in range(truth.shape[2] - skipped):
        atomic_add(found, 0, i64(keys[rank] >> 32 <= truth[0, index, truth.shape[2] - 1] >> 32))


class Wanted(NamedTuple):
    """Points of shape (1, row, axis), and the keys (1, row, rank) to fill for them."""

    points: Any
    keys: Any


class _Descent:
    def __init__(self, engine: Engine, trees: Trees, wanted: list[Wanted]) -> None:
        self._engine, self._trees, self._wanted = engine, trees, wanted
        counts = [points.shape[1] for points, _ in wanted]
        self._spans = [slice(sum(counts[:i]), sum(counts[: i + 1])) for i in range(len(counts))]
        self._grid = 1, sum(counts)
        shape = -(-wanted[0].points.shape[2] // PIECE), sum(counts), PIECE
        self._pieces = engine.full(shape, 0, np.float32)
        self._truths = [self._truth(part, own=part is wanted[0]) for part in wanted]
        self.length = max(SHORTEST_LIST, *(keys.shape[2] for _, keys in wanted))
        self._lists = self._empty_lists()
        for (points, _), span in zip(wanted, self._spans, strict=True):
            engine.launch(store_pieces, (1, points.shape[1]), points, span.start, self._pieces)
            start = self._lists.keys[span].reshape(1, points.shape[1], self.length)
            scope = (self.length // 4).bit_length()
            find_nearest(engine, trees, points, start, own=span.start == 0, scope=scope)

    def run_round(self, turn: int) -> None:
        engine, lists = self._engine, self._lists
        engine.launch(draw_members, self._grid, lists, turn)
        engine.launch(seat_members, self._grid, self._trees, lists, turn)
        engine.launch(join_tiles, (1, self._grid[1] * TILE), self._pieces, self._trees, lists, turn)
        engine.launch(accept_offers, self._grid, lists)

    def recall(self) -> float:
        """The lower of the rows' and the queries'."""
        recalls = []
        for truth, span in zip(self._truths, self._spans, strict=True):
            found, skipped = self._engine.full((1,), 0, np.int64), span.start == 0
            place = span.start, span.stop - span.start, skipped
            self._engine.launch(count_found, (1, SAMPLE), truth, self._lists, *place, found)
            recalls.append(self._engine.download(found)[0] / SAMPLE / (truth.shape[2] - skipped))
        return float(min(recalls))

    def lengthen(self) -> None:
        self.length, keys = 2 * self.length, self._lists.keys
        del self._lists
        self._lists = self._empty_lists()
        self._engine.launch(copy_keys, self._grid, keys, self._lists.keys)

    def hand_over(self) -> None:
        for (_, keys), span in zip(self._wanted, self._spans, strict=True):
            target = keys.reshape(*keys.shape[1:])
            self._engine.launch(copy_keys, keys.shape[:2], self._lists.keys[span], target)

    def _truth(self, wanted: Wanted, own: bool) -> Any:
        sample = self._engine.empty((1, SAMPLE, wanted.points.shape[2]), np.float32)
        self._engine.launch(take_sample, (1, SAMPLE), wanted.points, sample)
        truth = self._engine.empty((1, SAMPLE, wanted.keys.shape[2] + own), np.int64)
        find_nearest(self._engine, self._trees, sample, truth, own=False)
        return truth

    def _empty_lists(self) -> Lists:
        engine, points = self._engine, self._grid[1]
        return Lists(
            keys=engine.full((points, self.length), NO_KEY, np.int64),
            fresh=engine.full((points, self.length), 1, np.int32),
            bounds=engine.empty((points,), np.float32),
            inbox=engine.full((points, max(64, 3 * self.length // 2)), NO_KEY, np.int64),
            draws=engine.full((points, TILE), NO_KEY, np.int64),
            members=engine.empty((points, TILE), np.int32),
            size=self._trees.size,
        )


def descend(engine: Engine, trees: Trees, wanted: list[Wanted]) -> float | None:
    """Fill the keys of one tree's own points, then of any queries, and return the recall.

    None says that the exact search is the cheaper way to that recall, as it is on pure noise.
    """
    descent, recall = _Descent(engine, trees, wanted), 0.0
    for turn in range(max(trees.size // ROWS_PER_ROUND, 20)):
        descent.run_round(turn)
        before, recall = recall, descent.recall()
        if recall >= WANTED_RECALL:
            descent.hand_over()
            return min(recall, 1 - 1 / SAMPLE)  # no sample can show that they are exact
        stalled = turn > 2 and recall - before < STALLED * min(before, 1 - before)
        if stalled and 2 * descent.length <= LONGEST_LIST:
            descent.lengthen()
    return None
