"""The scaled table with its measurement errors, as the mixture sees them."""

from typing import Any, NamedTuple

import numpy as np

from starfold_gpu.errors import InputError
from starfold_gpu.method.clumps.background import FARTHEST, Scaled

ROUNDING = 1e-5  # in a correlation: catalogues give them in single precision


class Measurements(NamedTuple):
    scaled: Scaled
    errors: np.ndarray | None  # as `search_clumps` takes them

    @property
    def points(self) -> np.ndarray:
        return self.scaled.points

    def error_terms(self) -> np.ndarray:
        """By row: nothing, its variances, or its covariance's terms."""
        points, columns, _, units = self.scaled
        if self.errors is None:
            return np.empty((len(points), 0))
        if self.errors.ndim == 2:
            return np.square(np.minimum(self.errors[:, columns] / units, FARTHEST))
        covariances = self.errors[:, columns[:, None], columns] / units / units[:, None]
        return (covariances * (1 + 2 * ROUNDING * np.eye(len(columns)))).reshape(len(points), -1)


def _refuse(bad: Any, fault: str) -> None:
    if bad.any():
        raise InputError(f"the errors of row {bad.argmax()} {fault}")


def check_errors(errors: np.ndarray, rows: int, columns: int) -> None:
    if errors.shape not in (shapes := ((rows, columns), (rows, columns, columns))):
        raise InputError(f"errors must have shape {shapes[0]} or {shapes[1]}, not {errors.shape}")
    _refuse(~np.isfinite(errors).reshape(rows, -1).all(axis=1), "are not all finite")
    own = errors if errors.ndim == 2 else np.einsum("rii->ri", errors)
    _refuse((own < 0).any(axis=1), "include a negative one")
    if errors.ndim == 3:
        deviations = np.sqrt(np.where(own > 0, own, 1))
        correlations = errors / deviations[:, None] / deviations[:, :, None]
        asymmetry = np.abs(correlations - correlations.mT).max(axis=(1, 2))
        _refuse(asymmetry > ROUNDING, "are not a symmetric matrix")
        least = np.linalg.eigvalsh(correlations)[:, 0]
        _refuse(least < -ROUNDING, "have correlations that no covariance can have")
