"""The scores of labellings of a plan's subsets, in batches."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.method.scoring.agreement import compare_on_device
from starfold_gpu.method.scoring.modularity import modularities
from starfold_gpu.method.scoring.score import Score, ordered_pairs
from starfold_gpu.method.scoring.vote import label_held_out, member_places

# The places of some subsets among the prepared ones, and their labels (subset, row).
Labelled = tuple[Sequence[int], np.ndarray]


def _score_batch(
    engine: Engine, prepared: PreparedSubsets, places: Any, batch: Sequence[Labelled]
) -> list[Score]:
    fits = len(batch[0][1])
    within = np.array(ordered_pairs(fits))
    pairs = engine.upload(np.vstack([within + fits * i for i in range(len(batch))]), np.int32)
    sources = engine.upload(np.concatenate([subsets for subsets, _ in batch]), np.int32)
    labels = engine.upload(np.vstack([labels for _, labels in batch]), np.int32)
    grid = pairs.shape[0], prepared.held_out.shape[1]
    own, predicted = engine.empty(grid, np.int32), engine.empty(grid, np.int32)
    plan = places, prepared.held_out, prepared.voters
    engine.launch(label_held_out, grid, pairs, sources, labels, *plan, own, predicted)
    agreements, coverages = map(iter, zip(*compare_on_device(engine, own, predicted), strict=True))
    groups = [(own.max(axis=1) + 1).tolist() for _, own in batch]
    modularity = iter(modularities(engine, prepared.graphs, sources, labels, max(map(max, groups))))
    return [
        Score(
            agreements=tuple(itertools.islice(agreements, len(within))),
            coverages=tuple(itertools.islice(coverages, len(within))),
            modularities=tuple(itertools.islice(modularity, fits)),
            fit_counts=tuple(counts),
            fit_noise=tuple((labels < 0).mean(axis=1).tolist()),
        )
        for (_, labels), counts in zip(batch, groups, strict=True)
    ]


def score_labels(
    engine: Engine, prepared: PreparedSubsets, labelled: Sequence[Labelled]
) -> list[Score]:
    """Each has as many subsets as the others."""
    fits = max((len(subsets) for subsets, _ in labelled), default=1)
    bytes_each = 32 * fits**2 * (prepared.rows + prepared.held_out.shape[1])
    work = partial(_score_batch, engine, prepared, member_places(engine, prepared))
    return engine.in_batches(work, labelled, bytes_each)
