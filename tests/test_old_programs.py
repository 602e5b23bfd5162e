"""A program written from the manual of version 0.1.0 still runs, whichever method it gets.

It uses each call, field, plot and command of that manual, and must never be adapted to a change.
"""

import json
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import starfold_gpu as starfold
from tests.helpers import blobs, emulated_gpu, run_command

pytestmark = pytest.mark.slow

COLUMNS, ERRORS = ["Plx", "pmRA", "pmDE"], ["e_Plx", "e_pmRA", "e_pmDE"]
SPACE = {
    "n_neighbors": (5, 30),
    "min_dist": (0, 0.5),
    "n_components": (2, 3),
    "min_cluster_size": None,
    "min_samples_fraction": (0.05, 1),
    "selection_method": ("eom", "leaf"),
}
OPTIONS = {
    "scaling": "standard",
    "n_trials": 6,
    "n_explore": 4,
    "n_resamples": 3,
    "resample_fraction": 0.8,
    "patience": 16,
    "min_improvement": 0.01,
    "prune": True,
    "n_complete_pruned": 3,
    "n_rescore": 1,
    "n_null_rescore": 1,
    "gap_family": "gaussian_copula",
    "n_confirm": 2,
    "merge_repeats": True,
    "n_worlds": 4,
    "world_fraction": 0.8,
    "null_procedure": "exploration",
    "n_null_max": 4,
    "null_exceedances": 3,
    "alpha": 0.2,
    "consensus_budget_bytes": 2**29,
    "consensus_check_rows": 4096,
    "check_backends": False,
}
FIELDS = {
    "result": "verdict verdict_reason labels strengths n_groups group_sizes default_labels "
    "default_params kept_rows left_out params deployed_params embedding map support "
    "unresolved_mass gap_family table columns column_units reading ids representatives n_repeats "
    "flags provenance",
    "confirmation": "gap gap_se gap_interval agreement agreement_se coverage coverage_se "
    "modularity modularity_se gap_over_default gap_over_default_se gap_over_default_interval "
    "reproduction reproduction_on_copies gaps",
    "search": "selected trials candidates gap_selected gap_default stop_reason plan family",
    "trial": "params state phase score raw_score null_score stability coverage modularity "
    "fit_counts fit_noise",
    "worlds": "world_labels count_values count_interval group_recurrence group_recurrence_band "
    "property_median property_band own_support unresolved support",
    "consensus": "labels rows agreement contrast",
    "null": "p_value families observed values exceedances p_intervals structure_supported",
    "holdout": "agreement agreement_interval coverage coverage_interval gap gap_interval far_share "
    "shifted shifted_columns",
    "truth": "ari recovery confusion recall precision accuracy majority_accuracy",
    "prediction": "labels share distance far missing",
    "fit": "labels strengths embedding kept_rows",
    "backends": "ari coverage agreement normalised mean_normalised gpu_engine cpu_seconds "
    "gpu_seconds",
}
PLOTS = (
    "map_by_group map_by_support groups_in_columns trials_against_copies gaps "
    "agreement_against_coverage recurrence calibration holdout"
)


def assert_filled(owner, kind):
    assert [name for name in FIELDS[kind].split() if getattr(owner, name) is None] == []


@pytest.fixture(scope="module")
def stars():
    values, classes = blobs(200, 3)
    stars = Table([*values.T, *np.full((3, 200), 0.1)], names=COLUMNS + ERRORS)
    stars.add_columns([np.arange(200) + 1000, classes], names=["DR3Name", "kind"])
    stars["Plx"][0] = np.nan
    return stars


@pytest.fixture(scope="module", params=[True, False], ids=["default", "published"])
def config(request):
    return starfold.Config(space=starfold.Space(**SPACE), second_look=request.param, **OPTIONS)


@pytest.fixture(scope="module")
def run(stars, config):
    calibrated = replace(config, null_families=("gaussian_copula",))
    return starfold.recover(
        stars,
        columns=COLUMNS,
        errors=ERRORS,
        ids="DR3Name",
        truth="kind",
        holdout=0.3,
        config=calibrated,
        engine="cpu",
        n_jobs=1,
        random_state=0,
    )


def test_the_fields(run):
    assert_filled(run, "result")
    for part in ("confirmation", "search", "worlds", "consensus", "null", "holdout", "truth"):
        assert_filled(getattr(run, part), part)
    for trial in run.search.trials:
        assert_filled(trial, "trial")
        assert trial.error is None
    assert run.search.selected == run.params == run.search.candidates[0].params
    assert run.search.first_look is run.backends is run.holdout_error is None
    assert run.null.skipped_reason is None and run.provenance["neighbours"]["search"] == "exact"
    assert run.n_groups == 3 and run.truth.recovery > 0.9
    np.testing.assert_allclose(run.worlds.sparse_support().toarray(), np.nan_to_num(run.support))


