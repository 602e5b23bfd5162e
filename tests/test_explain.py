"""What defines a finding, against brute force, and carried columns against permutations."""

import numpy as np
import pytest
from astropy.stats import kuiper_two
from astropy.table import Table
from scipy.stats import iqr

import starfold_gpu as starfold
from starfold_gpu.api.inputs import read_inputs
from starfold_gpu.errors import InputError
from starfold_gpu.method.units import Units
from starfold_gpu.results.explaining import effects as measuring
from starfold_gpu.results.explaining.comparison import compare
from starfold_gpu.results.explaining.phrases import NOTHING, evidence_notes, phrase
from starfold_gpu.results.explaining.table import explanation
from starfold_gpu.results.source import Source
from tests.helpers import ROOT, assert_close, shared


def effects_of(columns, labels, representatives=None, **options):
    unused = dict.fromkeys(("ids", "truth", "background", "x_err", "errors"))
    inputs = read_inputs(Table(columns), **unused, **options)
    units = Units(np.arange(len(labels)) if representatives is None else representatives, 0)
    source = Source(**inputs.source(units), provenance={})
    return measuring.measure_effects(source, labels, labels.max() + 1)


def best_range(inside, outside):
    levels = np.unique(np.append(inside, outside))
    excess = np.array([(inside == v).mean() - (outside == v).mean() for v in levels])
    ranges = ((i, j) for i in range(len(levels)) for j in range(i, len(levels)))
    return max(abs(excess[i : j + 1].sum()) for i, j in ranges)


@pytest.mark.parametrize("seed", range(6))
def test_each_figure_is_that_of_the_rows_themselves(seed):
    generator = np.random.default_rng(seed)
    labels = generator.choice([-1, 0, 1, 3], 90, p=[0.4, 0.4, 0.15, 0.05])
    values = (generator.normal(size=90) + labels).round(seed % 3)
    values[generator.random(90) < 0.1] = np.nan
    found = compare(values, labels, 5)
    for finding in range(5):
        inside, outside = (values[(labels == finding) == own] for own in (True, False))
        inside, outside = inside[~np.isnan(inside)], outside[~np.isnan(outside)]
        own = [field[finding] for field in (found.effect_size, *found[4:])]
        assert found.rows[finding] == len(inside)
        if not len(inside):
            assert np.isnan(own[:3]).all()
            continue
        sides = [
            f(x) for x in (inside, outside) for f in (np.median, lambda x: iqr(x, scale="normal"))
        ]
        assert_close(own, [best_range(inside, outside), *sides], "float64")


def test_the_effect_is_astropys_kuiper_statistic():
    values, labels = np.random.default_rng(0).normal(size=300), np.arange(300) % 4 - 1
    expected = [kuiper_two(values[labels == k], values[labels != k])[0] for k in range(3)]
    assert_close(compare(values, labels, 3).effect_size, expected, "float64")


@pytest.mark.parametrize("turned", [0, 90, 179, 181, 270])
def test_an_angle_gives_the_same_wherever_its_zero_is(turned):
    generator, labels = np.random.default_rng(0), np.repeat([0, -1], [60, 400])
    angles = np.append(generator.normal(0, 2, 60), generator.normal(170, 40, 400))
    plain, found = compare(angles, labels, 1), compare((angles + turned) % 360, labels, 1, 360)
    for name in ("effect_size", "spread", "spread_outside"):
        assert getattr(found, name) == pytest.approx(getattr(plain, name))
    for name in ("median", "median_outside"):
        assert getattr(found, name) == pytest.approx((getattr(plain, name) + turned) % 360)


