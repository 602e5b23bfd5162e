"""Who does the jobs: this process's own workshop, or Dask workers that each have one."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from starfold_gpu.method.execution.worker import Workshop

# From a workshop and some jobs to their outcomes. It must be importable, as workers get its name.
Task = Callable[[Workshop, Sequence[Any]], Sequence[Any]]
Finished = tuple[Sequence[Any], Sequence[Any]]  # some jobs, and their outcomes


def cut(jobs: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [jobs[first : first + size] for first in range(0, len(jobs), size)]


class Crew:
    """This process alone."""

    def __init__(self, workshop: Workshop) -> None:
        self.workshop = workshop

    def run(
        self, task: Task, jobs: Sequence[Any], rows_each: int, saved: bool
    ) -> Iterator[Finished]:
        """If outcomes are being `saved`, they come in batches as small as keep the engine busy."""
        for batch in cut(jobs, self.workshop.engine.stride(rows_each) if saved else len(jobs)):
            yield batch, task(self.workshop, batch)

    def capacity(self, bytes_each: int) -> int:
        """How many jobs of this size to have in hand at once."""
        return self.workshop.engine.capacity(bytes_each)

    def describe(self) -> dict[str, Any]:
        """For the provenance."""
        return {"engine_resolved": self.workshop.engine.name}
