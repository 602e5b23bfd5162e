"""`starfold-gpu demo`: the 1,797 handwritten digits that come with scikit-learn."""

from argparse import Namespace
from importlib.metadata import distribution

import numpy as np

from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.run import run_and_write


def _digits() -> np.ndarray:
    """Straight from its file, as importing scikit-learn would put off the first fit by a second."""
    file = distribution("scikit-learn").locate_file("sklearn/datasets/data/digits.csv.gz")
    pixels = [(f"pixel_{row}_{column}", int) for row in range(8) for column in range(8)]
    return np.loadtxt(str(file), [*pixels, ("digit", int)], delimiter=",")


def execute(options: Namespace) -> Outcome:
    return run_and_write(options, _digits, truth="digit")
