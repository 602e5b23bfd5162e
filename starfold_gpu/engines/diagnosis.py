"""Whether a GPU engine can run here and, if not, the cause and what mends it."""

import ctypes
import importlib
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CUPY_BUILDS = {"cupy": None, "cupy-cuda11x": 11, "cupy-cuda12x": 12, "cupy-cuda13x": 13}
_NEW_DRIVER = "install NVIDIA's driver, 525 or later; `nvidia-smi` must then list the GPU"


class Problem(NamedTuple):
    cause: str
    remedy: str
    gpu_present: bool = True

    def __str__(self) -> str:
        return f"{self.cause}. To mend it: {self.remedy}"


class Driver(NamedTuple):
    cuda_major: int
    status: int  # of cuInit


def find_driver() -> Driver | None:
    """Ask the driver itself, which works with no CuPy and with a broken one."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    return Driver(version.value // 1000, library.cuInit(0))


def installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _driver_problem(driver: Driver | None) -> Problem | None:
    if driver is None:
        return Problem("no NVIDIA driver was found", _NEW_DRIVER, Path("/dev/nvidia0").exists())
    if driver.status == _NO_DEVICE:
        remedy = "check `nvidia-smi` and the variable CUDA_VISIBLE_DEVICES"
        return Problem("the NVIDIA driver sees no GPU", remedy, gpu_present=False)
    if driver.status != 0:
        cause = f"the NVIDIA driver failed to start (CUDA error {driver.status})"
        return Problem(cause, "check `nvidia-smi`; after a driver update, reboot")
    if driver.cuda_major < 12:
        return Problem(f"the driver is too old: it serves CUDA {driver.cuda_major}", _NEW_DRIVER)
    return None


def _build_problem(cuda_major: int, install: str) -> Problem | None:
    builds = {name: version for name in _CUPY_BUILDS if (version := installed_version(name))}
    if not builds:
        return Problem("CuPy is not installed", install)
    replace = f"pip uninstall -y {' '.join(builds)} && {install}"
    if len(builds) > 1:
        return Problem(f"several CuPy builds overwrite each other: {', '.join(builds)}", replace)
    ((name, version),) = builds.items()
    if (_CUPY_BUILDS[name] or 0) > cuda_major:
        return Problem(f"{name} is the wrong build: the driver serves CUDA {cuda_major}", replace)
    if not version.startswith("14."):
        return Problem(f"{name} is at version {version}, and 14 is needed", replace)
    return None


def _runtime_problem(install: str) -> Problem | None:
    # CuPy reports a broken install with many exception types; each is kept as the cause.
    failure = "CuPy cannot be imported"
    try:
        cuda = importlib.import_module("cupy.cuda")
        failure = "NVRTC, CUDA's run-time compiler, cannot be loaded"
        cuda.nvrtc.getVersion()
        failure = "CuPy cannot work on the GPU"
        importlib.import_module("starfold_gpu.engines.cuda").probe()
    except MemoryError as error:
        return Problem(f"the GPU has no free memory ({error})", "see who holds it in `nvidia-smi`")
    except Exception as error:
        return Problem(f"{failure} ({type(error).__name__}: {str(error).strip()})", install)
    return None


def cupy_problem() -> Problem | None:
    driver = find_driver()
    if (problem := _driver_problem(driver)) or driver is None:
        return problem
    install = f'pip install "cupy-cuda{min(driver.cuda_major, 13)}x[ctk]>=14.2,<15"'
    return _build_problem(driver.cuda_major, install) or _runtime_problem(install)


def cuml_problem() -> Problem | None:
    if problem := cupy_problem():
        return problem
    driver = find_driver()
    major = 12 if installed_version("cupy-cuda12x") or (driver and driver.cuda_major < 13) else 13
    try:
        importlib.import_module("starfold_gpu.engines.cuml").import_cuml()
    except Exception as error:  # as with CuPy, of many types
        cause = f"cuML cannot be imported ({type(error).__name__}: {str(error).strip()})"
        return Problem(cause, f'pip install "cuml-cu{major}>=26.10,<27"')
    return None
