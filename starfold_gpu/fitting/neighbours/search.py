"""Which search finds a table's neighbours. It is the exact one, unless that would be slow.

The more rows and dimensions there are, the more leaves an exact search reads for each row, and it
reaches only a corner of most. A tree with smaller boxes passes those by. Where even that would read
too many, NN-descent takes over.
"""

import bisect
import functools
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.neighbours.nn_descent import descend
from starfold_gpu.fitting.neighbours.rotation import is_worth_rotating, rotate
from starfold_gpu.fitting.neighbours.sample import (
    HIGHEST_RECALL,
    WANTED_RECALL,
    Wanted,
    leaves_per_search,
    search_sample,
)
from starfold_gpu.fitting.primitives.kdtree import Trees, build_trees, with_smaller_boxes

LARGE = (200_000, 1), (40_000, 500)  # the (rows, columns) from which a search may be approximate
FEW_LEAVES = 150  # for each row: an exact search that reads no more takes hardly any longer
MANY_LEAVES = 1000  # NN-descent is quicker than a search that reads more, even with smaller boxes
BOX_PERCENTS = range(25, 100, 5)


def is_large(rows: int, columns: int) -> bool:
    return any(rows >= large and columns >= wide for large, wide in LARGE)


class Search(NamedTuple):
    trees: Trees
    recall: float = 1.0
    leaves: float = 0  # that it reads for each row, where that could be many


def plan_search(engine: Engine, trees: Trees, wanted: Wanted, own: bool, rotated: bool) -> Search:
    """With the smallest boxes that give the test rows enough recall."""
    if not is_large(trees.size, wanted.points.shape[2]):
        return Search(trees)
    sample, truth = tests = search_sample(engine, trees, wanted, own)
    if leaves_per_search(engine, trees, tests) <= FEW_LEAVES:
        return Search(trees)
    farthest, found = engine.download(truth)[0, :, -1:] >> 32, engine.empty(truth.shape, np.int64)

    @functools.cache
    def recall_at(percent: int) -> float:
        smaller = with_smaller_boxes(engine, trees, percent)
        find_nearest(engine, smaller, sample, found, own=False, rotated=rotated)
        return float((engine.download(found)[0, :, own:] >> 32 <= farthest).mean())

    enough = bisect.bisect_left(BOX_PERCENTS, WANTED_RECALL, key=recall_at)
    if enough == len(BOX_PERCENTS):
        return Search(trees, 1.0, leaves_per_search(engine, trees, tests))
    smaller = with_smaller_boxes(engine, trees, BOX_PERCENTS[enough])
    recall = min(recall_at(BOX_PERCENTS[enough]), HIGHEST_RECALL)
    return Search(smaller, recall, leaves_per_search(engine, smaller, tests))


def find_neighbours(engine: Engine, wanted: list[Wanted]) -> tuple[float, Any]:
    """Fill in the keys of the first rows wanted, among themselves, then of any others among them.

    Returns the recall, and the first rows in the order of their k-d tree. Tables that are `LARGE`
    must come one at a time.
    """
    if rotated := is_worth_rotating(*wanted[0].points.shape[1:]):
        tables, keys = zip(*wanted, strict=True)
        wanted = list(map(Wanted, rotate(engine, tables), keys))
    trees = build_trees(engine, wanted[0].points)
    searches = [plan_search(engine, trees, part, part is wanted[0], rotated) for part in wanted]
    if searches[0].leaves > MANY_LEAVES and (recall := descend(engine, trees, wanted)):
        return recall, trees.rows
    for part, search in zip(wanted, searches, strict=True):
        find_nearest(engine, search.trees, *part, own=part is wanted[0], rotated=rotated)
    return min(search.recall for search in searches), trees.rows
