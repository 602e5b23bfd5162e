"""What the commands put beside a saved run, and what they may replace in doing so."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from starfold_gpu.atomic import replacing
from starfold_gpu.errors import InputError
from starfold_gpu.results.clumps.result import ClumpResult
from starfold_gpu.results.ledger import LEDGER, own_files, read_ledger, recording, write_ledger
from starfold_gpu.results.result import Result
from starfold_gpu.results.storage import FILES, check_destination, load, write_run
from starfold_gpu.tables.writing import FORMATS, write_table

# A run's products are its report and its own among these tables, in the format that was chosen.
TABLES: dict[str, Callable[[Any], Any]] = {
    "members": lambda result: result.members(),
    "groups": Result.groups,
    "clumps": lambda result: getattr(result, "clumps", result).catalogue(),
}
GROUP_TABLES, CLUMP_TABLES = ("members", "groups"), ("members", "clumps")
REPORT, PREDICTED = "report.html", "predicted.fits"

# In the ledger, in place of a checksum.
_PENDING, _UNVERIFIED = "pending", "unverified"


class Stored(NamedTuple):
    written: Sequence[str] = ()
    left: Sequence[str] = ()  # they have a product's name, but are the user's
    moved_to: Path | None = None


def product_names(*formats: str, tables: Iterable[str] = TABLES) -> list[str]:
    return [*(f"{name}.{kind}" for name in tables for kind in formats or FORMATS), REPORT]


def _products_of(result: Result | ClumpResult) -> list[str]:
    if isinstance(result, ClumpResult):
        return product_names(tables=CLUMP_TABLES)
    return product_names(tables=TABLES if result.clumps else GROUP_TABLES)


def load_groups(folder: Path, command: str) -> Result:
    if isinstance(result := load(folder), ClumpResult):
        raise InputError(
            f"{folder} holds a search for clumps, and {command} works on the groups that "
            "`starfold-gpu run` finds"
        )
    return result


def _claims(folder: Path) -> dict[str, str]:
    """With no ledger, a product is known by the run's fingerprint, but may have been edited."""
    if (folder / LEDGER).exists():
        return read_ledger(folder)
    present = [name for name in (*product_names(), PREDICTED) if (folder / name).is_file()]
    with suppress(InputError, FileNotFoundError):  # there is no run to be a product of
        if present:
            result = load(folder)
            stamp = result.provenance["input_fingerprint"][:12].encode()
            own = (name for name in present if name in (*_products_of(result), PREDICTED))
            return {name: _UNVERIFIED for name in own if stamp in (folder / name).read_bytes()}
    return {}


def _replaceable(folder: Path) -> set[str]:
    unverified = {name for name, claim in _claims(folder).items() if claim == _UNVERIFIED}
    present = {name for name in (*product_names(), PREDICTED) if (folder / name).is_file()}
    return {path.name for path in own_files(folder)} | (unverified & present)


def _refuse_users_files(folder: Path, names: Iterable[str]) -> None:
    ours = _replaceable(folder)
    if theirs := [name for name in names if (folder / name).exists() and name not in ours]:
        raise FileExistsError(
            f"{folder} holds {', '.join(theirs)}, which no run wrote there or which changed "
            "since. Even --overwrite leaves that alone: move it, or write somewhere else."
        )


def _refuse_inputs(outputs: Iterable[Path], inputs: Sequence[Path]) -> None:
    for output in outputs:
        for source in filter(Path.exists, inputs):
            if source.is_dir() and output.resolve().is_relative_to(source.resolve()):
                raise InputError(f"{output} would lie in the input {source}: write somewhere else")
            if output.exists() and output.samefile(source):
                raise InputError(f"{output} is an input, and would be lost: write somewhere else")


def check_run_folder(
    folder: Path, names: Sequence[str], inputs: Sequence[Path], *, overwrite: bool
) -> None:
    """Raise now what storing a new run with those products would raise after the work."""
    check_destination(folder, overwrite)
    _refuse_inputs([folder / name for name in (*FILES, *names, *_replaceable(folder))], inputs)
    _refuse_users_files(folder, names)


def own_products(result: Result, folder: Path) -> list[str]:
    """Those that the run has, or would have had but for an interruption."""
    claims, ours = _claims(folder), _replaceable(folder)
    listed = (name for name in _products_of(result) if name in claims)
    return [name for name in listed if name in ours or not (folder / name).exists()]


def _set_aside(folder: Path, names: Iterable[str]) -> Path | None:
    """Move those that may hold the user's edits to a new folder within, and start the ledger."""
    claims, aside = _claims(folder), None
    if claims:
        write_ledger(folder, claims)
    for name in names:
        if claims.get(name) == _UNVERIFIED and (folder / name).exists():
            aside = aside or Path(tempfile.mkdtemp(prefix="earlier-", dir=folder))
            (folder / name).rename(aside / name)
    return aside


def _write_product(result: Result | ClumpResult, path: Path) -> None:
    from starfold_gpu.report.page import write_report

    with recording(path) as staging:
        if path.name == REPORT:
            write_report(result, staging, title=path.parent.resolve().name)
        else:
            write_table(TABLES[path.stem](result), staging)


def store(
    result: Result | ClumpResult, folder: Path, names: Sequence[str], *, new_run: bool
) -> Stored:
    """Save the run and write those products. The old ones go first, so two runs never mix."""
    _refuse_users_files(folder, names)
    outdated = _replaceable(folder) if new_run else set(names)
    aside = _set_aside(folder, outdated)
    write_run(result, folder, outdated=[folder / name for name in outdated], overwrite=True)
    write_ledger(folder, ({} if new_run else read_ledger(folder)) | dict.fromkeys(names, _PENDING))
    for name in names:
        _write_product(result, folder / name)
    left = [name for name in product_names() if name not in names and (folder / name).exists()]
    return Stored(names, left, aside)


def check_output(
    path: Path, run: Path, inputs: Sequence[Path], *, named: bool, overwrite: bool
) -> None:
    """For one file that is made from a run. `--overwrite` holds for any that the user `named`."""
    _refuse_inputs([path], [*inputs, *(run / name for name in (*FILES, LEDGER))])
    if not named:
        _refuse_users_files(run, [path.name])
    check_destination(path.parent, overwrite, [path.name])


@contextmanager
def writing_output(path: Path, run: Path) -> Iterator[Path]:
    """In the run's own folder it becomes one of the run's files, which the next run removes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if in_run := path.parent.samefile(run):
        _set_aside(run, [path.name])
    with (recording if in_run else replacing)(path) as staging:
        yield staging
