"""Saved runs: the CPU Starfold's format, atomic saving, and damage."""

import dataclasses
import hashlib
import json
import os
import shutil

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.identity import first_difference
from bench.synthetic import with_many_groups
from starfold_gpu.results import findings, schema, storage
from starfold_gpu.results.codecs import Fields
from tests.helpers import ROOT, shared


def document(folder):
    return json.loads((folder / "result.json").read_text())


def reseal(folder):
    names = ("result.json", "arrays.npz")
    digests = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
    (folder / "manifest.json").write_text(json.dumps(digests))


def key_paths(value, path=""):
    if isinstance(value, dict):
        return {
            p for key in value for p in {f"{path}/{key}", *key_paths(value[key], f"{path}/{key}")}
        }
    return key_paths(value[0], path) if isinstance(value, list) and value else set()


@pytest.fixture
def folder(result, tmp_path):
    return starfold.save(result, tmp_path / "run")


def test_a_result_comes_back_whole(result, folder):
    loaded = starfold.load(folder)
    assert first_difference(result, loaded) is None
    assert loaded.provenance == result.provenance


@pytest.mark.parametrize("name", ["digits_run", "small_run"])
def test_the_cpu_starfolds_runs_load_and_survive_a_save(name, tmp_path):
    original = shared("reference", name)
    loaded = starfold.load(original)
    saved = starfold.save(loaded, tmp_path)
    assert first_difference(loaded, starfold.load(saved)) is None
    verdict = {"verdict": "weak", "verdict_reason": loaded.verdict_reason}
    assert document(saved) == document(original) | verdict
    with np.load(original / "arrays.npz") as theirs, np.load(saved / "arrays.npz") as ours:
        assert sorted(theirs) == sorted(ours)
        for member in theirs:
            np.testing.assert_array_equal(ours[member], theirs[member], strict=True)
    assert loaded.n_groups == loaded.labels.max() + 1 == loaded.support.shape[1]
    assert f"{loaded.n_groups} weakly supported groups" in starfold.summary(loaded)


def test_we_save_all_that_the_cpu_starfold_saves(folder):
    theirs = shared("reference", "digits_run")
    wanted = {path for path in key_paths(document(theirs)) if "/libraries/" not in path}
    assert wanted <= key_paths(document(folder))
    assert document(folder)["format"] == "starfold-result-2"
    assert sorted(os.listdir(folder)) == ["arrays.npz", "manifest.json", "result.json"]
    with np.load(theirs / "arrays.npz") as expected, np.load(folder / "arrays.npz") as found:
        for name in expected:
            assert (found[name].dtype, found[name].ndim) == (
                expected[name].dtype,
                expected[name].ndim,
            )


def test_nothing_is_replaced_unasked(result, folder):
    (folder / "notes.txt").write_text("mine")
    other = dataclasses.replace(result, strengths=result.strengths / 2)
    with pytest.raises(FileExistsError, match="overwrite"):
        starfold.save(other, folder)
    assert np.array_equal(starfold.load(folder).strengths, result.strengths)
    starfold.save(other, folder, overwrite=True)
    assert np.array_equal(starfold.load(folder).strengths, other.strengths)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("call", "survivals"), [*(("fsync", n) for n in range(3)), *(("replace", n) for n in range(3))]
)
def test_an_interrupted_save_leaves_one_whole_run(result, folder, monkeypatch, call, survivals):
    other, real = dataclasses.replace(result, strengths=result.strengths / 2), getattr(os, call)
    left = iter(range(survivals))

    def failing(*arguments):
        if next(left, None) is None:
            raise OSError("No space left on device")
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(storage.os, call, failing)
        starfold.save(other, folder, overwrite=True)
    expected = result if call == "fsync" else other
    assert first_difference(starfold.load(folder), expected) is None


@pytest.mark.parametrize("name", storage.FILES)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_run_is_refused(folder, name, kept):
    os.truncate(folder / name, int(kept * (folder / name).stat().st_size))
    with pytest.raises(ValueError, match=r"checksum|damaged"):
        starfold.load(folder)
    if name != "manifest.json":
        reseal(folder)
        with pytest.raises(ValueError, match=r"cannot be loaded|damaged"):
            starfold.load(folder)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"format": "other"}, "format"), ({"flags": []}, "flags"), ({"params": {}}, "lacks")],
)
def test_an_edited_run_is_refused(folder, change, words):
    (folder / "result.json").write_text(json.dumps(document(folder) | change))
    reseal(folder)
    with pytest.raises(ValueError, match=words):
        starfold.load(folder)


