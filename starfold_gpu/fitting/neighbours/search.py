"""Which search finds a table's neighbours. It is the exact one, unless that would be slow.

The more rows and dimensions there are, the more leaves an exact search reads for each row, and it
reaches only a corner of most. A tree with smaller boxes passes those by. Where even that would read
too many, NN-descent takes over.
"""

import bisect
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.neighbours.nn_descent import descend
from starfold_gpu.fitting.neighbours.rotation import is_worth_rotating, rotate
from starfold_gpu.fitting.neighbours.sample import (
    HIGHEST_RECALL,
    SAMPLE,
    WANTED_RECALL,
    Tests,
    Wanted,
    leaves_per_search,
    measure_recall,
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


def plan_search(engine: Engine, trees: Trees, tests: Tests, rotated: bool) -> Search:
    """With the smallest boxes that give the test rows enough recall."""
    if (leaves := leaves_per_search(engine, trees, tests)) <= FEW_LEAVES:
        return Search(trees, 1.0, leaves)
    found, enough = engine.empty(tests.truth.shape, np.int64), list[tuple[Trees, float]]()

    def is_enough(percent: int) -> bool:
        smaller = with_smaller_boxes(engine, trees, percent)
        find_nearest(engine, smaller, tests.points, found, own=False, rotated=rotated)
        recall = measure_recall(engine, tests, found.reshape(SAMPLE, -1), first_rank=tests.own)
        if recall >= WANTED_RECALL:
            enough[:] = [(smaller, min(recall, HIGHEST_RECALL))]
        return recall >= WANTED_RECALL

    bisect.bisect_left(BOX_PERCENTS, True, key=is_enough)
    smallest, recall = enough[0] if enough else (trees, 1.0)
    return Search(smallest, recall, leaves_per_search(engine, smallest, tests))


def find_neighbours(engine: Engine, wanted: list[Wanted]) -> tuple[float, Any]:
    """Fill in the keys of the first rows wanted, among themselves, then of any others among them.

    Returns the recall, and the first rows in the order of their k-d tree. Tables that are `LARGE`
    must come one at a time.
    """
    if rotated := is_worth_rotating(*wanted[0].points.shape[1:]):
        tables, keys = zip(*wanted, strict=True)
        wanted = list(map(Wanted, rotate(engine, tables), keys))
    trees = build_trees(engine, wanted[0].points)
    searches = [Search(trees)] * len(wanted)
    if is_large(*wanted[0].points.shape[1:]):
        tests = [search_sample(engine, trees, part, part is wanted[0]) for part in wanted]
        own = plan_search(engine, trees, tests[0], rotated)
        if own.leaves > MANY_LEAVES and (recall := descend(engine, trees, wanted, tests)):
            return recall, trees.rows
        searches = [own, *(plan_search(engine, trees, part, rotated) for part in tests[1:])]
    for part, search in zip(wanted, searches, strict=True):
        find_nearest(engine, search.trees, *part, own=part is wanted[0], rotated=rotated)
    return min(search.recall for search in searches), trees.rows
