"""The scores of labellings of a plan's subsets, in batches."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.hdbscan.cuts import Cuts, DeviceCuts
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.method.scoring.agreement import compare_on_device
from starfold_gpu.method.scoring.modularity import modularities
from starfold_gpu.method.scoring.score import Score, ordered_pairs
from starfold_gpu.method.scoring.vote import label_held_out, member_places


class Labelled(NamedTuple):
    """Some of the prepared subsets, and the cuts of a fit to each."""

    subsets: Sequence[int]
    fits: Sequence[Cuts]

    def distinct_cuts(self) -> list[int]:
        """Those that repeat no earlier one."""
        firsts: dict[bytes, int] = {}
        for cut, labels in enumerate(np.hstack([own.labels for own in self.fits])):
            firsts.setdefault(labels.tobytes(), cut)
        return list(firsts.values())


def _score_batch(
    engine: Engine,
    prepared: PreparedSubsets,
    places: Any,
    cuts: DeviceCuts,
    subsets: np.ndarray,
    batch: Sequence[tuple[int, int]],
) -> list[Score]:
    """For pairs of a labelling and its cut. `subsets` are (labelling, fit)."""
    fits = subsets.shape[1]
    within = np.array(ordered_pairs(fits))
    pairs = engine.upload(np.vstack([within + fits * i for i in range(len(batch))]), np.int32)
    sources = engine.upload(subsets[[own for own, _ in batch]].ravel(), np.int32)
    wanted = [(own * fits + fit, cut) for own, cut in batch for fit in range(fits)]
    labels, grid = cuts.labels(wanted), (pairs.shape[0], prepared.held_out.shape[1])
    own, predicted = engine.empty(grid, np.int32), engine.empty(grid, np.int32)
    plan = places, prepared.held_out, prepared.voters
    engine.launch(label_held_out, grid, pairs, sources, labels, *plan, own, predicted)
    groups, noise = zip(*(cuts.fits[fit].groups_and_noise(cut) for fit, cut in wanted), strict=True)
    agreements, coverages = zip(*compare_on_device(engine, own, predicted), strict=True)
    modularity = modularities(engine, prepared.graphs, sources, labels, max(groups))
    by_pair = (batched(values, len(within)) for values in (agreements, coverages))
    by_fit = (batched(values, fits) for values in (modularity, groups, noise))
    return list(map(Score, *by_pair, *by_fit))


def score_cuts(
    engine: Engine, prepared: PreparedSubsets, labelled: Sequence[Labelled]
) -> list[dict[int, Score]]:
    """For each, the scores of its distinct cuts. Each has as many subsets as the others."""
    if not labelled:
        return []
    subsets = np.array([own.subsets for own in labelled])
    cuts = DeviceCuts(engine, [fit for own in labelled for fit in own.fits])
    wanted = [(index, cut) for index, own in enumerate(labelled) for cut in own.distinct_cuts()]
    bytes_each = 32 * subsets.shape[1] ** 2 * (prepared.rows + prepared.held_out.shape[1])
    work = partial(_score_batch, engine, prepared, member_places(engine, prepared), cuts, subsets)
    scores: list[dict[int, Score]] = [{} for _ in labelled]
    for (index, cut), score in zip(
        wanted, engine.in_batches(work, wanted, bytes_each, alike=True), strict=True
    ):
        scores[index][cut] = score
    return scores
