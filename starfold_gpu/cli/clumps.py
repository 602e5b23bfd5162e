"""`starfold-gpu clumps`: from a file to the members of its clumps, and a report."""

from argparse import Namespace

from starfold_gpu.api.clumps import find_clumps
from starfold_gpu.cli.fitting import find_and_write
from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.products import CLUMP_TABLES
from starfold_gpu.cli.reading import read_arguments


def execute(options: Namespace) -> Outcome:
    return find_and_write(
        options, find_clumps, lambda: read_arguments(options), CLUMP_TABLES, [options.file]
    )
