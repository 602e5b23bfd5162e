"""Jobs that make one fit, and give its labels."""

from dataclasses import dataclass

import numpy as np

from starfold_gpu.fitting.fits import Fit
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.method.execution.fit_jobs import SingleFitJob
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.scoring.modularity import modularities
from starfold_gpu.method.scoring.vote import cast_votes


@dataclass(frozen=True)
class Labelling:
    labels: np.ndarray
    modularity: float
    error: str


class LabelJob(SingleFitJob[Labelling]):
    """The labels of the fitted rows."""

    outcome = Labelling

    def describe(
        self, worker: Worker, prepared: PreparedSubsets, subset: int, fit: Fit
    ) -> Labelling:
        engine, found = worker.engine, fit.labels
        sources, labels = (engine.upload([part], np.int32) for part in (subset, found))
        if self.holds_out:
            (found,), _ = cast_votes(engine, labels, prepared.voters[subset : subset + 1])
        (modularity,) = modularities(engine, prepared.graphs, sources, labels)
        return Labelling(found, modularity, fit.error)


class VoteJob(LabelJob):
    """The labels of the table's other rows, by the vote of the fitted ones."""

    holds_out = True
