"""The clump search's parts, each against a plain computation or a known answer."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from starfold_gpu.fitting.primitives.arithmetic import NO_KEY
from starfold_gpu.fitting.primitives.kdtree import build_trees
from starfold_gpu.fitting.primitives.wide_tree import widen
from starfold_gpu.method.clumps import growth, small_algebra
from starfold_gpu.method.clumps import nearest_rows as ellipsoid_lists
from starfold_gpu.method.clumps.background import (
    Background,
    Scaled,
    Spacings,
    index_tables,
    scale_table,
)
from starfold_gpu.method.clumps.candidates import Candidate, without_repeats, without_rims
from starfold_gpu.method.clumps.ellipsoids import Ellipsoids, find_metrics
from starfold_gpu.method.clumps.growth import grow
from starfold_gpu.method.clumps.measurements import Measurements
from starfold_gpu.method.clumps.members import Members, measure
from starfold_gpu.method.clumps.nearest_rows import Reach, distances_of, nearest_rows, rows_of
from starfold_gpu.method.clumps.profiles import Gaussian
from starfold_gpu.method.clumps.refitting import FITTED_RUN, Earlier, refit, steady_shapes
from starfold_gpu.method.clumps.score import (
    LEAST_SCORE,
    Lists,
    Scores,
    core_sizes,
    find_cores,
    measure_cores,
    score_cores,
)
from starfold_gpu.method.clumps.settling import Shares, find_field
from starfold_gpu.method.clumps.shapes import halves
from starfold_gpu.method.clumps.windows import DeviceTable, Windows
from tests.helpers import assert_close


def covariances(random, count, axes):
    roots = random.normal(size=(count, axes, axes)) * random.lognormal(0, 1, (count, axes, 1))
    return roots @ roots.mT + 0.01 * np.eye(axes)


@pytest.mark.parametrize("sorted_per_insertion", [0, 999], ids=["walk", "sort"])
@pytest.mark.parametrize(("axes", "most"), [(2, 7), (5, 60), (9, 1000)])
def test_nearest_rows_are_scipys(engine, axes, most, sorted_per_insertion, monkeypatch):
    monkeypatch.setattr(ellipsoid_lists, "SORTED_PER_INSERTION", sorted_per_insertion)
    monkeypatch.setattr(ellipsoid_lists, "MOST_SORTED", 2000)
    random = np.random.default_rng(axes)
    points = random.normal(size=(2, 333, axes)).astype("f4")
    tables, shapes = random.integers(2, size=19), covariances(random, 19, axes)
    centres = random.normal(size=(19, axes)).astype("f4")
    ellipsoids = Ellipsoids(*map(engine.upload, (tables, centres, shapes), ("i4", "f4", "f8")))
    trees = widen(engine, build_trees(engine, engine.upload(points, "f4")))
    keys = nearest_rows(engine, trees, ellipsoids, find_metrics(engine, ellipsoids), most)
    for own, table, centre, shape in zip(
        engine.download(keys), tables, centres, shapes, strict=True
    ):
        squares = cdist([centre], points[table], "mahalanobis", VI=np.linalg.inv(shape))[0] ** 2
        assert set(rows_of(own)) == set(np.argsort(squares)[:most])
        np.testing.assert_allclose(distances_of(own), np.sort(squares)[:most], rtol=1e-4)


@pytest.mark.parametrize("rows", [9, 17, 250, 257, 2100, 4100])
def test_a_walk_of_any_depth_lists_what_a_sort_does_for_needles_too(cpu, rows, monkeypatch):
    """The bounds on boxes must hold after rounding, where a covariance is nearly singular."""
    random, axes = np.random.default_rng(rows), 2 + rows % 11
    scales = 10.0 ** random.uniform(-3, 3, axes)
    points = (random.standard_t(2, (1, rows, axes)) * scales).astype("f4")
    needles = random.normal(size=(60, axes)) * scales
    thickness = 10.0 ** random.uniform(-8, 1, (60, 1, 1)) * np.diag(scales**2)
    shapes = needles[:, None] * needles[:, :, None] + thickness
    ellipsoids = Ellipsoids(np.zeros(60, "i4"), points[0, random.integers(rows, size=60)], shapes)
    search = widen(cpu, build_trees(cpu, points)), ellipsoids, find_metrics(cpu, ellipsoids), 5
    found = []
    for sorted_per_insertion in (0, 9999):
        monkeypatch.setattr(ellipsoid_lists, "SORTED_PER_INSERTION", sorted_per_insertion)
        found.append(nearest_rows(cpu, *search))
    assert np.array_equal(*found)


@pytest.mark.parametrize("fewest", [3, 40])
def test_a_search_lists_all_within_its_reach_and_goes_farther_for_the_fewest(
    engine, fewest, monkeypatch
):
    monkeypatch.setattr(ellipsoid_lists, "SORTED_PER_INSERTION", 0)
    random = np.random.default_rng(fewest)
    trees = widen(engine, build_trees(engine, engine.upload(random.normal(size=(1, 900, 4)), "f4")))
    fields = np.zeros(8), random.normal(size=(8, 4)), covariances(random, 8, 4)
    ellipsoids = Ellipsoids(*map(engine.upload, fields, ("i4", "f4", "f8")))
    search = trees, ellipsoids, find_metrics(engine, ellipsoids)
    full = engine.download(nearest_rows(engine, *search, 50))
    within = np.array([1, 2, 3, 4, 39, 40, 41, 50])
    radii = distances_of(full)[np.arange(8), within - 1]
    reach = Reach(engine.upload(radii, "f4"), fewest)
    listed = np.where(within < fewest, 40, np.minimum(within, 40))[:, None]
    expected = np.where(np.arange(40) < listed, full[:, :40], NO_KEY)
    assert np.array_equal(engine.download(nearest_rows(engine, *search, 40, reach)), expected)


@pytest.mark.parametrize("size", [9, FITTED_RUN, 2 * FITTED_RUN + 5])
def test_a_refit_starts_from_numpys_moments_however_many_its_rows(engine, size, monkeypatch):
    random = np.random.default_rng(size)
    points = (random.normal(size=(1, 3000, 3)) @ random.normal(size=(3, 3))).astype("f4")
    lists = np.array([random.permutation(3000) for _ in range(2)])
    fields = [np.eye(3)] * 2, [np.eye(3)] * 2, lists, [1]
    earlier = Earlier(*map(engine.upload, fields, ("f8", "f4", "i8", "i4")))
    centres, shapes = engine.empty((1, 3), "f4"), engine.empty((1, 3, 3), "f8")

    def launch_without_steadying(kernel, *arguments, launch=engine.launch):
        if kernel is not steady_shapes:
            launch(kernel, *arguments)

    monkeypatch.setattr(engine, "launch", launch_without_steadying)
    ellipsoids = Ellipsoids(engine.upload([0], "i4"), centres, shapes)
    refit(engine, engine.upload(points, "f4"), earlier, size, ellipsoids)
    fitted = points[0, lists[1, :size]].astype(float)
    np.testing.assert_allclose(engine.download(centres)[0], fitted.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(engine.download(shapes)[0], np.cov(fitted.T), atol=1e-5)


@pytest.mark.parametrize("fitted", [8, 90, 1500])
def test_a_cores_field_by_spacing_is_its_formula_however_long_the_list(engine, fitted):
    random, listed = np.random.default_rng(fitted), 8 * fitted + 24
    rows, sizes = random.permutation(listed), core_sizes(fitted, listed)
    keys = np.arange(1, listed + 1, dtype="f4").view("i4").astype("i8") << 32 | rows
    by_rank = random.uniform(0.2, 0.6, (2, listed)) + np.outer([1, 0], np.linspace(0, 2, listed))
    spacings = Spacings(*(engine.upload([own[np.argsort(rows)]], "f4") for own in by_rank))
    lists = engine.upload([0], "i4"), engine.upload([keys], "i8")
    found = engine.download(find_cores(engine, spacings, 5, *lists, sizes).by_spacing)[0]
    widths, flatness = by_rank
    for size, field in zip(sizes, found, strict=True):
        shell = slice(size, 3 * size + 40)
        closer = widths[shell].mean() - widths[:size].mean()
        assert field == pytest.approx(size * np.exp(-closer / flatness[shell].mean()), rel=1e-4)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_spacings_tell_the_dimension_of_a_sheet(cpu, dimension):
    random = np.random.default_rng(0)
    sheet = (
        random.random((1, 4000, dimension))
        @ np.linalg.qr(random.normal(size=(5, 3)))[0].T[:dimension]
    )
    flatness = index_tables(cpu, cpu.upload(sheet, "f4")).spacings.flatness
    assert 1 / flatness.mean() == pytest.approx(dimension, rel=0.07)


def score_of(cpu, squares, copied, widths, fitted):
    """Of one ellipsoid in two dimensions, whose rows lie at these squared distances."""
    keys = [
        np.float32(own).view("i4").astype("i8") << 32 | np.arange(len(own))
        for own in (squares, copied)
    ]
    spacings = Spacings(np.float32([widths]), np.full((1, len(squares)), 0.5, "f4"))
    scores = Scores(np.zeros(1), np.zeros(1, "i4"))
    lists, sizes = Lists(keys[0][None], keys[1][None]), core_sizes(fitted, len(squares))
    cores = find_cores(cpu, spacings, 2, np.zeros(1, "i4"), lists.rows, sizes)
    cores.may_score[:] = 1
    cpu.launch(score_cores, (1, 1), lists, cores, 2, scores)
    return scores.score[0], scores.size[0]


def test_a_score_is_poissons_ratio_against_twice_the_field(cpu):
    """One field row to a unit of squared radius, and 48 more within the first 3."""
    squares = np.r_[np.linspace(0.1, 3.2, 51), np.arange(4, 300)]
    widths = np.where(np.arange(len(squares)) < 51, -5, 0)
    score, size = score_of(cpu, squares, np.arange(1, 900) / 3, widths, 30)
    field = 3.2
    assert size == 51
    assert score == pytest.approx(
        stats.poisson.logpmf(51, 51) - stats.poisson.logpmf(51, 2 * field), rel=0.01
    )


@pytest.mark.parametrize("power", [0.2, 0.5, 1])
def test_a_cusp_has_no_edge_and_so_no_score(cpu, power):
    squares = np.arange(1, 300) ** (1 / power)
    copied = np.linspace(1, 900, 900) / 900 * squares[-1]
    assert score_of(cpu, squares, copied, np.log(squares) / 2, 30)[0] < 0.1


def test_a_batch_searches_each_table_as_if_alone(cpu):
    points = np.random.default_rng(0).normal(size=(3, 700, 3))
    points[1, :40] *= 0.05
    background = Background(cpu, points[0], [0, 1, 2])

    def scores(tables, own):
        rounds = grow(cpu, index_tables(cpu, cpu.upload(tables, "f4")), background)
        return np.concatenate([found.scores[found.tables == own] for found in rounds])

    for table in range(3):
        assert np.array_equal(scores(points, table), scores(points[[table]], 0))
    assert scores(points, 1).max() > 5 * scores(points, 0).max()


def test_shorter_lists_of_the_background_change_no_candidate(cpu, monkeypatch):
    points = np.random.default_rng(1).standard_t(4, size=(1, 2000, 4))
    points[0, :30] = 0.5 + 0.1 * points[0, :30]
    background = Background(cpu, points[0], [0, 1, 2])
    indexed = index_tables(cpu, cpu.upload(points, "f4"))

    def scores():
        return np.concatenate([found.scores for found in grow(cpu, indexed, background)])

    def launch_with_all_chosen(kernel, grid, *arguments, launch=cpu.launch):
        launch(kernel, grid, *arguments)
        if kernel is measure_cores:
            arguments[-1].may_score[:] = 1

    short = scores()
    monkeypatch.setattr(growth, "background_for_promise", lambda largest: 6000)
    monkeypatch.setattr(growth, "FEWEST_COUNTED", 6000)  # so that no radius limits them
    monkeypatch.setattr(cpu, "launch", launch_with_all_chosen)
    full = scores()
    assert (short != full).any() and full.max() > LEAST_SCORE
    assert np.array_equal(np.maximum(short, LEAST_SCORE), np.maximum(full, LEAST_SCORE))


def test_reordered_rows_keep_their_spacings(engine):
    points = np.random.default_rng(0).normal(size=(2, 333, 3))
    plain, moved = (
        index_tables(engine, engine.upload(points, "f4"), reorder=own) for own in (False, True)
    )
    order = np.arange(2)[:, None], engine.download(plain.trees.rows)[:, :333]
    for before, after in (plain.points, moved.points), (plain.spacings[0], moved.spacings[0]):
        assert np.array_equal(engine.download(before)[order], engine.download(after))


def test_only_tied_values_are_spread_and_within_their_cells(cpu):
    random = np.random.default_rng(0)
    x = np.c_[random.normal(50, 3, 500), np.full(500, 7.0), random.integers(5, size=500) / 4]
    points, columns, origins, units = scale_table(cpu, x, 0)
    back = points * units + origins
    assert columns.tolist() == [0, 2] and len(np.unique(points[:, 1])) == 500
    np.testing.assert_allclose(back[:, 0], x[:, 0])
    assert np.array_equal(np.round(4 * back[:, 1]) / 4, x[:, 2])


@pytest.mark.parametrize(
    ("cores", "kept"),
    [
        ([(10, 0, 20), (30, 0, 40), (25, 0, 60)], [30]),
        ([(30, 0, 20), (20, 20, 40), (90, 0, 45)], [30, 20]),  # two clumps, and their sum
        ([(10, 0, 30), (12, 30, 60), (50, 0, 100)], [50]),  # two stretches of a stream
        ([(10, 0, 10), (50, 0, 200)], [50, 10]),  # a knot in a broad clump
    ],
)
def test_the_choice_among_overlapping_cores(cores, kept):
    candidates = [Candidate(score, np.arange(*span), np.arange(*span)) for score, *span in cores]
    assert [own.score for own in without_repeats(candidates, 200)] == kept


def test_a_neighbour_in_a_cores_outskirts_is_no_rim_of_it():
    random = np.random.default_rng(0)
    cluster = random.normal(size=(120, 3))
    cluster = cluster[np.argsort(np.linalg.norm(cluster, axis=1))]
    points = np.vstack([cluster, random.normal(4, 0.5, (15, 3))])
    core, rim, neighbour = np.split(np.arange(135), [100, 120])
    found = [Candidate(9, rim, rim), Candidate(8, neighbour, neighbour)]
    kept = without_rims(found, [Candidate(90, core, np.arange(135))], points)
    assert [own.score for own in kept] == [8]


def on_device(engine, points, errors=None):
    axes = points.shape[1]
    scaled = Scaled(points, np.arange(axes), np.zeros(axes), np.ones(axes))
    return DeviceTable.of(engine, Measurements(scaled, errors))


@pytest.mark.parametrize("kind", ["none", "deviations", "covariances"])
@pytest.mark.parametrize("axes", [2, 12])
def test_densities_and_residuals_in_windows_are_scipys(engine, axes, kind, monkeypatch):
    monkeypatch.setattr("starfold_gpu.method.clumps.measurements.ROUNDING", 0)
    monkeypatch.setattr("starfold_gpu.method.clumps.windows.CHUNK", 32)
    random = np.random.default_rng(axes)
    points, deviations = random.normal(size=(90, axes)), random.random((90, axes))
    given, errors = {
        "none": (None, np.zeros((90, axes, axes))),
        "deviations": (deviations, deviations[:, None] ** 2 * np.eye(axes)),
        "covariances": (covariances(random, 90, axes),) * 2,
    }[kind]
    lists = [random.permutation(90)[:length] for length in (70, 5, 16)]
    weights = [random.random(len(own)) for own in lists]
    windows, chosen = Windows(engine, on_device(engine, points, given), lists), np.array([0, 2])
    models = Gaussian(random.normal(size=(1, 2, axes)), covariances(random, 2, axes)[None])
    chunks, out = windows.choose(chosen), engine.full((1, windows.size), 0, "f8")
    windows.evaluate(chunks, models, np.full((1, 2), 3), windows.upload(weights, 0), out)
    found = windows.residuals(chunks, models, windows.upload(weights, 0).reshape(1, -1))
    densities = windows.download(out.reshape(-1))
    assert not densities[1].any()
    for index, window in enumerate(chosen):
        rows, own = lists[window], weights[window]
        offsets = points[rows] - models.centre[0, index]
        scatters = models.scatter[0, index] + errors[rows]
        pdf = [
            stats.multivariate_normal.pdf(x, cov=c) for x, c in zip(offsets, scatters, strict=True)
        ]
        np.testing.assert_allclose(densities[window], 3 * np.exp(own) * pdf, 1e-7, 1e-250)
        pulls = np.linalg.solve(scatters, offsets[..., None])
        by_row = pulls[..., 0], pulls @ pulls.mT, np.linalg.inv(scatters)
        expected = own.sum(), own @ own, *(np.average(values, 0, own) for values in by_row)
        for field, values in zip(found, expected, strict=True):
            np.testing.assert_allclose(field[0, index], values)


def test_the_field_is_right_on_the_flank_of_a_peak(cpu):
    field = stats.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], seed=0)
    points, taper = field.rvs(50_000), Gaussian(np.array([[[1, 0.2]]]), 0.25 * np.eye(2))
    squares = 4 * np.square(points - taper.centre[0]).sum(axis=1)
    rows = np.flatnonzero(squares < 25)
    windows, near = Windows(cpu, on_device(cpu, points), [rows]), squares[rows] < 4
    shares = Shares(*(np.zeros((n, windows.size)) for n in (2, 2, 1, 1)), *np.zeros((2, 50_000)))
    depths = windows.upload([squares[rows] / 2], 999)
    find_field(windows, windows.choose(np.array([0])), taper, depths, shares)
    (found,) = windows.download(shares.field[0])
    np.testing.assert_allclose(found[near], 50_000 * field.pdf(points[rows[near]]), rtol=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_a_pair_splits_and_a_gaussian_does_not(seed):
    points, weights = np.random.default_rng(seed).normal(size=(120, 4)), np.ones(120)
    assert halves(points, weights) == []
    points[:40] += 3.5
    smaller = min(halves(points, weights), key=np.sum)
    assert np.array_equal(smaller > 0.5, np.arange(120) < 40)


def test_centres_and_spreads_are_off_by_about_their_errors(cpu):
    random, spread = np.random.default_rng(0), np.array([2, 4])
    errors = random.uniform(1, 5, (20_000, 2))
    table = on_device(cpu, random.normal(random.normal(0, spread, errors.shape), errors), errors)
    own = measure(
        cpu, table, [Members(rows, np.ones(200)) for rows in np.split(np.arange(20_000), 100)]
    )
    pulls = np.hstack([own.centre / own.centre_error, (own.spread - spread) / own.spread_error])
    np.testing.assert_allclose(np.mean(pulls, axis=0), 0, atol=0.4)
    np.testing.assert_allclose(np.std(pulls, axis=0), 1, atol=0.25)


@pytest.mark.parametrize("columns", [1, 3, 12])
def test_the_compiled_algebra_is_numpys(columns):
    generator = np.random.default_rng(columns)
    factors, vectors = generator.normal(size=(9, columns, 20)), generator.normal(size=(9, columns))
    scatter, weights = factors[0] @ factors[0].T, generator.random(9)
    expected = stats.multivariate_normal.logpdf(vectors, vectors[0], scatter)
    assert_close(small_algebra.log_density(vectors[0], scatter, vectors), expected, "float64")
    mean = small_algebra.mean_row(vectors, weights)
    assert_close(mean, np.average(vectors, 0, weights), "float64")
    expected = np.atleast_2d(np.cov(vectors.T, aweights=weights, bias=True))
    assert_close(small_algebra.mean_square(vectors - mean, weights), expected, "float64")
