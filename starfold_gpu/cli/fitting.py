"""What the commands that fit have in common: where they run, and what they say at the end."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import Stored
from starfold_gpu.errors import InputError
from starfold_gpu.results.format import to_json
from starfold_gpu.results.result import Result
from starfold_gpu.results.summary import notes, summary


def _where(folder: Path, stored: Stored) -> str:
    text = f"Saved in {folder}" + (
        f", with {', '.join(stored.written)}." if stored.written else "."
    )
    if stored.left:
        text += f"\nNot written by this run, and left alone: {', '.join(stored.left)}."
    if stored.moved_to:
        text += f"\nThe files that these replace are in {stored.moved_to}."
    return text


def tell_of(result: Result, folder: Path | None, stored: Stored) -> Outcome:
    fields = (
        "verdict",
        "verdict_reason",
        "n_groups",
        "gap_family",
        "confirmation",
        "holdout",
        "truth",
    )
    data = {name: getattr(result, name) for name in (*fields, "null", "deployed_params", "flags")}
    data |= {
        "count_interval": result.worlds.count_interval,
        "group_sizes": result.group_sizes.tolist(),
        "group_recurrence": result.worlds.group_recurrence.tolist(),
        "notes": notes(result),
        "provenance": result.provenance,
        "folder": folder and str(folder),
        "files": list(stored.written),
        "left_alone": list(stored.left),
    }
    saved = f"\n\n{_where(folder, stored)}" if folder else ""
    return Outcome(summary(result) + saved, to_json(data))


@contextmanager
def means_of(options: Namespace) -> Iterator[dict[str, Any]]:
    """The arguments that say where a call runs."""
    means = {"engine": options.engine, "n_jobs": options.jobs}
    if options.scheduler is None:
        yield means
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError('--scheduler needs Dask: pip install "dask[distributed]"') from error
    try:
        client = Client(options.scheduler, timeout="10s", set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {options.scheduler} is no address: {error}") from error
    with client:
        yield means | {"client": client}
