"""`recover` as a scikit-learn clusterer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from starfold_gpu.api.new_rows import predict
from starfold_gpu.api.recover import recover
from starfold_gpu.method.config import MIN_ROWS, Config
from starfold_gpu.results.catalogue import by_input_row
from starfold_gpu.tables.frames import as_frame, is_plain_array
from starfold_gpu.tables.kept import MIN_COLUMNS


class Starfold(ClusterMixin, BaseEstimator):
    """The arguments are those of `recover`.

    Attributes:
        labels_: One for each input row: its group, or -1 if it is noise or incomplete.
        probabilities_: How far inside its group each row lies; 0 for those others.
        result_: The whole `Result`. Read its `verdict` before you trust the labels.
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        random_state: int = 0,
        engine: str = "auto",
        n_jobs: int | None = None,
        columns: Sequence[str] | None = None,
        errors: Sequence[str | None] | None = None,
        missing: Any = None,
        keep_placeholders: bool = False,
        periodic: Mapping[Any, float] | None = None,
    ) -> None:
        self.config = config
        self.random_state = random_state
        self.engine = engine
        self.n_jobs = n_jobs
        self.columns = columns
        self.errors = errors
        self.missing = missing
        self.keep_placeholders = keep_placeholders
        self.periodic = periodic

    def fit(self, X: Any, y: Any = None, *, X_err: Any = None, units: Any = None) -> Self:
        if is_plain_array(X):
            least = {"ensure_min_samples": MIN_ROWS, "ensure_min_features": MIN_COLUMNS}
            X = validate_data(self, X, ensure_all_finite=False, **least)
        frame = as_frame(X)
        self.result_ = result = recover(
            frame, X_err=X_err, units=units, **self.get_params(deep=False)
        )
        self.labels_ = by_input_row(result, result.labels).filled(-1)
        self.probabilities_ = by_input_row(result, result.strengths).filled(0)
        self.n_features_in_ = frame.shape[1]
        if frame.names is not None:
            self.feature_names_in_ = np.array(frame.names, object)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """By the vote of the nearest fitted rows; -1 for noise, far rows and incomplete ones."""
        check_is_fitted(self)
        if is_plain_array(X) and self.result_.columns is None:
            X = validate_data(self, X, ensure_all_finite=False, reset=False)
        return predict(self.result_, X, engine=self.engine, n_jobs=self.n_jobs).labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
