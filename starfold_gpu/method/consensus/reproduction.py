"""The one setting whose fits come closest to the consensus. Confirmation and refits use it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from starfold_gpu.fitting.fits import Fit
from starfold_gpu.fitting.hdbscan.cuts import Cuts, DeviceCuts
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import PreparedSubsets
from starfold_gpu.method.consensus.consensus import cut_grid, layout_settings
from starfold_gpu.method.execution.budget import FINALISTS
from starfold_gpu.method.execution.fit_jobs import FitRequest, SingleFitJob
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Worker
from starfold_gpu.method.nulls.recipes import Given
from starfold_gpu.method.scoring.agreement import BYTES_PER_ROW, compare_on_device
from starfold_gpu.method.search.score_jobs import resamplings
from starfold_gpu.method.seeds import Stream


@dataclass(frozen=True)
class Matches:
    by_cut: np.ndarray  # agreement times coverage


@dataclass(frozen=True)
class MatchJob(SingleFitJob[Matches]):
    answer: Given

    outcome = Matches

    def describe(self, worker: Worker, prepared: PreparedSubsets, subset: int, fit: Fit) -> Matches:
        answer = self.answer.matrix[self.request.subset.indices(worker.tables)]
        engine, cuts = worker.engine, DeviceCuts(worker.engine, [fit.cuts, Cuts.of(answer)])

        def work(some: Sequence[int]) -> list[float]:
            sides = cuts.labels([(0, cut) for cut in some]), cuts.labels([(1, 0)] * len(some))
            return [pair.product for pair in compare_on_device(engine, *sides)]

        every_cut = range(len(fit.cuts.labels))
        return Matches(
            np.array(engine.in_batches(work, every_cut, BYTES_PER_ROW * len(answer), alike=True))
        )


def _smoothed(matches: np.ndarray, methods: int) -> np.ndarray:
    """Each (setting, cut) with the sizes on either side of it, and nothing beyond the largest.

    A size just under a group's own matches well by luck, and loses the group in the next fit.
    """
    padded = np.hstack([matches[:, :methods], matches, 0 * matches[:, :methods]])
    return padded[:, : -2 * methods] + 2 * matches + padded[:, 2 * methods :]


def best_reproduction(run: Run, labels: np.ndarray) -> tuple[int, Params]:
    """Its layout's trial, and the setting. Of equally good cuts it takes the middle one."""
    settings, grid = layout_settings(run), cut_grid(run, flooded=False)
    (plan,) = resamplings(run, run.seed(Stream.REPRODUCTION_PLAN), [])
    spec, answer, draws = run.spec(settings), Given(labels), list(zip(*plan, strict=True))

    def match(tried: Sequence[Params], some: slice) -> np.ndarray:
        """(setting, cut), summed over some of the subsets."""
        requests = [
            FitRequest(s, params, seed, grid) for params in tried for s, seed in draws[some]
        ]
        found = run.executor.map([MatchJob(spec, own, answer) for own in requests], run.rows)
        matches = np.reshape([own.by_cut for own in found], (len(tried), len(draws[some]), -1))
        return _smoothed(matches.sum(axis=1), len(grid.methods))

    first = match(settings, slice(1))
    finalists = np.argsort(-first.max(axis=1), kind="stable")[:FINALISTS]
    totals = first[finalists] + match([settings[index] for index in finalists], slice(1, None))
    winner = totals.max(axis=1).argmax()
    best = np.flatnonzero(totals[winner] == totals[winner].max())
    layout = int(finalists[winner])
    return 1 + layout, grid.applied(settings[layout], int(best[len(best) // 2]))
