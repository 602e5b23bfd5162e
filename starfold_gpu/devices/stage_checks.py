"""Tiny runs of each stage, which between them reach every kernel, on sizes that fill no block.

Two engines agree if these give the same bits on both. They run in the user's process, beside other
work, so they must change nothing global.
"""

from typing import Any

import numpy as np

from starfold_gpu.engines.cuda import write_numbers
from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.fits import FitTask, run_fits
from starfold_gpu.fitting.hdbscan.cuts import CutGrid, Cuts
from starfold_gpu.fitting.hdbscan.reachability import spanning_trees
from starfold_gpu.fitting.library_fits import list_neighbours
from starfold_gpu.fitting.neighbours import nn_descent
from starfold_gpu.fitting.neighbours.exact import find_nearest
from starfold_gpu.fitting.neighbours.rotation import rotate
from starfold_gpu.fitting.neighbours.sample import Wanted, leaves_per_search, search_sample
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec, PreparedSubsets, prepare
from starfold_gpu.fitting.primitives.kdtree import build_trees, with_smaller_boxes
from starfold_gpu.fitting.primitives.scaling import (
    SCALINGS,
    Subsets,
    fit_scalers,
    scale,
    subsets_of,
)
from starfold_gpu.fitting.primitives.wide_tree import widen
from starfold_gpu.fitting.umap.fuzzy import Memberships, smooth_knn_dist
from starfold_gpu.fitting.umap.layout import lay_out
from starfold_gpu.fitting.umap.schedule import Plan
from starfold_gpu.method.clumps.background import Background, index_tables, scale_table
from starfold_gpu.method.clumps.candidates import Candidate
from starfold_gpu.method.clumps.ellipsoids import Ellipsoids, find_metrics
from starfold_gpu.method.clumps.growth import grow
from starfold_gpu.method.clumps.measurements import Measurements
from starfold_gpu.method.clumps.mixture import fit_mixture
from starfold_gpu.method.clumps.nearest_rows import nearest_rows
from starfold_gpu.method.clumps.profiles import outer
from starfold_gpu.method.clumps.windows import DeviceTable
from starfold_gpu.method.config import Config
from starfold_gpu.method.consensus.consensus import reduce_fits
from starfold_gpu.method.consensus.neighbourhoods import neighbour_shares
from starfold_gpu.method.ensemble.consensus_check import check_consensus
from starfold_gpu.method.ensemble.support import (
    count_overlaps,
    find_composition,
    unresolved_and_own_support,
)
from starfold_gpu.method.nulls.copies import FAMILIES
from starfold_gpu.method.nulls.recipes import Copy, Sample, Tables
from starfold_gpu.method.scoring.plans import make_plan
from starfold_gpu.method.scoring.scorer import Labelled, score_cuts
from starfold_gpu.method.scoring.vote import label_every_row
from starfold_gpu.method.validation.prediction import Predictor


