"""A default run on the stand-in device: what it asks of a GPU, and what is left for the host."""

import time
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import starfold_gpu as starfold
from bench.measure import warm_up
from bench.record import run_parts
from bench.tables import load_table
from starfold_gpu.method.execution.run import Run
from tests.emulator import emulated_gpu


def _count(name: str) -> dict:
    """The calling thread's CPU time, less the device's, is serial; the pool's is parallel."""
    x, stage, counts = load_table(name).x, Run.stage, {}

    @contextmanager
    def counting(run, title, *rest):
        before = Counter(device.counts)
        with stage(run, title, *rest):
            yield
        counts[title] = dict(device.counts - before)

    with (
        emulated_gpu(memory=2**36, fast=True) as device,
        mock.patch.object(Run, "stage", counting),
    ):
        warm_up("cupy")
        device.seconds, device.peak, own, everyone = 0, 0, time.thread_time(), time.process_time()
        result = starfold.recover(x, engine="cupy", n_jobs=1)
        own, everyone = time.thread_time() - own, time.process_time() - everyone
    return {
        "fits": result.provenance["fits_made"],
        "serial_seconds": own - device.seconds,
        "parallel_seconds": everyone - own,
        "peak_device_mb": device.peak / 2**20,
        "by_stage": counts,
    }


def apogee():
    return _count("apogee")


def digits():
    return _count("digits")


if __name__ == "__main__":
    run_parts("host_share", __doc__, apogee, digits)
