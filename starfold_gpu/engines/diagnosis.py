"""Whether a GPU engine can run here and, if not, the cause and what mends it."""

import ctypes
import errno
import importlib
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from starfold_gpu.engines.engine import is_out_of_memory

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CAPABILITY_ATTRIBUTES = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR and _MINOR
_OLDEST_FOR_CUDA_13 = 75
_UNWRITABLE = errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.ENOSPC, errno.EDQUOT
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
    capability: int | None = None  # of the first card, as in 90

    @property
    def card_needs_cuda_12(self) -> bool:
        return self.capability is not None and self.capability < _OLDEST_FOR_CUDA_13

    @property
    def newest_build(self) -> int:
        """The highest CUDA that serves both the driver and the card."""
        return min(self.cuda_major, 12 if self.card_needs_cuda_12 else 13)


def find_driver() -> Driver | None:
    """Ask the driver itself, which works with no CuPy and with a broken one."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    version, card, major, minor = (ctypes.c_int() for _ in range(4))
    library.cuDriverGetVersion(ctypes.byref(version))
    if status := library.cuInit(0):
        return Driver(version.value // 1000, status)
    library.cuDeviceGet(ctypes.byref(card), 0)
    for digit, attribute in zip((major, minor), _CAPABILITY_ATTRIBUTES, strict=True):
        library.cuDeviceGetAttribute(ctypes.byref(digit), attribute, card)
    return Driver(version.value // 1000, status, 10 * major.value + minor.value or None)


def installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}"


def resource_problem(error: Exception) -> Problem | None:
    """A want of memory or of a folder, which is no fault of the card or the install."""
    if is_out_of_memory(error):
        return Problem(f"the GPU has no free memory ({error})", "see who holds it in `nvidia-smi`")
    if isinstance(error, OSError) and error.errno in _UNWRITABLE:
        cause = f"CuPy cannot write the cache of its own kernels ({error})"
        return Problem(cause, "set CUPY_CACHE_DIR to a folder that you can write to")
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


def _build_problem(driver: Driver, install: str) -> Problem | None:
    builds = {name: version for name in _CUPY_BUILDS if (version := installed_version(name))}
    if not builds:
        return Problem("CuPy is not installed", install)
    replace = f"pip uninstall -y {' '.join(builds)} && {install}"
    if len(builds) > 1:
        return Problem(f"several CuPy builds overwrite each other: {', '.join(builds)}", replace)
    ((name, version),) = builds.items()
    if (_CUPY_BUILDS[name] or 0) > driver.newest_build:
        reason = f"the driver serves CUDA {driver.cuda_major}"
        if driver.card_needs_cuda_12:
            reason = f"CUDA 13 cannot compile for this card (sm_{driver.capability})"
        return Problem(f"{name} is the wrong build: {reason}", replace)
    if not version.startswith("14."):
        return Problem(f"{name} is at version {version}, and 14 is needed", replace)
    return None


def _compiler_problem(
    card: int | None, version: tuple[int, int], targets: tuple[int, ...]
) -> Problem | None:
    if card is None or card in targets:
        return None
    major, minor = version
    cause = f"NVRTC {major}.{minor} cannot compile for this card (sm_{card})"
    if card < min(targets):
        return Problem(cause, "replace CuPy by its build for CUDA 12")
    return Problem(cause, f'pip install --upgrade "cuda-toolkit[nvrtc]=={major}.*"')


def _runtime_problem(driver: Driver, install: str) -> Problem | None:
    # CuPy reports a broken install with many exception types; each is kept as the cause.
    failure = "CuPy cannot be imported"
    try:
        cuda = importlib.import_module("cupy.cuda")
        failure = "NVRTC, CUDA's run-time compiler, cannot be loaded"
        compiler = cuda.nvrtc.getVersion(), cuda.nvrtc.getSupportedArchs()
        if problem := _compiler_problem(driver.capability, *compiler):
            return problem
        failure = "CuPy cannot work on the GPU"
        importlib.import_module("starfold_gpu.engines.cuda").probe()
    except Exception as error:
        return resource_problem(error) or Problem(f"{failure} ({describe(error)})", install)
    return None


def cupy_problem() -> Problem | None:
    driver = find_driver()
    if (problem := _driver_problem(driver)) or driver is None:
        return problem
    install = f'pip install "cupy-cuda{driver.newest_build}x[ctk]>=14.2,<15"'
    return _build_problem(driver, install) or _runtime_problem(driver, install)


def cuml_problem() -> Problem | None:
    if problem := cupy_problem():
        return problem
    driver = find_driver()
    major = 12 if installed_version("cupy-cuda12x") or (driver and driver.newest_build < 13) else 13
    try:
        importlib.import_module("starfold_gpu.engines.cuml").import_cuml()
    except Exception as error:  # as with CuPy, of many types
        cause = f"cuML cannot be imported ({describe(error)})"
        return Problem(cause, f'pip install "cuml-cu{major}>=26.10,<27"')
    return None
