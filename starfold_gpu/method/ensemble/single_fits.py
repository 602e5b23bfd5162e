"""Jobs that make one fit, and give its labels."""

import math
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
    error: str
    modularity: float = math.nan


class LabelJob(SingleFitJob[Labelling]):
    """The labels of the fitted rows."""

    outcome = Labelling

    def describe(
        self, worker: Worker, prepared: PreparedSubsets, subset: int, fit: Fit
    ) -> Labelling:
        return Labelling(fit.labels, fit.error)


class ModularityJob(LabelJob):
    """Those labels, with their modularity."""

    def describe(
        self, worker: Worker, prepared: PreparedSubsets, subset: int, fit: Fit
    ) -> Labelling:
        sources, labels = (worker.engine.upload([part], np.int32) for part in (subset, fit.labels))
        groups = int(fit.labels.max()) + 1
        (modularity,) = modularities(worker.engine, prepared.graphs, sources, labels, groups)
        return Labelling(fit.labels, fit.error, modularity)


class VoteJob(LabelJob):
    """The labels of the table's other rows, by the vote of the fitted ones."""

    holds_out = True

    def describe(
        self, worker: Worker, prepared: PreparedSubsets, subset: int, fit: Fit
    ) -> Labelling:
        labels = worker.engine.upload([fit.labels], np.int32)
        (voted,), _ = cast_votes(worker.engine, labels, prepared.voters[subset : subset + 1])
        return Labelling(voted, fit.error)
