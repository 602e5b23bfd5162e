"""The outcomes of finished jobs, so that none is done twice; on disk, that is a checkpoint.

A checkpoint is a folder: `identity.json`, and one `.npz` file for each batch of outcomes. A file
gets its name only once it is whole, so a kill or a full disk costs at most the batch in hand.
"""

import hashlib
import json
import os
import typing
import uuid
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from starfold_gpu.atomic import replacing
from starfold_gpu.errors import InputError
from starfold_gpu.method.execution.worker import Job

FORMAT = "starfold-gpu-checkpoint-1"
IDENTITY, LOCK = "identity.json", "writer.lock"
BATCH, UNFINISHED = "batch-{}.npz", ".starfold-*"


def _key(job: Job[Any]) -> str:
    return hashlib.sha256(repr(job).encode()).hexdigest()[:32]


class JobCache:
    """In memory."""

    durable = False

    def __init__(self) -> None:
        self._outcomes: dict[str, Any] = {}
        self._fits: set[int] = set()

    @property
    def n_fits(self) -> int:
        """The distinct fits that jobs have asked for, whoever made them and whenever."""
        return len(self._fits)

    def missing(self, jobs: Sequence[Job[Any]]) -> list[Job[Any]]:
        self._fits.update(key for job in jobs for key in job.fit_keys)
        return [job for job in dict.fromkeys(jobs) if self.find(job) is None]

    def find(self, job: Job[Any]) -> Any:
        return self._outcomes.get(_key(job))

    def add(self, jobs: Sequence[Job[Any]], outcomes: Sequence[Any]) -> None:
        self._outcomes.update(zip(map(_key, jobs), outcomes, strict=True))

    def forget(self, jobs: Sequence[Job[Any]]) -> None:
        """Free the memory of outcomes that will not be asked for again."""
        for job in jobs:
            self._outcomes.pop(_key(job), None)


def _restored(hint: Any, array: np.ndarray) -> Any:
    if hint is np.ndarray:
        return array
    return tuple(array.tolist()) if array.ndim else array.item()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, EOFError, KeyError, ValueError) as error:
        message = f"the checkpoint file {path} is damaged: delete it, and its work is done again"
        raise InputError(message) from error


def _write_whole(path: Path, write: Callable[[BinaryIO], object]) -> None:
    try:
        with replacing(path) as staging, staging.open("wb") as file:
            write(file)
    except OSError as error:
        message = f"cannot add to the checkpoint in {path.parent}: {error.strerror or error}"
        raise OSError(f"{message}. What it holds is safe, and the same call resumes") from error


class Checkpoint(JobCache):
    durable = True

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._homes = folder, dict[str, Path]()
        for path in folder.glob(BATCH.format("*")):
            with _reading(path), zipfile.ZipFile(path) as batch:
                self._homes |= {name.partition("/")[0]: path for name in batch.namelist()}

    def find(self, job: Job[Any]) -> Any:
        if (key := _key(job)) not in self._outcomes and (path := self._homes.get(key)):
            with _reading(path), np.load(path, allow_pickle=False) as batch:
                hints = typing.get_type_hints(job.outcome).items()
                fields = {name: _restored(hint, batch[f"{key}/{name}"]) for name, hint in hints}
            self._outcomes[key] = job.outcome(**fields)
        return self._outcomes.get(key)

    def add(self, jobs: Sequence[Job[Any]], outcomes: Sequence[Any]) -> None:
        pairs = zip(map(_key, jobs), outcomes, strict=True)
        arrays = {f"{key}/{name}": v for key, own in pairs for name, v in vars(own).items()}
        path = self._folder / BATCH.format(uuid.uuid4().hex)
        _write_whole(path, lambda file: np.savez(file, **arrays))
        super().add(jobs, outcomes)


def _check_identity(folder: Path, identity: dict[str, Any]) -> None:
    path, text = folder / IDENTITY, json.dumps({"format": FORMAT} | identity, indent=1)
    if not path.exists():
        if any(folder.glob(BATCH.format("*"))):
            raise InputError(f"the checkpoint in {folder} has lost its {IDENTITY}: delete it")
        _write_whole(path, lambda file: file.write(text.encode()))
    with _reading(path):
        saved = json.loads(path.read_bytes())
    for name, value in json.loads(text).items():
        if saved.get(name) != value:
            raise InputError(
                f"the checkpoint in {folder} is of another {name} ({saved.get(name)}, not "
                f"{value}). Repeat its own call, choose another folder, or delete it."
            )


def _remove(folder: Path, *patterns: str) -> None:
    for pattern in patterns:
        for path in folder.glob(pattern):
            path.unlink()


@contextmanager
def open_checkpoint(place: str | os.PathLike[str], identity: dict[str, Any]) -> Iterator[JobCache]:
    """The system holds the lock, so it ends with its process, however that ends."""
    from filelock import FileLock, Timeout

    folder = Path(place).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"another run is writing to the checkpoint in {folder}") from None
    try:
        _check_identity(folder, identity)
        _remove(folder, UNFINISHED)
        yield Checkpoint(folder)
    finally:
        lock.release()


def is_checkpoint(folder: Path) -> bool:
    return (folder / IDENTITY).exists()


def discard_checkpoint(folder: Path) -> None:
    _remove(folder, BATCH.format("*"), LOCK, IDENTITY)
    with suppress(OSError):  # other files in it are not ours
        folder.rmdir()