def test_the_tables_plots_and_files(run, stars, tmp_path):
    members, groups = run.members(), run.groups()
    listed = "DR3Name row group strength support unresolved map_x map_y left_out"
    assert set(listed.split()) <= set(members.colnames) and len(members) == len(stars)
    assert set(members["group"].filled(-1)) == {-1, 0, 1, 2}
    assert {"missing value", "held out"} <= set(members["left_out"].tolist())
    listed = "group size recurrence recurrence_p05 pmRA_median pmRA_median_p05 pmRA_median_p95"
    assert set(listed.split()) <= set(groups.colnames)
    for name in PLOTS.split():
        assert getattr(starfold.plots, name)(run, Figure().subplots()).has_data()
    assert starfold.plots.groups_in_columns(run, Figure().subplots(), "pmRA", "pmDE").has_data()
    assert run.verdict in starfold.summary(run)
    starfold.save(run, tmp_path, overwrite=True)
    starfold.write_report(run, tmp_path / "report.html")
    assert (starfold.load(tmp_path).labels == run.labels).all()


def test_the_calls_on_a_result(run, stars):
    assert_filled(new := starfold.predict(run, stars), "prediction")
    assert (new.labels[run.kept_rows] == run.labels).mean() > 0.95
    assert_filled(starfold.evaluate(run, stars, units=None), "holdout")
    assert starfold.compare_labels(run, stars["kind"]).ari == run.truth.ari
    assert starfold.null_test(None, run).p_value == run.null.p_value


def test_the_other_arguments(stars, config, tmp_path):
    def sampler(rows, indices, rng):
        return rows + rng.normal(0, 0.1, rows.shape)

    result = starfold.recover(
        stars,
        columns=COLUMNS,
        measurement_sampler=sampler,
        units="DR3Name",
        holdout_by="DR3Name",
        missing=-9999,
        keep_placeholders=True,
        periodic={"pmRA": 360},
        checkpoint=tmp_path,
        client=None,
        config=replace(config, search_rows=120, scaling="robust"),
    )
    assert result.n_groups == 3


def test_the_calls_on_an_array(config):
    x = blobs(120, 3)[0]
    assert starfold.recover(x, X_err=np.full(x.shape, 0.1), config=config).n_groups == 3
    assert_filled(found := starfold.search(x, config=config, exploration_only=False), "search")
    assert_filled(starfold.null_test(x, found, families=["gaussian_copula"], config=config), "null")
    assert_filled(starfold.fit(x, starfold.default_params(), scaling="standard"), "fit")
    assert starfold.generate_null(x, "gaussian_copula", 0).shape == x.shape
    assert "fits" in str(starfold.estimate(*x.shape, config))
    model = starfold.Starfold(config)
    assert (model.fit_predict(x) == model.labels_).all() and model.result_.n_groups == 3
    assert model.predict(x).shape == model.probabilities_.shape == (120,)


def test_two_engines_are_compared():
    with emulated_gpu():
        compared = starfold.compare_backends(blobs(60)[0], starfold.Params(), gpu_engine="cupy")
    assert_filled(compared, "backends")


def test_the_commands(stars, config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stars.write("field.fits")
    assert starfold.read_table("field.fits", COLUMNS, table=None).colnames == COLUMNS
    options = OPTIONS | {"second_look": config.second_look}
    lines = [f"{name} = {json.dumps(value)}" for name, value in options.items()]
    (tmp_path / "c.toml").write_text("\n".join([*lines, "[space]", "n_components = [2, 3]"]))
    commands = [
        "columns field.fits",
        "run field.fits --columns Plx,pmRA,pmDE --errors e_Plx,e_pmRA,e_pmDE --id DR3Name -o run1 "
        "--truth kind --units DR3Name --missing=-9999 --keep-placeholders --periodic pmRA=0 "
        "--holdout 0.3 --seed 1 --scaling robust --engine cpu --jobs 1 --config c.toml "
        "--format csv --overwrite",
        "predict run1 field.fits --id DR3Name -o predicted.fits",
        "calibrate run1 --families gaussian_copula --copies 4",
        "report run1 -o page.html",
        "doctor",
        "demo --help",
    ]
    for command in commands:
        done = run_command(*command.split(), "--json", "--quiet")
        assert done.code == 0, done.errors
        assert "--help" in command or json.loads(done.output)
    written = ("run1/members.csv", "run1/groups.csv", "run1/report.html", "page.html")
    assert all((tmp_path / name).stat().st_size for name in written)
    assert len(Table.read("predicted.fits")) == len(stars)
    assert run_command("run", "field.fits", "--columns", "a,b", "-o", "run2").code == 2
