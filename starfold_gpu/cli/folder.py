"""A run's folder as the commands leave it: the saved run, two tables and the report."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from starfold_gpu.atomic import replacing
from starfold_gpu.cli.main import Outcome
from starfold_gpu.results.format import to_json
from starfold_gpu.results.result import Result
from starfold_gpu.results.summary import notes, summary
from starfold_gpu.tables.writing import FORMATS, write_table

REPORT = "report.html"
TABLES = {"members": Result.members, "groups": Result.groups}
PRODUCTS = (REPORT, *(f"{name}.{kind}" for name in TABLES for kind in FORMATS))


def write_products(result: Result, folder: Path, wanted: Iterable[str] = ()) -> list[str]:
    """Those wanted and those already there, which would otherwise tell of an earlier run."""
    from starfold_gpu.report.page import write_report

    names = [name for name in PRODUCTS if name in wanted or (folder / name).exists()]
    for name in names:
        if name == REPORT:
            write_report(result, folder / name, title=folder.resolve().name, overwrite=True)
        else:
            with replacing(folder / name) as staging:
                write_table(TABLES[Path(name).stem](result), staging)
    return names


def tell_of(result: Result, folder: Path | None, written: list[str]) -> Outcome:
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
        "files": written,
    }
    saved = (
        f"\n\nSaved in {folder}" + (f", with {', '.join(written)}." if written else ".")
        if folder
        else ""
    )
    return Outcome(summary(result) + saved, to_json(data, {}))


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
    with Client(options.scheduler, timeout="10s", set_as_default=False) as client:
        yield means | {"client": client}
