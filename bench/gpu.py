"""The first thing to run on a GPU: check it against the CPU, then time it. It needs no network."""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

import starfold_gpu as starfold
from bench.identity import first_difference
from bench.measure import SMALL
from bench.record import RESULTS, record
from bench.synthetic import survey
from bench.tables import load_table, table_path
from starfold_gpu.devices import self_test, stage_checks
from starfold_gpu.engines import cuda, diagnosis
from starfold_gpu.engines.cpu import CpuEngine

MILLION_ROWS_SECONDS = 120


class Log:
    """Rewrites its file after every entry, so that whatever stops the run leaves the rest."""

    def __init__(self, folder: Path, minutes: float) -> None:
        self.entries, self._folder = {}, folder
        self._deadline = time.perf_counter() + 60 * minutes

    def add(self, name: str, work: Callable[[], object], needs_seconds: float = 0) -> None:
        try:
            late = time.perf_counter() + needs_seconds > self._deadline
            outcome = "skipped: out of time (see --minutes)" if late else work()
        except Exception as error:
            outcome = f"FAILED: {type(error).__name__}: {error}"
        self.entries[name] = outcome
        print(f"{name}: {outcome}", flush=True)
        record("gpu", self.entries, self._folder)


def _equal(difference: str | None) -> str:
    return "equal bits" if difference is None else f"FAILED: first differs at {difference}"


def _check_stage(name: str) -> str:
    with CpuEngine(2) as cpu, cuda.CupyEngine(2) as gpu:
        expected, found = (stage_checks.outputs(name, engine) for engine in (cpu, gpu))
        return _equal(first_difference(expected, found, name))


def _check_run(x, config) -> str:
    on_each = (starfold.recover(x, config=config, engine=engine) for engine in ("cpu", "cupy"))
    return _equal(first_difference(*on_each))


def _time_run(x, config, engine: str, repeats: int) -> dict:
    """The last of the repeats, which is warm."""
    for _ in range(repeats):
        provenance = starfold.recover(x, config=config, engine=engine).provenance
    seconds = {stage: round(own, 3) for stage, own in provenance["stage_seconds"].items()}
    return {"fits": provenance["total_fits"], "seconds": seconds}


def _time_kernels(x, config) -> dict[str, float]:
    """Waiting after each launch shows its own time, and loses all overlap."""
    seconds = Counter()

    def timed(method, name=None):
        def call(engine, subject, *arguments, **options):
            cuda.cupy.cuda.runtime.deviceSynchronize()
            began = time.perf_counter()
            method(engine, subject, *arguments, **options)
            cuda.cupy.cuda.runtime.deviceSynchronize()
            seconds[name or subject.name] += time.perf_counter() - began

        return call

    own = cuda.CupyEngine
    with mock.patch.multiple(own, launch=timed(own.launch), sort=timed(own.sort, "sort")):
        starfold.recover(x, config=config, engine="cupy")
    return {name: round(total, 4) for name, total in seconds.most_common()}


def _time_fit(rows: int) -> dict[str, float]:
    x, began = survey(rows, 8).x, time.perf_counter()
    found = starfold.fit(x, starfold.Params(min_cluster_size=rows // 1000 + 5), engine="cupy")
    return {"seconds": round(time.perf_counter() - began, 2), "groups": found.n_groups}


def _time_clumps(rows: int) -> dict[str, float]:
    x, began = survey(rows, 8).x, time.perf_counter()
    found = starfold.find_clumps(x, engine="cupy")
    return {"seconds": round(time.perf_counter() - began, 2), "clumps": found.n_clumps}


def _tables() -> dict:
    real = table_path("apogee").exists()
    second = (
        {"apogee": load_table("apogee").x} if real else {"generated 9,242 x 8": survey(9242, 8).x}
    )
    return {"digits": load_table("digits").x} | second


def run(log: Log, tiny: bool) -> None:
    problems = {"cupy": diagnosis.cupy_problem(), "cuml": diagnosis.cuml_problem()}
    # cuML is optional, but without CuPy nothing is checked.
    log.add("engine cupy", lambda: f"FAILED: {problems['cupy']}" if problems["cupy"] else "present")
    log.add("engine cuml", partial(str, problems["cuml"] or "present"))
    config, tables = (
        (SMALL, {"tiny": survey(70, 3, 2).x}) if tiny else (starfold.Config(), _tables())
    )

    if not problems["cupy"]:
        for name in stage_checks.CHECKS:
            log.add(f"check {name}", partial(_check_stage, name))
        for name, x in tables.items():  # only a narrow one is searched for clumps
            log.add(f"check a whole run of {name}", partial(_check_run, x, config))
            log.add(f"run {name} on cupy", partial(_time_run, x, config, "cupy", 1 if tiny else 2))
        log.add("seconds by kernel", partial(_time_kernels, x, config))
    for name, x in tables.items():
        log.add(f"run {name} on cpu", partial(_time_run, x, config, "cpu", 1), 30)
    if not problems["cupy"]:
        large, huge = (90, 110) if tiny else (10**6, 10**7)
        log.add(f"one fit of {huge:,} x 8 on cupy", partial(_time_fit, huge), 60)
        log.add(f"clumps of {large:,} x 8 on cupy", partial(_time_clumps, large), 90)
        log.add(
            f"run {large:,} x 8 on cupy",
            lambda: _time_run(survey(large, 8).x, config, "cupy", 1),
            MILLION_ROWS_SECONDS,
        )
    for name, x in tables.items() if not problems["cuml"] else ():
        log.add(f"run {name} on cuml", partial(_time_run, x, config, "cuml", 1), 90)


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    parser.add_argument(
        "--minutes", type=float, default=15, help="start nothing that would pass this"
    )
    parser.add_argument("--output", type=Path, default=RESULTS, help="the folder for gpu.json")
    parser.add_argument(
        "--emulate", action="store_true", help="tiny, on a stand-in that runs the CPU's code"
    )
    options = parser.parse_args(argv)
    log = Log(options.output, options.minutes)
    if options.emulate:
        from tests.emulator import emulated_gpu

        log.add("device", lambda: "emulated on the host: no time here is a GPU's")
    # The self-test stops at its first failure. This makes the same checks, and carries on.
    trusted = mock.patch.object(self_test, "find_problem", return_value=None)
    with emulated_gpu(fast=True) if options.emulate else nullcontext(), trusted:
        run(log, tiny=options.emulate)
    return int(any(str(outcome).startswith("FAILED") for outcome in log.entries.values()))


if __name__ == "__main__":
    raise SystemExit(main())
