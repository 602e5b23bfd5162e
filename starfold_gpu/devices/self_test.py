"""A GPU is used only once each stage has given the CPU's bits on it.

The outcome is kept beside the compiled kernels, in one small file for each card and set of
versions. A file is written whole or not at all, so processes need no lock between them: at worst,
each runs the checks.
"""

import json
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numba
from cupy.cuda import nvrtc
from tqdm import tqdm

from starfold_gpu.devices.differences import first_difference
from starfold_gpu.engines import cuda
from starfold_gpu.engines.cpu import CpuEngine
from starfold_gpu.engines.cuda_code import cache_folder, digest, store
from starfold_gpu.engines.diagnosis import Problem, describe, resource_problem
from starfold_gpu.progress import silence
from starfold_gpu.version import __version__

_DRIVER_RELEASE = Path("/proc/driver/nvidia/version")
_REMEDY = (
    "update the driver and CuPy, and run `starfold-gpu doctor`, which tests the GPU again. "
    "If it still fails, report what that prints"
)

_lock = threading.Lock()
_unsaved: dict[str, str] = {}  # outcomes that could not be written last as long as the process


def _subject() -> str:
    """All that an outcome depends on."""
    runtime, release = cuda.cupy.cuda.runtime, ""
    card = cuda.properties(runtime.getDevice())
    with suppress(OSError):  # elsewhere than on Linux, the driver's CUDA version must do
        release = _DRIVER_RELEASE.read_text().partition("\n")[0]
    return (
        f"{card['name'].decode()} {card['uuid'].hex()}, driver {runtime.driverGetVersion()} "
        f"{release}, NVRTC {nvrtc.getVersion()}, CuPy {cuda.cupy.__version__}, "
        f"Numba {numba.__version__}, starfold_gpu {__version__}"
    )


def _record_path(subject: str) -> Path | None:
    folder = cache_folder()
    return folder and folder / f"starfold_self_test_{digest(subject.encode())}.json"


def _recall(subject: str) -> str | None:
    """A damaged record counts as none."""
    if subject in _unsaved or not (path := _record_path(subject)):
        return _unsaved.get(subject)
    with suppress(OSError, ValueError):
        match json.loads(path.read_bytes()):
            case {"subject": saved, "failure": str(failure)} if saved == subject:
                return failure
    return None


def _remember(subject: str, failure: str) -> None:
    path, record = _record_path(subject), json.dumps({"subject": subject, "failure": failure})
    _unsaved[subject] = failure
    if path and store(path, record.encode()):
        del _unsaved[subject]


def _run_checks() -> str | Problem:
    """The first failure, which is empty if there is none, or what kept the checks from running."""
    from starfold_gpu.devices import stage_checks  # only now: it imports most of the method

    if not silence.is_set():
        tqdm.write("starfold_gpu: testing this GPU against the CPU.", file=sys.stderr)
    with CpuEngine(1) as cpu:
        for stage in stage_checks.CHECKS:
            expected = stage_checks.outputs(stage, cpu)
            try:
                with cuda.CupyEngine(1) as gpu:
                    found = stage_checks.outputs(stage, gpu)
            except Exception as error:  # whatever a broken GPU stack raises is the finding
                return resource_problem(error) or f'the stage "{stage}" raised {describe(error)}'
            if difference := first_difference(found, expected, stage):
                return f'the stage "{stage}" differs from the CPU\'s, at {difference}'
    return ""


def find_problem(*, again: bool = False) -> Problem | None:
    """Why the current card is not to be trusted. With `again`, an earlier outcome is replaced."""
    subject = _subject()
    with _lock:
        failure = None if again else _recall(subject)
        if failure is None:
            if isinstance(outcome := _run_checks(), Problem):
                return outcome
            _remember(subject, failure := outcome)
    return Problem(f"the GPU failed its self-test: {failure}", _REMEDY) if failure else None
