"""The real `cupy` engine with no GPU: its PTX on the warp simulator, over strict stand-ins."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest import mock

from tests.emulator.device import Device


@contextmanager
def emulated_gpu(trusted: bool = True, kind: type[Device] = Device, **options) -> Iterator[Device]:
    """Within this block a GPU seems to answer, and `engine="cupy"` runs on the yielded device.

    A `trusted` one is spared its self-test, which would add to every test's time and counts.
    """
    from starfold_gpu.devices import self_test
    from starfold_gpu.engines import cuda, diagnosis

    device = kind(**options)
    with (
        mock.patch.object(cuda, "cupy", device.as_cupy()),
        mock.patch.object(cuda, "_compiled", device.compile),
        mock.patch.object(cuda, "properties", lambda _: device.properties),
        mock.patch.object(diagnosis, "cupy_problem", lambda: None),
        mock.patch.object(self_test, "find_problem", return_value=None)
        if trusted
        else nullcontext(),
    ):
        yield device
