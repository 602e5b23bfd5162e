"""`starfold-gpu demo`: the 1,797 handwritten digits that come with scikit-learn."""

from argparse import Namespace

import numpy as np

from starfold_gpu.cli.main import Outcome
from starfold_gpu.cli.run import run_and_write


def _digits() -> np.ndarray:
    from sklearn.datasets import load_digits

    digits = load_digits()
    fields = [(name, int) for name in (*digits.feature_names, "digit")]
    return np.rec.fromarrays([*digits.data.T, digits.target], fields)


def execute(options: Namespace) -> Outcome:
    return run_and_write(options, lambda: (_digits(), {"truth": "digit"}))
