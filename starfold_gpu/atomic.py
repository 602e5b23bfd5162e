"""Writing a file wholly or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sync(path: Path) -> None:
    """Wait until a file is on the disk, so that a crash cannot leave its new name empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write a file that takes `path` only once it is whole and on the disk.

    The place is a hidden file beside `path`, with its suffix, for writers that go by that.
    """
    staging = path.with_name(f".starfold-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield staging
        sync(staging)
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)
