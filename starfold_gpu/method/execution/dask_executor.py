"""Jobs on `dask.distributed` workers, one engine each."""

import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, WorkerPlugin, as_completed, get_worker

from starfold_gpu.engines.choice import open_engine
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.execution.executor import Crew, Finished, Task, cut
from starfold_gpu.method.execution.worker import Workshop
from starfold_gpu.version import __version__

ROWS_PER_TASK = 2_000_000  # enough to fill a GPU, and little to lose with a worker
TASKS_PER_WORKER = 2  # so that a worker with quick fits takes more


class _Report(NamedTuple):
    outcomes: Sequence[Any]
    fits: int
    seconds: float
    worker: str
    engine: str


class _Outpost(WorkerPlugin):
    """Dask hands a plugin once to each worker, also to those that join or restart later."""

    def __init__(self, matrix: np.ndarray, engine: str, n_jobs: int | None) -> None:
        self._matrix, self._engine, self._n_jobs = matrix, engine, n_jobs
        self._version = __version__
        self._workshop: Workshop | None = None

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()  # one task has the whole engine

    def teardown(self, worker: Any) -> None:
        if self._workshop:
            self._workshop.engine.close(wait=False)

    def do(self, task: Task, jobs: Sequence[Any], worker: Any) -> _Report:
        if self._version != __version__:
            raise InputError(f"a worker has starfold_gpu {__version__}, not {self._version}")
        with self._lock:
            began, fits = time.perf_counter(), list[int]()
            if self._workshop is None:
                engine = open_engine(self._engine, self._n_jobs or worker.state.nthreads)
                self._workshop = Workshop(engine, self._matrix)
            self._workshop.on_fits = fits.append
            outcomes, name = task(self._workshop, jobs), self._workshop.engine.name
            return _Report(outcomes, sum(fits), time.perf_counter() - began, worker.address, name)


class _Errand:
    """An opaque callable, so that Dask does not search the jobs for tasks of its own."""

    def __init__(self, outpost: str, task: Task, jobs: Sequence[Any]) -> None:
        self._outpost, self._task, self._jobs = outpost, task, jobs

    def __call__(self) -> _Report:
        worker: Any = get_worker()
        return worker.plugins[self._outpost].do(self._task, self._jobs, worker)


class DaskCrew(Crew):
    def __init__(self, workshop: Workshop, client: Client, outpost: str) -> None:
        super().__init__(workshop)
        self._client, self._outpost = client, outpost
        self._engines: dict[str, str] = {}
        self._seconds = {"working": 0.0, "waiting": 0.0, "overhead": 0.0}

    def run(
        self, task: Task, jobs: Sequence[Any], rows_each: int, saved: bool
    ) -> Iterator[Finished]:
        share = -(-len(jobs) // (TASKS_PER_WORKER * self._workers()))
        began, busy = time.perf_counter(), dict[str, float]()
        futures = {
            self._client.submit(_Errand(self._outpost, task, batch), key=uuid.uuid4().hex): batch
            for batch in cut(jobs, max(1, min(share, ROWS_PER_TASK // rows_each)))
        }
        try:
            for future in as_completed(futures, loop=self._client.loop):
                report = future.result()
                busy[report.worker] = busy.get(report.worker, 0.0) + report.seconds
                self._engines[report.worker] = report.engine
                self.workshop.on_fits(report.fits)
                yield futures[future], report.outcomes
        finally:
            for future in futures:
                future.release()
        waited = time.perf_counter() - began
        self._seconds["working"] += sum(busy.values())
        self._seconds["waiting"] += waited
        self._seconds["overhead"] += waited - max(busy.values())

    def capacity(self, bytes_each: int) -> int:
        return max(super().capacity(bytes_each), self._workers())

    def describe(self) -> dict[str, Any]:
        engines = "+".join(sorted(set(self._engines.values()))) or self.workshop.engine.name
        dask = {"workers": len(self._engines), "seconds": self._seconds}
        return {"engine_resolved": engines, "dask": dask}

    def _workers(self) -> int:
        return max(1, len(self._client.nthreads()))


@contextmanager
def dask_crew(workshop: Workshop, client: Any, engine: str, n_jobs: int | None) -> Iterator[Crew]:
    if not isinstance(client, Client):
        raise InputTypeError(
            f"client must be a dask.distributed Client, not {type(client).__name__}"
        )
    name = f"starfold-{uuid.uuid4().hex}"
    client.register_plugin(_Outpost(workshop.tables.matrix, engine, n_jobs), name=name)
    try:
        yield DaskCrew(workshop, client, name)
    finally:
        client.unregister_worker_plugin(name)
