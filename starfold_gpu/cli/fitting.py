"""What the commands that fit have in common: where they run, what they store and say."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import Stored, check_run_folder, product_names, store
from starfold_gpu.cli.reading import Arguments
from starfold_gpu.errors import InputError
from starfold_gpu.method.execution.cache import discard_checkpoint, is_checkpoint
from starfold_gpu.method.validation.truth import LabelComparison
from starfold_gpu.results.clumps.catalogue import BY_CLUMP, BY_COLUMN
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.clumps.summary import notes as clump_notes
from starfold_gpu.results.format import to_json
from starfold_gpu.results.result import Result
from starfold_gpu.results.summary import notes, summary
from starfold_gpu.results.words import row_notes

CHECKPOINT = "checkpoint"


def _where(folder: Path, stored: Stored) -> str:
    text = f"Saved in {folder}" + (
        f", with {', '.join(stored.written)}." if stored.written else "."
    )
    if stored.left:
        text += f"\nNot written by this run, and left alone: {', '.join(stored.left)}."
    if stored.moved_to:
        text += f"\nThe files that these replace are in {stored.moved_to}."
    return text


def _truth_data(truth: LabelComparison | None) -> dict[str, Any] | None:
    if truth is None:
        return None
    by_class = ("completeness", "purity", "f1")
    return to_json(truth) | {name: getattr(truth, name).tolist() for name in by_class}


def _clump_data(found: ClumpResult) -> dict[str, Any]:
    return {
        **{name: getattr(found, name) for name in ("n_clumps", "n_copies", "skipped")},
        "columns": found.column_names,
        **{name: getattr(found, name).tolist() for name in (*BY_CLUMP, *BY_COLUMN)},
        "truth": _truth_data(found.truth),
        "notes": clump_notes(found),
    }


def _result_data(result: Result | ClumpResult) -> dict[str, Any]:
    if isinstance(result, ClumpResult):
        return {"clumps": _clump_data(result), "notes": row_notes(result)}
    fields = ("verdict", "verdict_reason", "n_groups", "gap_family", "confirmation", "holdout")
    data = {name: getattr(result, name) for name in (*fields, "null", "deployed_params", "flags")}
    return data | {
        "truth": _truth_data(result.truth),
        "count_interval": result.worlds.count_interval,
        "group_sizes": result.group_sizes.tolist(),
        "p_values": result.p_values.tolist(),
        "significant": result.significant.tolist(),
        "group_recurrence": result.worlds.group_recurrence.tolist(),
        "clumps": result.clumps and _clump_data(result.clumps),
        "notes": notes(result),
    }


def tell_of(result: Result | ClumpResult, folder: Path | None, stored: Stored) -> Outcome:
    data = _result_data(result) | {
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


def find_and_write(
    options: Namespace,
    find: Callable[..., Result | ClumpResult],
    read: Callable[[], Arguments],
    tables: Sequence[str],
    inputs: Sequence[Path],
) -> Outcome:
    """Call `find` with the arguments that `read` gives, and store its result with those tables."""
    folder, products = options.output, product_names(options.format, tables=tables)
    checkpoint = folder and folder / CHECKPOINT
    if folder:
        # While its checkpoint is there a run is not finished, whatever it has written so far.
        overwrite = options.overwrite or is_checkpoint(checkpoint)
        check_run_folder(folder, products, inputs, overwrite=overwrite)
    table, arguments = read()
    with means_of(options) as means:
        result = find(table, random_state=options.seed, checkpoint=checkpoint, **means, **arguments)
    if not folder:
        return tell_of(result, None, Stored())
    stored = store(result, folder, products, new_run=True)
    discard_checkpoint(checkpoint)
    return tell_of(result, folder, stored)