@pytest.mark.parametrize(("members", "rows", "decimals"), [(5, 200, 9), (60, 200, 9), (30, 200, 0)])
def test_the_p_value_is_no_smaller_than_permutations_give(members, rows, decimals):
    generator, draws = np.random.default_rng(1), 10_000
    values = np.sort(generator.normal(size=rows).round(decimals))
    chosen = generator.permuted(np.tile(np.arange(rows) < members, (draws, 1)), axis=1)
    steps = np.where(chosen, 1 / members, -1 / (rows - members)).cumsum(axis=1)
    by_chance = np.ptp(steps[:, np.append(np.diff(values) > 0, True)], axis=1)
    for share in (0.2, 0.05, 0.01, 0.003):
        draw = np.argsort(by_chance)[-int(share * draws)]
        found = compare(values, chosen[draw] - 1, 1)
        assert found.effect_size[0] == pytest.approx(by_chance[draw])
        exact = (by_chance > by_chance[draw] - 1e-9).mean()
        assert found.p_value[0] > exact - 3 * np.sqrt(exact / draws)
        assert members < 30 or not decimals or found.p_value[0] < 2 * exact


def test_the_p_value_allows_for_every_finding_and_carried_column():
    generator, labels, alarms = np.random.default_rng(0), np.arange(400) % 11 - 1, []
    for _ in range(40):
        columns = dict(zip("abcdef", generator.normal(size=(6, 400)), strict=True))
        p_values = effects_of(columns, labels, carry=list("cdef")).p_value
        assert np.isnan(p_values[:, :2]).all()
        alarms.append(p_values[:, 2:].min() <= 0.05)
    assert sum(alarms) <= 5  # about 35 with no allowance


@pytest.fixture
def field():
    """A clump of 80 rows that is high in `a`, at the median of `b`, and ordinary in `c`."""
    generator, labels = np.random.default_rng(0), np.repeat([0, -1], [80, 2000])
    a, b, c, noise = generator.normal(size=(4, len(labels)))
    a[:80], b[:80] = 1.5 + 0.1 * a[:80], 0.02 * b[:80]
    return {"a": a, "b": b, "c": c}, labels, noise


def test_a_clump_at_the_fields_median_is_called_tight(field):
    columns, labels, _ = field
    columns["c"][:3] = 1e9, 2e9, 3e9
    table = explanation(effects_of(columns, labels), "clump", 0)
    assert table["column"].tolist() == ["b", "a", "c"]
    assert table.meta["PHRASE"] == "tight `b`, high `a`"
    assert abs(table["shift"][0]) < 0.1 and table["spread"][0] < table["spread_outside"][0] / 20


def test_an_angle_is_named_by_its_place_and_a_random_set_by_nothing(field):
    columns, labels, noise = field
    columns["b"] = ((columns["b"] - np.median(columns["b"][:80])) * 20 + 359.9) % 360
    assert "`b` near 359.9" in phrase(effects_of(columns, labels, periodic={"b": 360}), 0)
    assert phrase(effects_of(columns, (noise > 2) - 1, periodic={"b": 360}), 0) == NOTHING


@pytest.mark.parametrize(("offset", "direction"), [(0.1, "tight"), (-4, "low"), (4, "high")])
def test_a_carried_patch_across_ra_0_reads_as_it_would_elsewhere(offset, direction):
    generator, labels = np.random.default_rng(0), np.repeat([0, -1], [100, 900])
    x, y = generator.normal(size=(2, 1000))
    ra = np.where(labels, generator.uniform(-4, 4, 1000), generator.normal(offset, 0.1, 1000))
    across, elsewhere = (
        effects_of({"x": x, "y": y, "ra": (ra + centre) % 360}, labels, carry=["ra"])
        for centre in (0, 100)
    )
    assert across.direction[0, 2] == direction
    for name in ("effect_size", "shift", "spread", "spread_outside"):
        assert getattr(across, name) == pytest.approx(getattr(elsewhere, name))
    assert across.median[0, 2] == pytest.approx(np.median(ra[:100]) % 360)


