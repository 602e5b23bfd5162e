"""Known classes with a field among them, against scikit-learn's scores."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, precision_recall_fscore_support

import starfold_gpu as starfold
from starfold_gpu.api.inputs import known_classes
from starfold_gpu.errors import InputError, InputTypeError
from starfold_gpu.method.validation.truth import compare_with_classes
from tests.helpers import blobs, quick

# Group 0 is mostly a; 1 is mostly field, with some b; 2 is all field.
CELLS = {
    ("a", 0): 8,
    ("field", 0): 2,
    ("b", 1): 3,
    ("field", 1): 4,
    ("field", 2): 5,
    ("a", -1): 1,
    ("field", -1): 20,
}
CLASSES, LABELS = (np.repeat(own, list(CELLS.values())) for own in zip(*CELLS, strict=True))


@pytest.mark.parametrize(
    ("background", "clumps", "stand_for"),
    [
        (None, False, ["a", "field", "field", "none"]),
        (None, True, ["a", "field", "field", "none"]),
        ("field", False, ["a", "field", "field", "field"]),
        ("field", True, ["a", "b", "none", "field"]),
    ],
)
def test_scores_by_class(cpu, background, clumps, stand_for):
    classes = known_classes(np.ma.array(CLASSES), background)
    found = compare_with_classes(cpu, LABELS, classes, np.arange(len(LABELS)), clumps=clumps)
    named = np.array(stand_for)[LABELS]
    expected = precision_recall_fscore_support(
        CLASSES, named, labels=found.classes, average=None, zero_division=np.nan
    )
    np.testing.assert_allclose([found.purity, found.completeness, found.f1], expected[:3])
    assert found.accuracy == (named == CLASSES).mean()
    if background:
        assert found.recovery == pytest.approx(adjusted_rand_score(CLASSES, LABELS))


@pytest.mark.parametrize(
    ("values", "background", "name"),
    [
        ([-1, 0], "-1", "-1"),
        ([-1.0, 0.0], -1, "-1.0"),
        (["-1.0", "0"], "-1", "-1.0"),
        ([True, False], False, "False"),
        (["007", "7"], 7, "7"),
    ],
)
def test_a_background_is_known_however_it_is_written(values, background, name):
    assert known_classes(np.ma.array(values), background).background == name


def test_a_bad_background_is_refused_before_any_work():
    x, classes = blobs()
    with pytest.raises(InputError, match="none of the kept rows' classes: '0', '1', '2'"):
        starfold.recover(x, truth=classes, background="field", engine="never opened")
    with pytest.raises(InputError, match="give truth="):
        starfold.find_clumps(x, background=0)
    with pytest.raises(InputTypeError, match="one of the classes"):
        starfold.find_clumps(x, truth=classes, background=[0])


def test_a_run_keeps_its_background_through_saving_and_levels(tmp_path):
    (x, classes), config = blobs(), quick(second_look=True, alpha=0.2, n_null_max=4)
    run = starfold.recover(x, config=config, truth=classes, background=2)
    coarser = starfold.load(starfold.save(run, tmp_path)).at_level(2)
    for own in (coarser, coarser.clumps):
        again = starfold.compare_labels(own, classes, background=2)
        assert own.truth.background == "2" and own.truth.f1.tolist() == again.f1.tolist()
    assert run.truth.f1.tolist() == [1, 1, 1] and run.clumps.truth.f1.tolist() == [1, 1, 0]
    assert "2 (background)" in starfold.summary(run)
