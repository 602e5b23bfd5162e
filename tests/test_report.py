"""The report in a real browser, and its figures."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import starfold_gpu as starfold
from bench.synthetic import with_many_groups
from starfold_gpu.plots.clumps import telling_pairs
from starfold_gpu.results.clumps.catalogue import BY_CLUMP, BY_COLUMN
from tests.helpers import blobs, quick, require, shared

NAMES = ["<script>window.ran = 1</script>", r"$\frac$", "=1+1", '"><img src=x>']
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def full():
    x, classes = blobs(300)
    config = quick(second_look=True, null_families=("gaussian_copula",), alpha=0.2, n_null_max=4)
    return starfold.recover(
        Table(x, names=NAMES), truth=np.array(NAMES)[classes], holdout=0.4, config=config
    )


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(program := shutil.which("chromium"), "needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


def opened(browser, result, folder, opening="Verdict"):
    path = starfold.write_report(result, folder / "report.html", title=NAMES[0])
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not complaints and path.stat().st_size < 10**7
    assert page.inner_text("body").startswith(opening)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


@pytest.mark.slow
def test_the_page_works_offline_and_names_stay_text(browser, full, tmp_path):
    page = opened(browser, full, tmp_path, "Verdict on the groups: supported")
    assert page.locator("script").count() == 0 and page.locator("img").count() == 13
    assert all(name in page.inner_text("body") for name in NAMES)
    assert "<script" not in replace(full, holdout_error=NAMES[0])._repr_html_()
    with pytest.raises(FileExistsError):
        starfold.write_report(full, tmp_path / "report.html")


@pytest.mark.slow
def test_a_thousand_groups(browser, result, tmp_path):
    page = opened(browser, with_many_groups(result, 1000, 70_000), tmp_path)
    assert "1,000 " in page.inner_text("header") and page.locator("tr").count() < 50


@pytest.mark.slow
def test_clumps_lead_if_the_groups_are_unsupported(browser, full, tmp_path):
    page = opened(browser, replace(full, verdict="unsupported"), tmp_path, "3 significant clumps")
    assert page.locator("h1").all_inner_texts()[1:] == ["Verdict on the groups: unsupported"]


def test_a_thousand_clumps(browser, full, tmp_path):
    found, rows = full.clumps, np.arange(70_000)
    many = replace(
        found,
        table=np.random.default_rng(0).normal(size=(len(rows), 4)),
        labels=np.where(rows < 20_000, rows % 1000, -1),
        **{name: getattr(found, name)[[0] * 1000] for name in (*BY_CLUMP, *BY_COLUMN)},
    )
    page = opened(browser, many, tmp_path, "1,000 significant clumps")
    assert page.locator("script").count() == 0 and page.locator("tr").count() < 50
    assert all(name in page.inner_text("body") for name in NAMES)


def test_clumps_are_shown_in_the_pairs_where_they_are_tight(full):
    table = np.random.default_rng(0).normal(size=(2000, 5))
    table[:100] *= [0.01, 0.3, 0.06, 0.01, 0.3]
    labels = np.where(np.arange(2000) < 100, 0, -1)
    named = {"columns": tuple("abcde"), "column_units": ("",) * 5}
    found = replace(full.clumps, table=table, labels=labels, **named)
    assert telling_pairs(found)[:2] == [(0, 3), (1, 4)] and 2 in telling_pairs(found)[2]
    members = starfold.plots.clumps_in_columns(found, Figure().subplots()).collections[1]
    assert np.array_equal(np.sort(members.get_offsets(), 0), np.sort(table[:100, [0, 3]], 0))


def test_a_run_of_the_cpu_starfold(browser, tmp_path):
    page = opened(browser, starfold.load(shared("reference", "digits_run")), tmp_path)
    assert "Fresh gap" in page.inner_text("body")


@pytest.mark.parametrize("name", starfold.plots.__all__)
def test_each_figure_draws_on_the_given_axes(full, name):
    ax = Figure().subplots()
    assert getattr(starfold.plots, name)(full, ax) is ax and ax.has_data()


def test_a_figure_shows_the_tables_own_values_and_names(full):
    ax = starfold.plots.groups_in_columns(full, Figure().subplots(), NAMES[1], 2)
    ax.figure.draw_without_rendering()  # it would raise on $\frac$ as mathematics
    assert (ax.get_xlabel(), ax.get_ylabel()) == (NAMES[1], NAMES[2])
    assert np.array_equal(
        np.sort(ax.collections[0].get_offsets(), 0), np.sort(full.table[:, 1:3], 0)
    )
