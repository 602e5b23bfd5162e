"""`starfold-gpu demo`: the 1,797 handwritten digits that come with scikit-learn."""

from argparse import Namespace
from typing import Any

from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.run import run_and_write


def _digits() -> Any:
    from numpy.rec import fromarrays
    from sklearn.datasets import load_digits

    digits = load_digits()
    return fromarrays([*digits.data.T, digits.target], names=[*digits.feature_names, "digit"])


def execute(options: Namespace) -> Outcome:
    return run_and_write(options, _digits, truth="digit")
