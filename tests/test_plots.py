"""The figures, and the panels, limits, directions and colours that the report shares with them."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.spatial import KDTree

import starfold_gpu as starfold
from starfold_gpu import plots
from starfold_gpu.errors import InputError
from starfold_gpu.plots.conventions import is_longitude, is_magnitude
from starfold_gpu.plots.sampling import sample_rows
from starfold_gpu.plots.scene import Scene
from starfold_gpu.report.levels import levels
from starfold_gpu.report.methods import methods
from starfold_gpu.tables.carried import CarriedColumn
from tests.helpers import quick
from tests.made_up import HOSTILE, clumps_in, hostile_run

ON_AXES = [name for name in plots.__all__ if name != "group"]


@pytest.fixture(scope="module")
def full():
    return hostile_run()


def field_with_a_clump(full, scales, names, **options):
    table = np.random.default_rng(0).normal(size=(2000, len(scales)))
    table[:100] *= scales
    return clumps_in(full.clumps, table, np.repeat([0, -1], [100, 1900]), names, **options)


def same_points(collection, points):
    return sorted(map(tuple, collection.get_offsets())) == sorted(map(tuple, points))


def notes(ax):
    return [line for text in ax.texts for line in text.get_text().splitlines()]


@pytest.mark.parametrize("name", ON_AXES)
def test_each_figure_draws_on_the_given_axes(full, name):
    ax = Figure().subplots()
    assert getattr(plots, name)(full, ax) is ax and ax.has_data()


def test_a_given_setting_with_no_copies_claims_neither_a_search_nor_copies(result):
    run = starfold.recover(result.table, params=starfold.Params(), config=quick(gap_family=None))
    gaps = plots.gaps(run, Figure().subplots()).collections[0].get_offsets()[:, 1]
    assert tuple(gaps) == run.confirmation.gaps
    assert plots.trials_against_copies(run, Figure().subplots()).get_xlabel().startswith("no copy")
    assert "no search" in methods(run) and "Optuna" not in methods(run)
    assert "Optuna" in methods(result)


def test_a_given_setting_is_no_winner_and_has_no_fresh_gap(result):
    run = starfold.recover(result.table, params=starfold.Params(), config=quick(n_confirm=0))
    legend = plots.trials_against_copies(run, Figure().subplots()).get_legend()
    assert legend.get_texts()[-1].get_text() == "your setting"
    assert not plots.gaps(run, Figure().subplots()).get_legend()
    assert "fresh" not in starfold.summary(run).lower()


def test_one_group_is_not_judged_by_the_clusters_that_it_rejected():
    table = np.random.default_rng(0).normal(size=(120, 2))
    run = starfold.recover(table, config=quick(second_look=True))
    assert run.n_groups == 1 and run.confirmation
    assert "Coverage" not in starfold.summary(run) and "p-value" not in methods(run)


def test_a_notebook_shows_each_groups_size_and_p_value(full):
    shown = full._repr_html_()
    assert ">p-value</th>" in shown and ">Recurrence" in shown
    assert f">{full.group_sizes.max():,}</td>" in shown


def test_a_figure_shows_the_tables_own_values_and_names(full):
    ax = plots.groups_in_columns(full, Figure().subplots(), HOSTILE[1], 2)
    ax.figure.draw_without_rendering()  # it would raise on $\frac$ as mathematics
    assert (ax.get_xlabel(), ax.get_ylabel()) == (HOSTILE[1], HOSTILE[2])
    assert same_points(ax.collections[1], full.table[full.labels >= 0, 1:3])


@pytest.mark.parametrize("kind", ["group", "clump"])
def test_one_finding_is_drawn_in_the_map_the_users_panel_and_the_best_pairs(full, kind):
    figure = plots.group(full, **{kind: 1}, figure=Figure())
    figure.draw_without_rendering()
    own = (full if kind == "group" else full.clumps).labels == 1
    columns = dict(zip(HOSTILE, [*full.table.T, full.carried[HOSTILE[4]]], strict=True))
    columns |= {"map_x": full.map[:, 0], "map_y": full.map[:, 1]}
    names = [(ax.get_xlabel(), ax.get_ylabel()) for ax in figure.axes]
    assert names[:2] == [("map_x", "map_y"), (HOSTILE[4], HOSTILE[0])] and len(set(names)) == 7
    for ax, pair in zip(figure.axes, names, strict=True):
        points = np.column_stack([columns[name] for name in pair])
        assert all(map(same_points, ax.collections, (points[~own], points[own])))


@pytest.mark.parametrize("which", [{}, {"group": 3}, {"clump": -1}, {"group": 0, "clump": 0}])
def test_a_finding_that_is_not_there_is_refused(full, which):
    with pytest.raises(InputError):
        plots.group(full, **which)


def test_the_best_pair_is_that_which_separates_even_if_neither_column_does(full):
    table = np.random.default_rng(0).uniform(size=(2000, 6))
    chequers = (table[:, 1] < 0.5) ^ (table[:, 4] < 0.5)
    assert Scene(clumps_in(full.clumps, table, chequers.astype(int), "abcdef")).telling_pairs(
        "clump"
    )[0] == (1, 4)


def test_the_sky_is_one_panel_and_every_column_is_shown(full):
    found = field_with_a_clump(full, [0.3, 0.3, 0.06, 0.01, 0.01], ["dec", "ra", "plx", "a", "b"])
    pairs = [(panel.x.title, panel.y.title) for panel in Scene(found).panels]
    assert pairs[0] == ("a", "b")
    assert set(pairs[1:]) == {("ra", "dec"), ("plx", "a"), ("plx", "b")}


@pytest.mark.parametrize(
    ("test", "unit", "holds", "fails"),
    [
        (
            is_magnitude,
            "",
            "Gmag phot_g_mean_mag psfMag_r MAG_AUTO Ksmag 3.6mag M_G imag Gmag+5*log10(Plx)-10",
            "mg_fe MG M_H BP-RP Gmag-RPmag phot_bp_mean_mag-phot_rp_mean_mag g_r_mag e_Gmag "
            "phot_g_mean_mag_error magnesium image z G mag1-mag2",
        ),
        (is_magnitude, "mag", "G Ks W1 MG M_H", "BP-RP bp_rp B-V J-Ks A_V AV ebv gAmp e_G"),
        (is_longitude, "", "ra RA_ICRS RAJ2000 _RA RAdeg GLON", "pmra pmRA ra_error e_RA l radius"),
        (is_longitude, "deg", "l ALPHA_J2000", "b dec alpha"),
    ],
)
def test_names_as_catalogues_give_them(test, unit, holds, fails):
    assert [name for name in f"{holds} {fails}".split() if test(name, unit)] == holds.split()


@pytest.mark.parametrize(
    ("x", "y", "inverted"),
    [("BP-RP", "Gmag", (0, 1)), ("ra", "mg_fe", (1, 0)), ("mg_fe", "BP-RP", (0, 0))],
)
def test_bright_is_up_and_east_is_left(full, x, y, inverted):
    names, units = ["BP-RP", "Gmag", "ra", "mg_fe"], ("mag", "mag", "deg", "dex")
    found = field_with_a_clump(full, [0.1] * 4, names, units=units)
    ax = plots.clumps_in_columns(found, Figure().subplots(), x, y)
    assert (ax.xaxis_inverted(), ax.yaxis_inverted()) == inverted


def test_a_field_across_ra_0_is_in_one_piece_and_the_whole_sky_is_left_alone(full):
    found, generator = field_with_a_clump(full, [0.1] * 2, "ab"), np.random.default_rng(1)

    def drawn(ra):
        carried = (CarriedColumn("RA_ICRS", ra, np.zeros(len(ra), bool)),)
        ax = Figure().subplots()
        return plots.clumps_in_columns(replace(found, carried_columns=carried), ax, "RA_ICRS")

    ax = drawn(generator.uniform(-3, 3, 2000) % 360)
    assert 6 < -np.diff(ax.get_xlim())[0] < 7 and not any("row" in note for note in notes(ax))
    assert {"358", "0", "2"} <= {label.get_text() for label in ax.get_xticklabels()}
    assert drawn(generator.uniform(0, 360, 2000)).get_xlim() == pytest.approx((375, -15), abs=2)


@pytest.mark.parametrize("seed", range(5))
def test_every_row_is_in_view_or_counted(full, seed):
    generator = np.random.default_rng(seed)
    table, labels = generator.standard_cauchy((3000, 2)), np.repeat([0, -1], [20, 2980])
    table[:20] = 500 + generator.normal(size=(20, 2))
    gaps = generator.random(3000) < 0.1
    carried = (CarriedColumn("c", np.where(gaps, np.nan, table[:, 1]), gaps),)
    found = replace(clumps_in(full.clumps, table, labels, "ab"), carried_columns=carried)
    ax = plots.clumps_in_columns(found, Figure().subplots(), "a", "c")
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    outside = ((table < low) | (table > high)).any(axis=1)
    assert not outside[:20].any()
    count, lacking = (outside & ~gaps).sum(), gaps.sum()
    said = f"{count} rows lie" if count > 1 else "1 row lies"
    assert f"{said} outside this view; " * bool(count) + f"{lacking} rows have no value" in notes(
        ax
    )


@pytest.mark.parametrize(
    ("scale", "offset"), [(0, 0), (0, 7), (1e-300, 0), (1e300, 0), (1e-7, 1e9), (1e-3, 61)]
)
def test_a_column_of_any_scale_is_in_view_with_ticks_that_differ(full, scale, offset):
    found = field_with_a_clump(full, [0.1] * 2, "ab")
    (panel,) = Scene(replace(found, table=found.table * [1, scale] + [0, offset])).panels
    labels = [label for _, label in panel.y.ticks()]
    assert not panel.unseen and len(set(labels)) == len(labels) > 0


def test_small_findings_keep_their_rows_when_the_field_is_thinned():
    labels = np.repeat([0, 1, 2, -1], [50_000, 300, 7, 150_000])
    rows = sample_rows(len(labels), [labels], 5000)
    field, large, *small = np.bincount(labels[rows] + 1)
    assert len(set(rows)) == 5000 and small == [300, 7] and field / large == pytest.approx(3, 0.2)


def test_neighbours_differ_in_colour_in_every_panel(full):
    generator, labels = np.random.default_rng(0), np.arange(10_000) % 1000
    centres = generator.normal(size=(1000, 4))
    table = centres[labels] + generator.normal(0, 1e-3, (len(labels), 4))
    scene = Scene(clumps_in(full.clumps, table, labels, "abcd"))
    colours = scene.findings("clump").colours
    for panel in scene.panels:
        places = panel.shares(panel.points(np.arange(1000)))
        assert (colours[KDTree(places).query(places, 2)[1][:, 1]] != colours).all()


@pytest.mark.slow
def test_the_reports_levels_agree_with_at_level():
    x = np.random.default_rng(0).normal(size=(400, 3))
    run = starfold.recover(np.vstack([x, x[:30]]), config=quick(second_look=True, n_trials=5))
    found = list(levels(Scene(run), run))
    assert len(found) == run.hierarchy.n_parts > 3
    for level in found:
        exact = run.at_level(len(level.findings))
        assert np.array_equal(level.findings.labels, exact.labels)
        assert len(set(level.findings.colours)) == min(exact.n_groups, 20)
        assert level.effects.effect_size == pytest.approx(exact.effects.effect_size, nan_ok=True)
        for name in "group_recurrence", "group_recurrence_band":
            assert getattr(level.result.worlds, name) == pytest.approx(getattr(exact.worlds, name))