@pytest.mark.parametrize(
    ("carried", "follows"),
    [
        (lambda a, b, noise, inside: np.where(inside, 0.1, 1) * noise, ""),
        (lambda a, b, noise, inside: noise + 2 * inside + 0.2 * a, ""),
        (lambda a, b, noise, inside: a + 0.3 * noise, "a"),
        (lambda a, b, noise, inside: 0.5 * a + noise, "a"),
        (lambda a, b, noise, inside: np.exp(3 * a), "a"),
        (lambda a, b, noise, inside: b**2 + 0.1 * noise, "b"),
        (lambda a, b, noise, inside: np.sin(5 * b), None),
        (lambda a, b, noise, inside: a * b, None),
    ],
)
def test_a_carried_column_is_evidence_unless_it_follows_a_fitted_one(field, carried, follows):
    columns, labels, noise = field
    columns["d"] = carried(columns["a"], columns["b"], noise, labels == 0)
    effects = effects_of(columns, labels, carry=["d"])
    (note,) = evidence_notes(effects, "clump", np.arange(1))
    assert effects.p_value[0, 3] < 1e-3
    assert effects.follows[0, 3] == follows or (follows is None and effects.follows[0, 3])
    assert ("that is independent evidence" in note) == (follows == "")


def test_a_trait_of_separate_groups_is_evidence_though_it_goes_with_their_places():
    generator, labels = np.random.default_rng(0), np.arange(300) % 3
    a, b, age, noise = generator.normal(size=(4, 300)) + 8 * labels
    columns = {"a": a, "b": b, "age": age, "echo": a + noise - 8 * labels}
    effects = effects_of(columns, labels, carry=["age", "echo", "a*b"])
    assert effects.follows[:, 2:].tolist() == [["", "a", "a"]] * 3


def test_a_slope_too_slight_to_see_within_groups_gives_no_evidence():
    labels = np.arange(900) % 3
    for seed in range(5):
        a, b, noise = np.random.default_rng(seed).normal(size=(3, 900))
        a += 10 * labels
        effects = effects_of({"a": a, "b": b, "d": 0.05 * a + noise}, labels, carry=["d"])
        assert (effects.p_value[[0, 2], 2] < 0.05).all() and (
            effects.follows[[0, 2], 2] == "a"
        ).all()


def test_rows_of_one_unit_are_no_further_evidence(field):
    columns, labels, noise = field
    representatives = np.arange(len(labels)) // 20 * 20
    effects = effects_of(
        columns | {"d": noise[representatives]}, labels, representatives, carry=["d"]
    )
    assert effects.rows[0, 3] == 4 and effects.p_value[0, 3] > 0.05
    assert evidence_notes(effects, "clump", np.arange(1))[0].startswith("No carried column")


def test_a_run_explains_each_level_and_sorts_each_column_once(monkeypatch):
    run, calls = starfold.load(ROOT / "tests" / "saved" / "consensus"), []
    monkeypatch.setattr(measuring, "compare", lambda *own: calls.append(1) or compare(*own))
    for result in (run, run.at_level(2)):
        for group in range(result.n_groups):
            table, inside = result.explain(group), result.table[result.labels == group]
            assert (np.diff(table["effect_size"]) <= 0).all()
            assert table.meta["PHRASE"] in starfold.summary(result)
            table.sort("column")
            assert_close(table["median"], np.median(inside, axis=0), "float64")
            spread = result.groups()["x2_spread"][group]
            assert spread == pytest.approx(iqr(inside[:, 2], scale="normal"))
    assert run.explain(clump=1).meta == run.clumps.explain(1).meta != run.explain(1).meta
    assert len(calls) == 2 * 2 * 4  # levels, groups and clumps, columns
    assert run.at_level(1).explain(0)["effect_size"].mask.all()


def test_what_cannot_be_explained_is_refused(result):
    for given in ({}, {"group": 0, "clump": 0}, {"group": -1}, {"group": 99}, {"clump": 0}):
        with pytest.raises(InputError, match=r"group|clump"):
            result.explain(**given)
    with pytest.raises(InputError, match="does not store its table"):
        starfold.load(shared("reference", "small_run")).explain(0)
