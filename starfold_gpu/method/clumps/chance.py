"""What the whole search scores by chance, on copies of the table."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from starfold_gpu.method.clumps.background import (
    COPIES,
    Background,
    Scaled,
    index_tables,
    scale_table,
)
from starfold_gpu.method.clumps.growth import grow
from starfold_gpu.method.clumps.score import LEAST_SCORE
from starfold_gpu.method.execution.run import Run
from starfold_gpu.method.execution.worker import Job, Worker
from starfold_gpu.method.nulls.recipes import TableRecipe
from starfold_gpu.method.nulls.significance import monte_carlo_p
from starfold_gpu.method.seeds import derive_seed

LEVEL = 0.03  # the largest p-value that is reported
LOOKS = (4, 12, 28, 60, 99)  # copies made by the time that each chance to stop comes
BYTES_PER_ROW, BYTES_PER_VALUE = 240, 40  # that the search of one copy holds


class ClumpStream(IntEnum):
    DITHER = 30
    BACKGROUND = 31
    COPY = 32


class Prepared(NamedTuple):
    kind: tuple[TableRecipe, int]  # by which jobs tell their own among what a worker keeps
    scaled: Scaled
    background: Background


def prepare(worker: Worker, table: TableRecipe, random_state: int) -> Prepared:
    kind = table, random_state
    worker.kept = [kept for kept in worker.kept if kept.kind == kind]
    if not worker.kept:
        dither = derive_seed(random_state, ClumpStream.DITHER)
        scaled = scale_table(worker.engine, worker.tables.on_host(table), dither)
        seeds = [derive_seed(random_state, ClumpStream.BACKGROUND, i) for i in range(COPIES)]
        worker.kept = [Prepared(kind, scaled, Background(worker.engine, scaled.points, seeds))]
    return worker.kept[0]


@dataclass(frozen=True)
class BestScore:
    score: float


@dataclass(frozen=True)
class CopySearch(Job[BestScore]):
    """Jobs that run together differ only in `copy`."""

    table: TableRecipe
    random_state: int
    copy: int
    outcome = BestScore

    @classmethod
    def run(cls, worker: Worker, jobs: Sequence[Self]) -> list[BestScore]:
        engine = worker.engine
        _, scaled, background = prepare(worker, jobs[0].table, jobs[0].random_state)

        def search(batch: Sequence[Self]) -> list[BestScore]:
            seeds = [derive_seed(job.random_state, ClumpStream.COPY, job.copy) for job in batch]
            copies = index_tables(engine, background.draw(seeds), reorder=True)
            best = np.zeros(len(batch))
            for found in grow(engine, copies, background):
                np.maximum.at(best, found.tables, found.scores)
            return list(map(BestScore, best.tolist()))

        bytes_each = BYTES_PER_ROW * len(scaled.points) + BYTES_PER_VALUE * scaled.points.size
        return engine.in_batches(search, jobs, bytes_each, alike=True)


def p_value(score: float, chance: np.ndarray) -> float:
    """Copies not yet made count as lower, so that before the last this is a lower bound."""
    return monte_carlo_p(int((chance >= score).sum()), LOOKS[-1])


def is_significant(score: float, chance: np.ndarray) -> bool:
    return score >= LEAST_SCORE and p_value(score, chance) <= LEVEL


def chance_scores(run: Run, best: float) -> np.ndarray:
    """The best score of each copy. They stop once the table's `best` cannot be significant."""
    chance = np.zeros(0)
    for count in LOOKS:
        if not is_significant(best, chance):
            break
        jobs = [CopySearch(run.table, run.random_state, copy) for copy in range(count)]
        chance = np.array([own.score for own in run.executor.map(jobs, run.rows)])
    return chance
