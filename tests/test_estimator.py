"""`Starfold` as scikit-learn expects a clusterer to be."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import starfold_gpu as starfold
from tests.helpers import QUICK, blobs, quick

# Each of these fits a table of under 50 rows or 2 columns, and must fail for that reason alone.
TOO_SMALL = (
    "check_dict_unchanged",
    "check_dont_overwrite_parameters",
    "check_estimators_dtypes",
    "check_estimators_empty_data_messages",
    "check_estimators_fit_returns_self",
    "check_estimators_overwrite_params",
    "check_estimators_pickle",
    "check_f_contiguous_array_estimator",
    "check_fit2d_1feature",
    "check_fit2d_predict1d",
    "check_fit_score_takes_y",
    "check_methods_sample_order_invariance",
    "check_methods_subset_invariance",
    "check_n_features_in_after_fitting",
    "check_pipeline_consistency",
    "check_readonly_memmap_input",
)


@parametrize_with_checks([starfold.Starfold(quick(n_confirm=0, merge_repeats=False))])
def test_scikit_learns_checks(estimator, check):
    if check.func.__name__ not in TOO_SMALL:
        check(estimator)
        return
    with pytest.raises((ValueError, AssertionError)) as failure:
        check(estimator)
    assert "while a minimum of" in f"{failure.value} {failure.value.__cause__}"


def test_every_input_row_has_a_label(result):
    x = pd.DataFrame(np.insert(blobs()[0], 1, np.nan, axis=0), columns=list("abcd"))
    model = starfold.Starfold(QUICK)
    assert np.array_equal(model.fit_predict(x), np.insert(result.labels, 1, -1))
    assert np.array_equal(model.probabilities_, np.insert(result.strengths, 1, 0))
    assert np.array_equal(model.predict(x[list("dcba")]), model.predict(x.to_numpy()))
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(x), model.predict(x))
    assert repr(model.result_) == f"<Result: {result.verdict}, 3 groups among 150 rows>"
