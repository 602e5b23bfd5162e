"""One engine with one table: the place where jobs are done, here or on a worker.

A *job* is a small value that fixes its outcome bit for bit, so it can be done anywhere, in any
company, and remembered.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from starfold_gpu.engines.engine import Engine
from starfold_gpu.fitting.params import Params
from starfold_gpu.fitting.prepared import GraphSpec
from starfold_gpu.method.nulls.recipes import Resident, TableRecipe, Tables
from starfold_gpu.method.scoring.plans import make_plan
from starfold_gpu.method.scoring.score import Score
from starfold_gpu.method.scoring.scorer import Request, Scorer


class Resampling(NamedTuple):
    """Where a setting is scored: a table, and the plan of its subsets."""

    lineage: TableRecipe
    n_resamples: int
    fraction: float
    seed: int


class ScoreJob(NamedTuple):
    arena: Resampling
    params: Params
    fits: int
    needs: GraphSpec


class _Ready(NamedTuple):
    arenas: Sequence[Resampling]
    needs: GraphSpec
    scorer: Scorer


class Workshop:
    def __init__(
        self, engine: Engine, matrix: np.ndarray, resident: Resident | None = None
    ) -> None:
        self.engine, self.tables = engine, Tables(engine, matrix, resident)
        self.on_fits: Callable[[int], object] = int
        self._ready: list[_Ready] = []

    def make_room(self) -> None:
        """Free the graphs that were kept for further scores."""
        self._ready.clear()

    def score(self, jobs: Sequence[ScoreJob]) -> list[Score]:
        """Jobs on tables of one size, with the same `fits` and `needs`."""
        needs, scores = jobs[0].needs, dict[ScoreJob, Score]()

        def run(ready: _Ready) -> None:
            if own := [job for job in jobs if job.arena in ready.arenas and job not in scores]:
                requests = [Request(ready.arenas.index(j.arena), j.params, j.fits) for j in own]
                scores.update(zip(own, ready.scorer.score(requests, self.on_fits), strict=True))

        def prepare_and_run(arenas: Sequence[Resampling]) -> Sequence[Resampling]:
            # A search goes back and forth between two arenas, so a lone one may stay.
            earlier = [ready for ready in self._ready[-1:] if len(ready.arenas) == 1]
            self.make_room()
            ready = self._prepare(arenas, needs)
            run(ready)
            self._ready = [*earlier, ready]
            return arenas

        self._ready = [ready for ready in self._ready if ready.needs == needs]
        try:
            for index in range(len(self._ready)):
                run(self._ready[index])
        except MemoryError:  # what is left is prepared again below, in smaller groups
            self.make_room()
        arenas = list(dict.fromkeys(job.arena for job in jobs if job not in scores))
        rows, columns = self.tables.rows(jobs[0].arena.lineage), self.tables.matrix.shape[1]
        kept = needs.kept_bytes(round(jobs[0].arena.fraction * rows))
        bytes_each = jobs[0].arena.n_resamples * kept + 8 * rows * columns
        self.engine.in_groups(prepare_and_run, arenas, bytes_each)
        return [scores[job] for job in jobs]

    def _prepare(self, arenas: Sequence[Resampling], needs: GraphSpec) -> _Ready:
        lineages = list(dict.fromkeys(arena.lineage for arena in arenas))
        sources = [lineages.index(arena.lineage) for arena in arenas]
        rows = self.tables.rows(lineages[0])
        plans = [make_plan(rows, a.n_resamples, a.fraction, a.seed) for a in arenas]
        scorer = Scorer(self.engine, self.tables.stacked(lineages), sources, plans, needs)
        return _Ready(arenas, needs, scorer)
