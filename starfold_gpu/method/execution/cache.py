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
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from starfold_gpu.errors import InputError

FORMAT = "starfold-gpu-checkpoint-1"
IDENTITY, LOCK = "identity.json", "writer.lock"
BATCH, UNFINISHED = "batch-{}.npz", "unfinished-{}.tmp"


def job_key(job: tuple[Any, ...]) -> str:
    digest = hashlib.sha256(type(job).__name__.encode())
    for part in job:
        is_array = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part).data if is_array else repr(part).encode())
    return digest.hexdigest()[:32]


class Journal:
    """In memory. Outcomes are dataclasses of arrays, text, numbers and tuples of numbers."""

    durable = False

    def __init__(self) -> None:
        self._outcomes: dict[str, Any] = {}

    def find(self, key: str, kind: type) -> Any | None:
        return self._outcomes.get(key)

    def add(self, outcomes: Mapping[str, Any]) -> None:
        self._outcomes.update(outcomes)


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
    unfinished = path.with_name(UNFINISHED.format(uuid.uuid4().hex))
    try:
        with unfinished.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    except OSError as error:
        message = f"cannot add to the checkpoint in {path.parent}: {error.strerror or error}"
        raise OSError(f"{message}. What it holds is safe, and the same call resumes") from error
    finally:
        unfinished.unlink(missing_ok=True)


class Checkpoint(Journal):
    durable = True

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder, self._homes = folder, dict[str, Path]()
        for path in folder.glob(BATCH.format("*")):
            with _reading(path), zipfile.ZipFile(path) as batch:
                self._homes |= {name.partition("/")[0]: path for name in batch.namelist()}

    def find(self, key: str, kind: type) -> Any | None:
        if key not in self._outcomes and (path := self._homes.get(key)):
            with _reading(path), np.load(path, allow_pickle=False) as batch:
                hints = typing.get_type_hints(kind).items()
                fields = {name: _restored(hint, batch[f"{key}/{name}"]) for name, hint in hints}
            self._outcomes[key] = kind(**fields)
        return super().find(key, kind)

    def add(self, outcomes: Mapping[str, Any]) -> None:
        arrays = {f"{k}/{name}": v for k in outcomes for name, v in vars(outcomes[k]).items()}
        path = self._folder / BATCH.format(uuid.uuid4().hex)
        _write_whole(path, lambda file: np.savez(file, **arrays))
        super().add(outcomes)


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
def open_checkpoint(place: str | os.PathLike[str], identity: dict[str, Any]) -> Iterator[Journal]:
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
        _remove(folder, UNFINISHED.format("*"))
        yield Checkpoint(folder)
    finally:
        lock.release()


def is_checkpoint(folder: Path) -> bool:
    return (folder / IDENTITY).exists()


def discard_checkpoint(folder: Path) -> None:
    _remove(folder, BATCH.format("*"), LOCK, IDENTITY)
    with suppress(OSError):  # other files in it are not ours
        folder.rmdir()
