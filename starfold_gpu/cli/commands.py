"""What each command does. A function here has its command's name."""

import dataclasses
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from starfold_gpu.api.recover import recover
from starfold_gpu.method.config import Config
from starfold_gpu.results.storage import check_destination, save
from starfold_gpu.results.summary import summary
from starfold_gpu.tables.files import read_columns
from starfold_gpu.tables.numeric import as_numbers


def _recover(options: Namespace, table: Any, columns: Sequence[str], errors: Any = None) -> None:
    if options.output:
        check_destination(options.output, options.overwrite)
    result = recover(
        table,
        X_err=errors,
        config=Config(scaling=options.scaling),
        random_state=options.seed,
        engine=options.engine,
        n_jobs=options.jobs,
    )
    report = summary(result)
    try:
        if options.output:
            kept = as_numbers(table, "the table")[0][result.kept_rows]
            stored = dataclasses.replace(result, table=kept, columns=tuple(columns))
            report += f"\n\nSaved in {save(stored, options.output, overwrite=options.overwrite)}"
    finally:
        print(report)


def demo(options: Namespace) -> None:
    from sklearn.datasets import load_digits

    digits = load_digits()
    _recover(options, digits.data, digits.feature_names)


def run(options: Namespace) -> None:
    columns, errors = options.columns, options.errors or []
    if errors and len(errors) != len(columns):
        raise ValueError(f"--errors names {len(errors)} columns, and --columns {len(columns)}")
    table = read_columns(options.table, columns + list(dict.fromkeys(errors)))
    _recover(options, table.select(columns), columns, table.select(errors) if errors else None)
