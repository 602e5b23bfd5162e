"""Fits on every row of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from starfold_gpu.fitting.fits import Fit, FitError
from starfold_gpu.fitting.params import Params, default_params
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.method.execution.fit_jobs import FitRequest, SingleFitJob, Subset
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.seeds import Stream


@dataclass(frozen=True)
class WholeFit:
    """One UMAP and HDBSCAN fit. Groups count from 0, the largest first; -1 is noise."""

    labels: np.ndarray
    strengths: np.ndarray
    embedding: np.ndarray
    neighbour_recall: float  # 1 if the neighbours were exact

    @property
    def n_groups(self) -> int:
        return int(self.labels.max()) + 1


class WholeFitJob(SingleFitJob[WholeFit]):
    outcome, keeps_layouts = WholeFit, True

    def describe(
        self, worker: Worker, prepared: PreparedSubsets, subset: int, fit: Fit
    ) -> WholeFit:
        if fit.error:
            raise FitError(fit.error)
        return WholeFit(fit.labels, fit.strengths, fit.embedding, prepared.recalls[subset])


def fit_whole_table(run: Run, fits: Sequence[tuple[Params, int]]) -> list[WholeFit]:
    """One fit for each pair of a setting and a seed."""
    spec = run.spec([params for params, _ in fits])
    jobs = [WholeFitJob(spec, FitRequest(Subset(run.table), *fit)) for fit in fits]
    return run.executor.map(jobs, 1)  # one batch, so that they share their graph


def final_fits(run: Run, deployed: Params) -> list[WholeFit]:
    """The chosen setting's, the defaults' and, unless the first layout is one, a map."""
    flat = [replace(deployed, n_components=2)] if deployed.n_components != 2 else []
    settings = [deployed, default_params(), *flat]
    return fit_whole_table(
        run, [(p, run.seed(Stream.FINAL_FIT, i)) for i, p in enumerate(settings)]
    )
