"""The command's output and exit codes. It imports the rest only once there is work to do."""

import atexit
import gc
import importlib
import io
import json
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple

from starfold_gpu.cli.arguments import REFUSED, make_parser
from starfold_gpu.errors import InputError, InputTypeError

FAILED, INTERRUPTED = 1, 130
# What the user can mend: the input, a path or disk, a missing library, or too little memory.
_REFUSALS = (InputError, InputTypeError, OSError, ImportError, MemoryError)


class Outcome(NamedTuple):
    text: str
    data: Any
    code: int = 0


def _complain(message: str, code: int) -> int:
    line = "".join(c for c in " ".join(message.split()) if c.isprintable())
    print(f"starfold-gpu: {line}", file=sys.stderr)
    return code


def _explain(error: Exception) -> int:
    if isinstance(error, _REFUSALS):
        unsaid = "out of memory" if isinstance(error, MemoryError) else type(error).__name__
        return _complain(str(error) or unsaid, REFUSED)
    return _complain(
        f"internal error ({type(error).__name__}: {error}). This is likely a bug, and no fault of "
        "your input: please report it, with what --traceback prints",
        FAILED,
    )


def main(argv: Sequence[str] | None = None) -> int:
    """Each command is the function `execute` in the module of its name."""
    options = make_parser().parse_args(argv)
    if argv is None:  # the process is ours: its imports make many objects, and little garbage
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may hold what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        progress = importlib.import_module("starfold_gpu.progress")
        progress.silence.set() if options.quiet else progress.silence.clear()
        outcome = importlib.import_module(f"starfold_gpu.cli.{options.command}").execute(options)
        if options.json:
            print(json.dumps(outcome.data, indent=1, allow_nan=False))
        elif not options.quiet:
            print(outcome.text)
    except BrokenPipeError:  # as with `| head`
        return FAILED
    except Exception as error:
        if options.traceback:
            traceback.print_exc()
        return _explain(error)
    except KeyboardInterrupt:
        return _complain("interrupted", INTERRUPTED)
    return outcome.code
