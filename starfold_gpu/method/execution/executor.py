"""Who does the jobs. An executor remembers outcomes, and hands new jobs to its workers."""

from collections.abc import Sequence
from itertools import batched
from typing import Any

from starfold_gpu.method.execution.cache import JobCache
from starfold_gpu.method.execution.worker import Job, Worker


class Executor:
    """This process alone."""

    def __init__(self, worker: Worker, cache: JobCache | None = None) -> None:
        self.worker, self.cache = worker, cache or JobCache()

    def map[Outcome](self, jobs: Sequence[Job[Outcome]], rows_each: int) -> list[Outcome]:
        """The outcomes of jobs of one kind, each of which works through about so many rows."""
        new = self.cache.missing(jobs)
        # To lose little in a crash, a checkpoint takes the smallest batches that fill the engine.
        size = self.worker.engine.stride(rows_each) if self.cache.durable else len(new)
        for batch in batched(new, max(size, 1)):
            self.cache.add(batch, batch[0].run(self.worker, batch))
        return [self.cache.find(job) for job in jobs]

    def capacity(self, bytes_each: int) -> int:
        """How many jobs of this size to have in hand at once."""
        return self.worker.engine.capacity(bytes_each)

    def describe(self) -> dict[str, Any]:
        """For the provenance."""
        return {"engine_resolved": self.worker.engine.name}
