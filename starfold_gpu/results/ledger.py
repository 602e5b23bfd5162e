"""The files that were made from a saved run and put in its folder, such as its members table.

The ledger holds the checksum of each. A file that it does not list, or that has changed since, is
the user's, and is never replaced or removed.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from starfold_gpu.atomic import replacing

LEDGER = ".starfold-products.json"


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_ledger(folder: Path) -> dict[str, str]:
    """One that is absent or damaged claims nothing."""
    try:
        return dict(json.loads((folder / LEDGER).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def write_ledger(folder: Path, digests: dict[str, str]) -> None:
    with replacing(folder / LEDGER) as staging:
        staging.write_text(json.dumps(digests, indent=1, sort_keys=True), "utf-8")


def own_files(folder: Path) -> list[Path]:
    digests = read_ledger(folder)
    listed = [path for path in sorted(folder.iterdir()) if path.name in digests] if digests else []
    return [path for path in listed if path.is_file() and digest(path) == digests[path.name]]


@contextmanager
def recording(path: Path) -> Iterator[Path]:
    """As `replacing`. The file is listed before it takes its name, so none of ours is unlisted."""
    with replacing(path) as staging:
        yield staging
        write_ledger(path.parent, read_ledger(path.parent) | {path.name: digest(staging)})
