"""A run's default answer: the consensus of the design's layouts, with a test of each group."""

from typing import NamedTuple

import numpy as np

from starfold_gpu.fitting.params import Params
from starfold_gpu.method.consensus.consensus import Consensus, find_consensus, layout_settings
from starfold_gpu.method.consensus.hierarchy import Hierarchy
from starfold_gpu.method.consensus.reproduction import best_reproduction
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.nulls.copies import SINGLE_PEAKED
from starfold_gpu.method.nulls.recipes import Copy, Sample
from starfold_gpu.method.search.trials import Design
from starfold_gpu.method.seeds import Stream
from starfold_gpu.method.validation.calibration import until_matched
from starfold_gpu.method.validation.prediction import Predictor

# Of a copy's consensus. Fewer layouts agree more by chance, so the test errs on the safe side.
COPY_SETTINGS = 2


class Answer(NamedTuple):
    parts: np.ndarray
    hierarchy: Hierarchy
    params: Params | None  # None if there is only one group, which no fit can reproduce


def _copy_evidence(run: Run, found: Consensus) -> tuple[float, ...]:
    """The evidence of the best group in each of some single-peaked copies."""
    ranked = sorted(layout_settings(run), key=lambda params: params.n_neighbors)
    settings = ranked[(len(ranked) - COPY_SETTINGS) // 2 :][:COPY_SETTINGS]

    def measure(numbers: range) -> list[float]:
        copies = (Copy(SINGLE_PEAKED, run.seed(Stream.GROUP_TEST_COPY, n)) for n in numbers)
        tables = list(map(run.derived, copies))
        return [own.strongest for own in find_consensus(tables, settings, run.spec(settings))]

    return until_matched(run.config, found.strongest, measure) if run.config.copy_family else ()


def _for_every_row(run: Run, searched: Run, parts: np.ndarray) -> np.ndarray:
    """Rows that a search on a sample did not see take their part by the vote."""
    match searched.table[len(run.table) :]:
        case (Sample() as sample,):
            predictor = Predictor(run.engine, searched.matrix, parts, run.config.scaling)
            voted = predictor.predict(run.matrix).labels
            voted[sample.of(run.rows)] = parts
            return voted
    return parts


def find_answer(run: Run, searched_layouts: bool) -> Answer:
    """With `searched_layouts`, the search has already cut the design's layouts at this scaling."""
    searched = run.for_search()
    design = Design(searched)
    settings = design.settings[1:] if searched_layouts else layout_settings(searched)
    (found,) = find_consensus([searched], settings, design.spec)
    parts = _for_every_row(run, searched, found.parts)
    hierarchy = Hierarchy.of(found, parts, run.config.alpha).tested(_copy_evidence(searched, found))
    labels = hierarchy.labels(found.parts, found.n_groups)
    return Answer(
        parts, hierarchy, best_reproduction(searched, labels) if found.n_groups > 1 else None
    )