def _table(rows: int, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Groups in 8 hidden dimensions, seen through 19 noisy columns, and each row's group."""
    generator = np.random.default_rng([4, 0])
    classes = generator.integers(0, groups, rows)
    hidden = 2.5 * generator.normal(size=(groups, 8))[classes] + generator.normal(size=(rows, 8))
    return hidden @ generator.normal(size=(8, 19)) + generator.normal(0, 0.5, (rows, 19)), classes


ROWS = 131
X, CLASSES = _table(ROWS, groups=3)
X[-7:] = X[0]
PLAN = make_plan(ROWS, 2, 0.8, 0)
SPEC = GraphSpec("standard", 23, 3)
SETTINGS = Params(5, 0.0, 2, 5, 2), Params(23, 0.4, 3, 21, 19, "leaf")
WORLDS = np.random.default_rng(0).integers(-2, 4, (5, ROWS))


def _subsets(engine: Engine) -> Subsets:
    return subsets_of(engine, engine.upload(X[None], "f8"), PLAN.indices)


def _prepared(engine: Engine) -> PreparedSubsets:
    return prepare(engine, _subsets(engine), SPEC, engine.upload([np.arange(37)] * 2, "i4"))


def _memberships(engine: Engine, prepared: PreparedSubsets) -> Memberships:
    return smooth_knn_dist(engine, prepared.graphs, [0, 1], [s.n_neighbors - 1 for s in SETTINGS])


def launching(engine: Engine) -> list[Any]:
    numbers = engine.empty((3, 43), "i8")
    engine.launch(write_numbers, numbers.shape, numbers)
    engine.sort(numbers)
    return [numbers]


def copies(engine: Engine) -> list[Any]:
    steps: list[Sample | Copy] = [Sample(101, 0), *(Copy(family, 1) for family in FAMILIES)]
    return [Tables(engine, X).on_device((step,)) for step in steps]


def scaling(engine: Engine) -> list[Any]:
    peaked = X + 100 * np.outer(CLASSES == 1, np.arange(X.shape[1]) % 2)
    subsets = subsets_of(engine, engine.upload(peaked[None], "f8"), PLAN.indices)
    return [scale(engine, subsets, fit_scalers(engine, subsets, kind)) for kind in SCALINGS]


def rotation(engine: Engine) -> list[Any]:
    return rotate(engine, [engine.upload([X, X[::-1] ** 3], "f4")])


def tree(engine: Engine) -> list[Any]:
    trees = build_trees(engine, engine.upload(X[None], "f4"))
    return [trees.rows, trees.points]


def neighbours(engine: Engine) -> list[Any]:
    prepared, listed = _prepared(engine), [engine.empty((PLAN.m, 9), t) for t in ("i8", "f4")]
    engine.launch(list_neighbours, (1, PLAN.m), prepared.graphs, 1, *listed)
    return [*prepared.graphs, prepared.voters, *listed]


def approximate_neighbours(engine: Engine) -> list[Any]:
    points = engine.upload(_table(701, groups=30)[0][None], "f4")
    wanted = [
        Wanted(own, engine.empty((1, own.shape[1], 15), "i8"))
        for own in (points, engine.upload(X[None], "f4"))
    ]
    trees = build_trees(engine, points)
    tests = [search_sample(engine, trees, own, own is wanted[0]) for own in wanted]
    nn_descent.descend(engine, trees, wanted, tests)
    smaller = with_smaller_boxes(engine, trees, 50)
    found = [engine.empty((1, rows, 9), "i8") for rows in (ROWS, 7)]  # so few go one to a packet
    for keys in found:
        queries = engine.upload(X[None, : keys.shape[1]], "f4")
        find_nearest(engine, smaller, queries, keys, own=False, rotated=True)
    return [*(keys for _, keys in wanted), *found, leaves_per_search(engine, smaller, tests[0])]


def start(engine: Engine) -> list[Any]:
    return [_prepared(engine).starts]


def fuzzy_weights(engine: Engine) -> list[Any]:
    return list(_memberships(engine, _prepared(engine)))


def layout(engine: Engine) -> list[Any]:
    prepared = _prepared(engine)
    origin = prepared.graphs, prepared.starts, prepared.shuffle, _memberships(engine, prepared)
    large_tables = Plan(epochs=21, has_momentum=True, window=16, blur=0.03)
    return [
        lay_out(engine, *origin, SETTINGS, [1, 2], plan) for plan in (prepared.plan, large_tables)
    ]


def layout_widths(engine: Engine) -> list[Any]:
    """A GPU moves a row of 2 axes as a pair, and one of 6 as four and a pair; `layout` has four."""
    prepared = prepare(engine, _subsets(engine), GraphSpec("standard", 23, 6))
    origin = prepared.graphs, prepared.starts, prepared.shuffle, _memberships(engine, prepared)
    brief = Plan(epochs=3, has_momentum=False, window=0)
    return [lay_out(engine, *origin, [Params(n_components=n)] * 2, [1, 2], brief) for n in (2, 6)]


def spanning_tree(engine: Engine) -> list[Any]:
    points = X[:, :9].reshape(-1, 3)  # enough of them for a rank that takes counting walks
    return spanning_trees(
        engine, engine.upload([points, points.round(), points], "f4"), [2, 37, 280]
    )


def fits(engine: Engine) -> list[Any]:
    tasks = [FitTask(1, SETTINGS[1], 3, grid) for grid in (None, CutGrid(4, (9,), ("eom",), True))]
    return list(run_fits(engine, _prepared(engine), tasks, keep_layouts=True).values())


def scores(engine: Engine) -> list[Any]:
    held_out = [np.delete(np.arange(ROWS), rows) for rows in PLAN.indices]
    prepared = prepare(engine, _subsets(engine), SPEC, engine.upload(held_out, "i4"))
    fits = list(map(Cuts.of, CLASSES[np.array(PLAN.indices)] - [[0], [1]]))
    return [score_cuts(engine, prepared, [Labelled((0, 1), fits)])[0][0]]


def support(engine: Engine) -> list[Any]:
    overlaps = [count_overlaps(own[own > -2], CLASSES[own > -2] - 1) for own in WORLDS]
    return [*unresolved_and_own_support(engine, CLASSES - 1, WORLDS, find_composition(overlaps))]


def consensus(engine: Engine) -> list[Any]:
    return [check_consensus(engine, Config(), CLASSES, WORLDS, Params(), 0)]


def extension(engine: Engine) -> list[Any]:
    held_out = [np.delete(np.arange(ROWS), rows) for rows in PLAN.indices]
    prepared = prepare(engine, _subsets(engine), SPEC, engine.upload(held_out, "i4"))
    return [label_every_row(engine, prepared, [1, 0], CLASSES[np.array(PLAN.indices[::-1])])]


def groups(engine: Engine) -> list[Any]:
    fits = np.where(WORLDS == 3, WORLDS, 2 * CLASSES + (X[:, 0] > np.median(X[:, 0])))
    table = engine.upload(X[None], "f8")
    found = reduce_fits(engine, table, np.arange(ROWS), "peaks", np.vstack([fits] + [fits[:1]] * 9))
    return [found, neighbour_shares(engine, table, "auto", found.parts)]


def prediction(engine: Engine) -> list[Any]:
    return [Predictor(engine, X, CLASSES, "robust").predict(X[:67] + 0.5)]


def clumps(engine: Engine) -> list[Any]:
    points = X[:, :3] * np.where(np.arange(ROWS) < 29, 0.1, 1)[:, None]
    background = Background(engine, points, [0, 1, 2])
    indexed = index_tables(engine, engine.upload([points, X[:, 3:6]], "f4"), reorder=True)
    return [
        *indexed.spacings,
        *(own for found in grow(engine, indexed, background) for own in found),
    ]


def nearest_in_ellipsoids(engine: Engine) -> list[Any]:
    """A short list comes from a walk, and a long one from a sort."""
    points = engine.upload(_table(701, groups=3)[0][None, :, :3], "f4")
    trees = widen(engine, build_trees(engine, points))
    fields = np.zeros(ROWS), X[:, :3], np.eye(3) + outer(X[:, 3:6], X[:, 3:6])
    ellipsoids = Ellipsoids(*map(engine.upload, fields, ("i4", "f4", "f8")))
    metrics = find_metrics(engine, ellipsoids)
    return [nearest_rows(engine, trees, ellipsoids, metrics, most) for most in (5, 300)]


def mixture(engine: Engine) -> list[Any]:
    points = X[:, :3] * np.where(np.arange(ROWS) < 29, 0.1, 1)[:, None]
    table = DeviceTable.of(
        engine, Measurements(scale_table(engine, points, 0), np.abs(X[:, 3:6]) / 99)
    )
    trees = widen(engine, build_trees(engine, engine.upload(table.on_host[None], "f4")))
    found = fit_mixture(engine, trees, table, [Candidate(9, np.arange(25), np.arange(60))])
    return [own.probability for own in found]


# In the order of the method, so that the first to fail is the cause.
CHECKS = {
    stage.__name__: stage
    for stage in (
        *(launching, copies, scaling, rotation, tree, neighbours, approximate_neighbours),
        *(start, fuzzy_weights, layout, layout_widths, spanning_tree, fits, scores, support),
        *(consensus, prediction, extension, groups, nearest_in_ellipsoids, clumps, mixture),
    )
}


def outputs(stage: str, engine: Engine) -> list[Any]:
    """What that stage gives, on the host."""
    found = CHECKS[stage](engine)
    return [engine.download(own) if hasattr(own, "get") else own for own in found]
