"""`starfold-gpu run`: from a file to members and a report."""

import tomllib
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from starfold_gpu.api.recover import recover
from starfold_gpu.cli.fitting import find_and_write
from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import GROUP_TABLES, TABLES
from starfold_gpu.cli.reading import Arguments, read_arguments
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.config import Config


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


def run_and_write(options: Namespace, read: Callable[[], Arguments], *inputs: Path) -> Outcome:
    config, sources = _config(options), list(filter(None, (*inputs, options.config)))
    tables = list(TABLES) if config.second_look else GROUP_TABLES
    return find_and_write(options, partial(recover, config=config), read, tables, sources)


def execute(options: Namespace) -> Outcome:
    def read() -> Arguments:
        table, arguments = read_arguments(options, options.holdout_by)
        return table, arguments | {"holdout": options.holdout, "holdout_by": options.holdout_by}

    return run_and_write(options, read, options.file)