def test_a_missing_run_or_file_is_named(folder):
    (folder / "arrays.npz").unlink()
    with pytest.raises(ValueError, match=r"arrays\.npz"):
        starfold.load(folder)
    shutil.rmtree(folder)
    with pytest.raises(FileNotFoundError):
        starfold.load(folder)


def test_40000_groups_get_our_own_format_and_come_back_whole(result, tmp_path):
    large = with_many_groups(result, 40_000, 80_000)
    loaded = starfold.load(starfold.save(large, tmp_path))
    assert document(tmp_path)["format"] == "starfold-gpu-result-1"
    assert first_difference(large, loaded) is None
    assert loaded.n_groups == 40_000 and loaded.worlds.world_labels.max() > 32_767
    support = loaded.worlds.sparse_support()
    drawn = loaded.worlds.n_sampled > 0
    np.testing.assert_allclose((support.sum(axis=1) + loaded.worlds.unresolved)[drawn], 1, 1e-6)


@pytest.mark.parametrize("name", ["second-look", "every-option", "consensus"])
def test_a_released_run_is_saved_again_as_it_was(name, tmp_path):
    """Never write these again. "every-option" has errors, units, an angle, identifiers, known
    classes, a hold-out and a calibration. "consensus" has clumps too."""
    kept = ROOT / "tests" / "saved" / name
    loaded = starfold.load(kept)
    assert document(starfold.save(loaded, tmp_path)) == document(kept)
    with np.load(kept / "arrays.npz") as old, np.load(tmp_path / "arrays.npz") as new:
        assert {n: old[n].tobytes() for n in old} == {n: new[n].tobytes() for n in new}
    if name == "second-look":
        assert loaded.search.first_look.family == "gaussian_copula"
        assert "second look" in starfold.summary(loaded)
    elif name == "consensus":
        assert loaded.significant.tolist() == [True] * 3 and loaded.at_level(2).n_groups == 2
        assert loaded.clumps.labels.max() == 2
    else:
        assert (loaded.holdout.n_rows, loaded.null.p_value, loaded.truth.recovery) == (84, 0.2, 1)
        assert len(loaded.units.rows) < len(loaded.labels) and loaded.reading.periods[0] == 360
    assert np.array_equal(loaded.members()["group"].compressed(), loaded.labels)
    assert "Verdict" in starfold.write_report(loaded, tmp_path / "page.html").read_text()


def test_a_saved_verdict_is_never_judged_again(result, folder, monkeypatch):
    monkeypatch.setattr(findings, "judge", lambda *_: ("weak", "By a later rule."))
    assert findings.concluded(result).verdict == "weak" != result.verdict
    loaded = starfold.load(folder)
    assert (loaded.verdict, loaded.verdict_reason) == (result.verdict, result.verdict_reason)


def test_the_schema_has_every_field_of_every_record():
    records = [
        own for name, own in vars(schema).items() if isinstance(own, Fields) and name[0] != "_"
    ]
    assert len(records) > 10
    for record in records:
        assert set(record.names.values()) == {f.name for f in dataclasses.fields(record.kind)}


@pytest.mark.parametrize("tag", ["starfold-result-2", "starfold-gpu-result-1"])
def test_a_kept_run_of_each_format_opens_whole(tag, tmp_path):
    """tests/saved holds `blobs(60)` as first saved in each format. Never write it again."""
    kept = ROOT / "tests" / "saved" / tag
    loaded = starfold.load(kept)
    assert document(kept)["format"] == tag
    assert loaded.n_groups == 3 and loaded.support.shape == (60, 3)
    assert loaded.members()["name"][1] == "star 1"
    starfold.save(loaded, tmp_path)
    with np.load(kept / "arrays.npz") as old, np.load(tmp_path / "arrays.npz") as new:
        assert all(old[name].tobytes() == new[name].tobytes() for name in old)
    assert key_paths(document(kept)) <= key_paths(document(tmp_path))
