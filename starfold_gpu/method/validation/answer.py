"""A run's default answer: the consensus of the design's layouts, with a test of each group."""

from typing import NamedTuple

import numpy as np

from starfold_gpu.method.consensus.consensus import Consensus, find_consensus, layout_settings
from starfold_gpu.method.consensus.hierarchy import Hierarchy
from starfold_gpu.method.consensus.reproduction import best_reproduction
from starfold_gpu.method.execution.budget import (
    CHECKING_EPOCHS,
    COPY_EPOCHS,
    COPY_SETTINGS,
)
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.copies import SINGLE_PEAKED
from starfold_gpu.method.nulls.recipes import Copy, Sample
from starfold_gpu.method.search.search import SearchResult, with_winner
from starfold_gpu.method.search.trials import Design
from starfold_gpu.method.seeds import Stream
from starfold_gpu.method.validation.calibration import until_matched
from starfold_gpu.method.validation.prediction import Predictor


class Answer(NamedTuple):
    parts: np.ndarray
    hierarchy: Hierarchy
    search: SearchResult  # its winner is the setting that is closest to the groups


def _copy_evidence(run: Run, found: Consensus) -> tuple[float, ...]:
    """The evidence of the best group in each of some single-peaked copies."""
    run = run.with_epochs(COPY_EPOCHS)
    ranked = sorted(layout_settings(run), key=lambda params: params.n_neighbors)
    settings = ranked[max(len(ranked) - COPY_SETTINGS, 0) // 2 :][:COPY_SETTINGS]

    def measure(numbers: range) -> list[float]:
        copies = (Copy(SINGLE_PEAKED, run.seed(Stream.GROUP_TEST_COPY, n)) for n in numbers)
        tables = list(map(run.derived, copies))
        return [own.strongest for own in find_consensus(tables, settings, run.spec(settings))]

    if not run.config.copy_family:
        return ()
    return until_matched(run.config, found.strongest, measure, is_hopeful=True)


def _for_every_row(run: Run, searched: Run, parts: np.ndarray) -> np.ndarray:
    """Rows that a search on a sample did not see take their part by the vote."""
    match searched.table[len(run.table) :]:
        case (Sample() as sample,):
            predictor = Predictor(run.engine, searched.matrix, parts, run.config.column_scaling)
            voted = predictor.predict(run.matrix).labels
            voted[sample.of(run.rows)] = parts
            return voted
    return parts


def find_answer(run: Run, search: SearchResult) -> Answer:
    searched = run.for_search()
    (found,) = find_consensus([searched], layout_settings(searched), Design(searched).spec)
    parts = _for_every_row(run, searched, found.parts)
    hierarchy = Hierarchy.of(found, parts, run.config.alpha).tested(_copy_evidence(searched, found))
    if found.n_groups > 1:  # no fit can reproduce a single group
        labels = hierarchy.labels(found.parts, found.n_groups)
        closest = best_reproduction(searched.with_epochs(CHECKING_EPOCHS), labels)
        search = with_winner(search, *closest)
    return Answer(parts, hierarchy, search)
