"""The table that a command's options name."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from starfold_gpu.tables.files import read_file
from starfold_gpu.tables.readers.request import Request


def read_input(
    options: Namespace, columns: Sequence[str] | None = None, exact: Sequence[str] = ()
) -> Any:
    request = Request(columns, options.table, exact, options.separator, options.header)
    return read_file(options.file, request)
