"""Saving and loading a result's folder.

A save is written to a hidden folder and takes effect by one rename. In a folder that already
exists, that rename gives it the name `INCOMING`, and its files then move out one by one; `load`
looks there first, so an interruption at any point leaves one whole run, the old or the new.
"""

import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from starfold_gpu.atomic import sync
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.format import decode, encode
from starfold_gpu.results.ledger import digest, own_files
from starfold_gpu.results.result import Result

DOCUMENT, ARRAYS, MANIFEST = FILES = ("result.json", "arrays.npz", "manifest.json")
INCOMING = ".starfold-incoming"


def _write_json(path: Path, document: Any) -> None:
    path.write_text(json.dumps(document, indent=1, sort_keys=True, allow_nan=False), "utf-8")


def _write(folder: Path, document: dict[str, Any], arrays: dict[str, Any]) -> None:
    _write_json(folder / DOCUMENT, document)
    # As `np.savez_compressed`, but that spends five times as long for a few percent.
    with zipfile.ZipFile(folder / ARRAYS, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    _write_json(folder / MANIFEST, {name: digest(folder / name) for name in (DOCUMENT, ARRAYS)})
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


def _holds_run(folder: Path) -> bool:
    """Whether its files of those names are a run's, even a damaged one, and not the user's."""
    signs = {DOCUMENT: b'"format": "starfold', MANIFEST: f'"{ARRAYS}"'.encode()}
    paths = {_locate(folder, name): sign for name, sign in signs.items()}
    return any(path.is_file() and sign in path.read_bytes() for path, sign in paths.items())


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
    if taken and names == FILES and not _holds_run(folder):
        raise FileExistsError(
            f"{folder} holds {', '.join(taken)}, but no saved run. Move that, or choose another "
            "folder."
        )
    if taken and not overwrite:
        raise FileExistsError(
            f"{folder} already holds {', '.join(taken)}. Choose another folder, or replace them "
            "with overwrite=True (--overwrite in the command)."
        )
    return folder


def _same_run(one: Path, other: Path) -> bool:
    manifests = [folder / MANIFEST for folder in (one, other)]
    return all(map(Path.is_file, manifests)) and len(set(map(Path.read_bytes, manifests))) == 1


def write_run(
    result: Result | ClumpResult, folder: Path, outdated: Iterable[Path], *, overwrite: bool
) -> None:
    """The `outdated` files go once the new run is on the disk, and before it takes effect."""
    contents, destination = encode(result), folder / INCOMING if folder.exists() else folder
    staging = destination.parent / f".starfold-{uuid.uuid4().hex}"
    staging.mkdir(parents=True)
    try:
        _write(staging, *contents)
        _settle(check_destination(folder, overwrite))
        if not _same_run(staging, folder):
            for path in outdated:
                path.unlink(missing_ok=True)
        staging.rename(destination)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _settle(folder)


def save(
    result: Result | ClumpResult, path: str | os.PathLike[str], *, overwrite: bool = False
) -> Path:
    """Save a result as a folder, wholly or not at all.

    Your own files in that folder are left alone. If another run is replaced, the tables and the
    report that the `starfold-gpu` command made from it go with it.

    Parameters
    ----------
    result : Result or ClumpResult
        What `recover`, `find_clumps` or `load` gave.
    path : str or path-like
        The folder, which is made if need be.
    overwrite : bool, default False
        Replace a run that is saved there. Otherwise that raises `FileExistsError`.

    Returns
    -------
    pathlib.Path
        The folder.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> folder = starfold.save(result, "run1")
    >>> sorted(file.name for file in folder.iterdir())
    ['arrays.npz', 'manifest.json', 'result.json']
    """
    if not isinstance(result, Result | ClumpResult):
        raise InputTypeError(
            f"save takes a Result and then a path, not {type(result).__name__} first"
        )
    folder = check_destination(path, overwrite)
    write_run(result, folder, own_files(folder), overwrite=overwrite)
    return folder


def _read(paths: dict[str, Path]) -> Result | ClumpResult:
    manifest = json.loads(paths[MANIFEST].read_bytes())
    if sorted(manifest) != sorted((DOCUMENT, ARRAYS)):
        raise InputError(f"{MANIFEST} must name {DOCUMENT} and {ARRAYS}, and nothing else")
    for name, expected in manifest.items():
        if digest(paths[name]) != expected:
            raise InputError(f"the checksum of {name} is wrong: it was cut short or changed")
    with paths[ARRAYS].open("rb") as file:
        return decode(json.loads(paths[DOCUMENT].read_bytes()), np.load(file, allow_pickle=False))


def load(path: str | os.PathLike[str]) -> Result | ClumpResult:
    """Open a run that was saved by this package or by the CPU Starfold.

    Parameters
    ----------
    path : str or path-like
        The run's folder.

    Returns
    -------
    Result or ClumpResult
        All that was saved.

    Raises
    ------
    InputError
        If a file of the run is missing, damaged or of an unknown format.

    Examples
    --------
    >>> import starfold_gpu as starfold
    >>> loaded = starfold.load(starfold.save(result, "run2"))
    >>> loaded.labels.tolist() == result.labels.tolist()
    True
    """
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
