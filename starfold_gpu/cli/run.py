"""`starfold-gpu run`: from a file to members and a report."""

import tomllib
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starfold_gpu.api.recover import recover
from starfold_gpu.cli.fitting import means_of, tell_of
from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import Stored, check_run_folder, product_names, store
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.config import Config
from starfold_gpu.method.execution.cache import discard_checkpoint, is_checkpoint
from starfold_gpu.tables.frames import check_size

CHECKPOINT = "checkpoint"


def _config(options: Namespace) -> Config:
    scaling = {"scaling": options.scaling} if options.scaling else {}
    if options.config is None:
        return Config.from_dict(scaling)
    try:
        values = tomllib.loads(options.config.read_text("utf-8-sig"))
        if values.get("gap_family") == "none":  # TOML has no null
            values["gap_family"] = None
        return Config.from_dict(values | scaling)
    except (InputError, InputTypeError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"in {options.config}: {error}") from error


def run_and_write(
    options: Namespace, read: Callable[[], Any], *inputs: Path, **table_options: Any
) -> Outcome:
    config, folder, products = _config(options), options.output, product_names(options.format)
    checkpoint = folder and folder / CHECKPOINT
    if folder:
        # While its checkpoint is there a run is not finished, whatever it has written so far.
        overwrite = options.overwrite or is_checkpoint(checkpoint)
        sources = list(filter(None, (*inputs, options.config)))
        check_run_folder(folder, products, sources, overwrite=overwrite)
    table = read()
    with means_of(options) as means:
        result = recover(
            table,
            config=config,
            random_state=options.seed,
            checkpoint=checkpoint,
            **means,
            **table_options,
        )
    if not folder:
        return tell_of(result, None, Stored())
    stored = store(result, folder, products, new_run=True)
    discard_checkpoint(checkpoint)
    return tell_of(result, folder, stored)


def _missing_by_column(options: Namespace) -> dict[str, list[float]]:
    missing: dict[str, list[float]] = {}
    for column, value in options.missing:
        for name in [column] if column else options.columns:
            missing.setdefault(name, []).append(value)
    return missing


def execute(options: Namespace) -> Outcome:
    from starfold_gpu.cli.reading import read_input

    check_size(0, len(options.columns))
    errors = options.errors and [name or None for name in options.errors]
    names = list(filter(None, (options.id, options.units, options.truth)))
    wanted = list(filter(None, [*options.columns, *(errors or ()), *names, options.holdout_by]))
    return run_and_write(
        options,
        lambda: read_input(options, wanted, exact=names),
        options.file,
        columns=options.columns,
        errors=errors,
        ids=options.id,
        units=options.units,
        truth=options.truth,
        missing=_missing_by_column(options),
        keep_placeholders=options.keep_placeholders,
        periodic=dict(options.periodic),
        holdout=options.holdout,
        holdout_by=options.holdout_by,
    )
