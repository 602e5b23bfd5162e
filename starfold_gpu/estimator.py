"""`recover` as a scikit-learn clusterer."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from starfold_gpu.api.arguments import Weights
from starfold_gpu.api.new_rows import predict
from starfold_gpu.api.recover import recover
from starfold_gpu.fitting.params import Params
from starfold_gpu.method.config import MIN_ROWS, Config
from starfold_gpu.results.listing import by_input_row
from starfold_gpu.tables.frames import as_frame, is_plain_array
from starfold_gpu.tables.kept import MIN_COLUMNS, Errors


class Starfold(ClusterMixin, BaseEstimator):
    """`recover` as a scikit-learn clusterer.

    Parameters
    ----------
    config : Config, optional
        The options; ``Config()`` by default.
    random_state : int, default 0
        With the table and `config`, it fixes every bit of the answer.
    engine : {"auto", "cpu", "cupy", "cuml"}, default "auto"
        Where to compute. "auto" takes "cupy" if a GPU works, and else "cpu".
    n_jobs : int, optional
        Host threads; by default one for each core that the process may use.
    params, scaling, weights : optional
        As in `recover`. Pass ``scaling="none"`` to keep what a pipeline's earlier steps did to the
        columns' scales.
    columns, errors, correlations, carry, plot, missing, keep_placeholders, periodic : optional
        How to read the table, as in `recover`.

    Attributes
    ----------
    labels_ : ndarray of int
        One for each input row: its group, or -1 if it is noise or incomplete.
    probabilities_ : ndarray of float
        How far inside its group each row lies; 0 for those others.
    result_ : Result
        The whole result. Read its `verdict` before you trust the labels.
    n_features_in_ : int
        The number of columns in the table.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Examples
    --------
    With an array ``X`` of three blobs, and a shorter search than the default one:

    >>> import starfold_gpu as starfold
    >>> model = starfold.Starfold(starfold.Config(n_trials=3, n_explore=2, n_worlds=2))
    >>> sorted(set(model.fit_predict(X).tolist()))
    [0, 1, 2]
    """

    def __init__(
        self,
        config: Config | None = None,
        *,
        random_state: int = 0,
        engine: str = "auto",
        n_jobs: int | None = None,
        params: Params | None = None,
        scaling: str | None = None,
        weights: Weights | None = None,
        columns: Sequence[str] | None = None,
        errors: Errors | None = None,
        correlations: Mapping[tuple[Any, Any], Any] | None = None,
        carry: Sequence[str] | Mapping[str, Any] | None = None,
        plot: Sequence[tuple[str, str]] | None = None,
        missing: Any = None,
        keep_placeholders: bool = False,
        periodic: Mapping[Any, float] | None = None,
    ) -> None:
        self.config = config
        self.random_state = random_state
        self.engine = engine
        self.n_jobs = n_jobs
        self.params = params
        self.scaling = scaling
        self.weights = weights
        self.columns = columns
        self.errors = errors
        self.correlations = correlations
        self.carry = carry
        self.plot = plot
        self.missing = missing
        self.keep_placeholders = keep_placeholders
        self.periodic = periodic

    def fit(self, X: Any, y: Any = None, *, X_err: Any = None, units: Any = None) -> Self:
        """Find the groups in a table.

        Parameters
        ----------
        X : array or table
            The table, as in `recover`.
        y : None
            Ignored. scikit-learn's pipelines pass it.
        X_err, units : optional
            Measurement errors, and which rows are not independent, as in `recover`.

        Returns
        -------
        Starfold
            This estimator, fitted.

        Examples
        --------
        >>> import starfold_gpu as starfold
        >>> model = starfold.Starfold(starfold.Config(n_trials=3, n_explore=2, n_worlds=2))
        >>> model.fit(X).result_.n_groups
        3
        """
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
        """Label new rows by the vote of their nearest fitted rows.

        Parameters
        ----------
        X : array or table
            The new rows, with the columns that were fitted.

        Returns
        -------
        ndarray of int
            Each row's group; -1 for noise, far rows and incomplete ones.

        Examples
        --------
        >>> import starfold_gpu as starfold
        >>> model = starfold.Starfold(starfold.Config(n_trials=3, n_explore=2, n_worlds=2))
        >>> model.fit(X).predict(X[:2] + 100).tolist()
        [-1, -1]
        """
        check_is_fitted(self)
        if is_plain_array(X) and self.result_.columns is None:
            X = validate_data(self, X, ensure_all_finite=False, reset=False)
        return predict(self.result_, X, engine=self.engine, n_jobs=self.n_jobs).labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
