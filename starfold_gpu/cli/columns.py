"""`starfold-gpu columns`: what a table holds."""

from argparse import Namespace
from typing import Any

from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.reading import read_input
from starfold_gpu.results.words import aligned
from starfold_gpu.tables.overview import describe_columns


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.7g}" if isinstance(value, float) else str(value)


def execute(options: Namespace) -> Outcome:
    table = read_input(options)
    columns = describe_columns(table)
    rows = [list(columns[0]), *([_cell(value) for value in own.values()] for own in columns)]
    size = f"{len(table):,} rows, {len(columns)} columns"
    return Outcome(
        "\n".join([size, "", *aligned(rows, 2)]), {"rows": len(table), "columns": columns}
    )
