"""Saving and loading a result's folder.

A save is written to a hidden folder and takes effect by one rename. In a folder that already
exists, that rename gives it the name `INCOMING`, and its files then move out one by one; `load`
looks there first, so an interruption at any point leaves one whole run, the old or the new.
"""

import hashlib
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from starfold_gpu.atomic import sync
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.results.format import decode, encode
from starfold_gpu.results.result import Result

DOCUMENT, ARRAYS, MANIFEST = FILES = ("result.json", "arrays.npz", "manifest.json")
INCOMING = ".starfold-incoming"


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_json(path: Path, document: Any) -> None:
    path.write_text(json.dumps(document, indent=1, sort_keys=True, allow_nan=False), "utf-8")


def _write(folder: Path, document: dict[str, Any], arrays: dict[str, Any]) -> None:
    _write_json(folder / DOCUMENT, document)
    # As `np.savez_compressed`, but that spends five times as long for a few percent.
    with zipfile.ZipFile(folder / ARRAYS, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    _write_json(folder / MANIFEST, {name: _digest(folder / name) for name in (DOCUMENT, ARRAYS)})
    for name in FILES:
        sync(folder / name)


def _locate(folder: Path, name: str) -> Path:
    incoming = folder / INCOMING / name
    return incoming if incoming.exists() else folder / name


def _settle(folder: Path) -> None:
    if (folder / INCOMING).exists():
        for name in FILES:
            os.replace(_locate(folder, name), folder / name)
        (folder / INCOMING).rmdir()


def check_destination(
    path: str | os.PathLike[str], overwrite: bool, names: Sequence[str] = FILES
) -> Path:
    """Raise now what writing those files would raise after the work is done."""
    folder = Path(path).expanduser()
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise FileExistsError(f"{existing} is a file, and a run is saved as a folder")
    if not os.access(existing, os.W_OK | os.X_OK):
        raise PermissionError(f"{existing} cannot be written to")
    taken = [name for name in names if _locate(folder, name).exists()]
    if taken and not overwrite:
        raise FileExistsError(
            f"{folder} already holds {', '.join(taken)}. Choose another folder, or replace them "
            "with overwrite=True (--overwrite in the command)."
        )
    return folder


def save(result: Result, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
    """Save to a folder, wholly or not at all. Other files in that folder are left alone."""
    if not isinstance(result, Result):
        raise InputTypeError(
            f"save takes a Result and then a path, not {type(result).__name__} first"
        )
    folder, contents = check_destination(path, overwrite), encode(result)
    destination = folder / INCOMING if folder.exists() else folder
    staging = destination.parent / f".starfold-{uuid.uuid4().hex}"
    staging.mkdir(parents=True)
    try:
        _write(staging, *contents)
        _settle(check_destination(folder, overwrite))
        staging.rename(destination)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _settle(folder)
    return folder


def _read(paths: dict[str, Path]) -> Result:
    manifest = json.loads(paths[MANIFEST].read_bytes())
    if sorted(manifest) != sorted((DOCUMENT, ARRAYS)):
        raise InputError(f"{MANIFEST} must name {DOCUMENT} and {ARRAYS}, and nothing else")
    for name, digest in manifest.items():
        if _digest(paths[name]) != digest:
            raise InputError(f"the checksum of {name} is wrong: it was cut short or changed")
    with paths[ARRAYS].open("rb") as file:
        return decode(json.loads(paths[DOCUMENT].read_bytes()), np.load(file, allow_pickle=False))


def load(path: str | os.PathLike[str]) -> Result:
    """Open a run saved by this package or by the CPU Starfold. Damage raises `ValueError`."""
    folder = Path(path).expanduser()
    if not folder.exists():
        raise FileNotFoundError(f"there is no saved run at {folder}")
    paths = {name: _locate(folder, name) for name in FILES}
    if missing := [name for name, file in paths.items() if not file.is_file()]:
        raise InputError(
            f"{folder} is not the folder of a whole run: it lacks {', '.join(missing)}"
        )
    try:
        return _read(paths)
    except KeyError as error:
        raise InputError(f"the run in {folder} cannot be loaded: it lacks {error}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"the run in {folder} has a damaged JSON file: {error}") from error
    except (
        ValueError,
        TypeError,
        AttributeError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"the run in {folder} cannot be loaded: {error}") from error
