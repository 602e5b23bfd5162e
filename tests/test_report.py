"""The report in a real browser, and its figures."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from astropy.table import Table
from matplotlib.figure import Figure

import starfold_gpu as starfold
from bench.synthetic import with_many_groups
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


def opened(browser, result, folder):
    path = starfold.write_report(result, folder / "report.html", title=NAMES[0])
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", complaints.append)
    page.on("pageerror", complaints.append)
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not complaints and path.stat().st_size < 10**7
    assert page.inner_text("body").startswith(("Verdict", "3 significant clumps"))
    assert f": {result.verdict}\n" in page.inner_text("body")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


@pytest.mark.slow
def test_the_page_works_offline_and_names_stay_text(browser, full, tmp_path):
    page = opened(browser, full, tmp_path)
    assert page.locator("script").count() == 0 and page.locator("img").count() == 11
    assert all(name in page.inner_text("body") for name in NAMES)
    assert "<script" not in replace(full, holdout_error=NAMES[0])._repr_html_()
    with pytest.raises(FileExistsError):
        starfold.write_report(full, tmp_path / "report.html")


@pytest.mark.slow
def test_a_thousand_groups(browser, result, tmp_path):
    page = opened(browser, with_many_groups(result, 1000, 70_000), tmp_path)
    assert "1,000 " in page.inner_text("header") and page.locator("tr").count() < 50


@pytest.mark.slow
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
