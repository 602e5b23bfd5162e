"""Jobs on `dask.distributed` workers, one engine each."""

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from distributed import Client, WorkerPlugin, as_completed, get_worker

from starfold_gpu.engines.engine import Engine
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.execution.cache import JobCache
from starfold_gpu.method.execution.executor import Executor
from starfold_gpu.method.execution.worker import Job, Worker
from starfold_gpu.version import __version__

ROWS_PER_TASK = 2_000_000  # enough to fill a GPU, and little to lose with a worker
TASKS_PER_WORKER = 2  # so that a worker with quick fits takes more

OpenEngine = Callable[[int], Engine]  # from a number of threads; it is pickled for the workers


class _Report(NamedTuple):
    outcomes: Sequence[Any]
    fits: int
    seconds: float
    address: str
    engine: str


class _TablePlugin(WorkerPlugin):
    """Dask hands a plugin once to each worker, also to those that join or restart later."""

    def __init__(self, matrix: np.ndarray, open_engine: OpenEngine, n_jobs: int | None) -> None:
        self._matrix, self._open_engine, self._n_jobs = matrix, open_engine, n_jobs
        self._version = __version__
        self._worker: Worker | None = None

    def setup(self, worker: Any) -> None:
        self._lock = threading.Lock()  # one task has the whole engine

    def teardown(self, worker: Any) -> None:
        if self._worker:
            self._worker.engine.close(wait=False)

    def do(self, jobs: Sequence[Job[Any]], host: Any) -> _Report:
        if self._version != __version__:
            raise InputError(f"a worker has starfold_gpu {__version__}, not {self._version}")
        with self._lock:
            began, fits = time.perf_counter(), list[int]()
            if self._worker is None:
                engine = self._open_engine(self._n_jobs or host.state.nthreads)
                self._worker = Worker(engine, self._matrix)
            self._worker.on_fits = fits.append
            outcomes, name = jobs[0].run(self._worker, jobs), self._worker.engine.name
            return _Report(outcomes, sum(fits), time.perf_counter() - began, host.address, name)


def _do(plugin: str, jobs: Sequence[Job[Any]]) -> _Report:
    host: Any = get_worker()
    return host.plugins[plugin].do(jobs, host)


class DaskExecutor(Executor):
    """Its workers hold the table until `close`."""

    def __init__(
        self,
        worker: Worker,
        cache: JobCache,
        client: Any,
        open_engine: OpenEngine,
        n_jobs: int | None,
    ) -> None:
        if not isinstance(client, Client):
            kind = type(client).__name__
            raise InputTypeError(f"client must be a dask.distributed Client, not {kind}")
        super().__init__(worker, cache)
        self._client, self._plugin = client, f"starfold-{uuid.uuid4().hex}"
        self._engines: dict[str, str] = {}
        self._seconds = {"working": 0.0, "waiting": 0.0, "overhead": 0.0}
        plugin = _TablePlugin(worker.tables.matrix, open_engine, n_jobs)
        client.register_plugin(plugin, self._plugin)

    def close(self) -> None:
        self._client.unregister_worker_plugin(self._plugin)

    def map[Outcome](self, jobs: Sequence[Job[Outcome]], rows_each: int) -> list[Outcome]:
        new, began, busy = self.cache.missing(jobs), time.perf_counter(), dict[str, float]()
        share = -(-len(new) // (TASKS_PER_WORKER * self._workers()))
        # Within a partial, Dask does not search the jobs for tasks of its own.
        futures = {
            self._client.submit(partial(_do, self._plugin, batch), key=uuid.uuid4().hex): batch
            for batch in batched(new, max(1, min(share, ROWS_PER_TASK // rows_each)))
        }
        try:
            for future in as_completed(futures, loop=self._client.loop):
                report = future.result()
                busy[report.address] = busy.get(report.address, 0.0) + report.seconds
                self._engines[report.address] = report.engine
                self.cache.add(futures[future], report.outcomes)
                if self.worker.on_fits:
                    self.worker.on_fits(report.fits)
        finally:
            for future in futures:
                future.release()
        waited = time.perf_counter() - began
        self._seconds["working"] += sum(busy.values())
        self._seconds["waiting"] += waited
        self._seconds["overhead"] += waited - max(busy.values(), default=0)
        return [self.cache.find(job) for job in jobs]

    def capacity(self, bytes_each: int) -> int:
        return max(super().capacity(bytes_each), self._workers())

    def describe(self) -> dict[str, Any]:
        engines = "+".join(sorted(set(self._engines.values()))) or self.worker.engine.name
        dask = {"workers": len(self._engines), "seconds": self._seconds}
        return {"engine_resolved": engines, "dask": dask}

    def _workers(self) -> int:
        return max(1, len(self._client.nthreads()))
