"""The command's arguments and exit codes. It imports the rest only once there is work to do."""

import argparse
import csv
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path

from starfold_gpu.version import __version__

REFUSED, INTERRUPTED = 2, 130


def _names(text: str) -> list[str]:
    """Split as a line of CSV, so that a name with a comma can be quoted."""
    names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    if not names or not all(names):
        raise argparse.ArgumentTypeError(f"expected names with commas between them, not {text!r}")
    return names


def _add_engine_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--engine", default="auto", help="auto (the default), cpu or cupy")
    command.add_argument("--jobs", type=int, metavar="N", help="threads; by default one per core")


def _add_run_options(command: argparse.ArgumentParser, *, must_save: bool) -> None:
    command.add_argument(
        "-o", "--output", type=Path, metavar="FOLDER", required=must_save, help="save the run here"
    )
    command.add_argument("--overwrite", action="store_true", help="replace a run saved there")
    command.add_argument("--scaling", choices=("standard", "robust"), default="standard")
    command.add_argument("--seed", type=int, default=0, help="the random state; by default 0")
    _add_engine_options(command)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="starfold-gpu", description="Find groups in a table, and learn how far to trust them."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    demo = commands.add_parser("demo", help="run on scikit-learn's handwritten digits")
    _add_run_options(demo, must_save=False)

    run = commands.add_parser("run", help="run on a CSV or Parquet table, and save the result")
    run.add_argument("table", type=Path, metavar="TABLE")
    run.add_argument("--columns", type=_names, required=True, metavar="a,b,c", help="to group by")
    run.add_argument(
        "--errors", type=_names, metavar="ea,eb,ec", help="their standard errors, in that order"
    )
    _add_run_options(run, must_save=True)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        commands = importlib.import_module("starfold_gpu.cli.commands")
        getattr(commands, options.command)(options)
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        print(f"starfold-gpu: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("starfold-gpu: interrupted", file=sys.stderr)
        return INTERRUPTED
    return 0
