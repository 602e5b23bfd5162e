"""`starfold-gpu run`: from a file to members and a report."""

import tomllib
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from starfold_gpu.api.recover import recover
from starfold_gpu.checks import choice
from starfold_gpu.cli.fitting import find_and_write
from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import GROUP_TABLES, TABLES
from starfold_gpu.cli.reading import Arguments, read_arguments
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import Config


def _config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        values = tomllib.loads(path.read_text("utf-8-sig"))
        if values.get("gap_family") == "none":  # TOML has no null
            values["gap_family"] = None
        return Config.from_dict(values)
    except (InputError, InputTypeError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"in {path}: {error}") from error


def _params(values: dict[str, Any]) -> Params:
    for name in values:
        choice("a name in --params", name, list(Params.__dataclass_fields__))
    return Params(**values)


def run_and_write(options: Namespace, read: Callable[[], Arguments], *inputs: Path) -> Outcome:
    config, sources = _config(options.config), list(filter(None, (*inputs, options.config)))
    config = replace(config, scaling=options.scaling or config.scaling)
    own = {"weights": options.weights, "params": options.params and _params(options.params)}
    tables = list(TABLES) if config.second_look else GROUP_TABLES
    return find_and_write(options, partial(recover, config=config, **own), read, tables, sources)


def execute(options: Namespace) -> Outcome:
    def read() -> Arguments:
        table, arguments = read_arguments(options, options.holdout_by)
        return table, arguments | {"holdout": options.holdout, "holdout_by": options.holdout_by}

    return run_and_write(options, read, options.file)
