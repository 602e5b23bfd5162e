"""The real `cupy` engine with no GPU: its CUDA text built for the host, over strict stand-ins."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest import mock

from tests.emulator.device import Device


@contextmanager
def emulated_gpu(**options) -> Iterator[Device]:
    """Within this block a GPU seems to answer, and `engine="cupy"` runs on the yielded device."""
    from starfold_gpu.engines import cuda, diagnosis

    device = Device(**options)
    with (
        mock.patch.object(cuda, "cupy", device.as_cupy()),
        mock.patch.object(cuda, "_compiled", device.compile),
        mock.patch.object(cuda, "properties", lambda _: device.properties),
        mock.patch.object(diagnosis, "cupy_problem", lambda: None),
    ):
        yield device
