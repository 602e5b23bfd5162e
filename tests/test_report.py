"""The report in a real browser."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import starfold_gpu as starfold
from bench.synthetic import with_many_groups
from starfold_gpu.plots.scene import Scene
from starfold_gpu.results.explaining.phrases import phrase
from starfold_gpu.results.source import Identifiers
from starfold_gpu.results.summary import recurrence
from starfold_gpu.tables.carried import CarriedColumn
from tests.helpers import ROOT, require, shared
from tests.made_up import HOSTILE, clumps_in, hostile_run

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
GROUPS, CLUMPS = (f'.findings [data-kind="{kind}"] tr' for kind in ("group", "clump"))
# For each panel, how many of its opaque pixels have each colour that is no grey.
COLOURS = """() => [...document.querySelectorAll("canvas")].map((canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const counts = {};
  for (let at = 0; at < data.length; at += 4) {
    const rgb = [...data.slice(at, at + 3)];
    if (data[at + 3] === 255 && Math.max(...rgb) - Math.min(...rgb) > 40) {
      counts[rgb] = (counts[rgb] ?? 0) + 1;
    }
  }
  return counts;
})"""


@pytest.fixture(scope="module")
def full():
    return hostile_run()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    require(program := shutil.which("chromium"), "needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def opened(browser, tmp_path):
    """Whatever a test does with the page, it must make no request and no complaint."""
    path, pages, requests, complaints = tmp_path / "report.html", [], [], []

    def open_report(result, **options):
        starfold.write_report(result, path, title=HOSTILE[0], overwrite=True)
        assert path.stat().st_size < 10**7
        pages.append(page := browser.new_page(viewport={"width": 1400, "height": 1100}, **options))
        page.on("request", lambda request: requests.append(request.url))
        # Only the tests read pixels back, which Chromium remarks on.
        page.on("console", lambda said: "getImageData" in said.text or complaints.append(said))
        page.on("pageerror", complaints.append)
        page.goto(path.as_uri())
        return page

    yield open_report
    for page in pages:
        page.close()
    assert {url for url in requests if not url.startswith("data:")} == {path.as_uri()}
    assert not complaints


def pixels(page):
    return page.evaluate("[...document.querySelectorAll('canvas')].map(own => own.toDataURL())")


def cells(page, rows):
    return page.eval_on_selector_all(
        rows, "rows => rows.map(r => [...r.cells].map(c => c.innerText))"
    )


def place_of(page, result, panel, row):
    """On the screen, from the row's values and the panel's limits."""
    box, own = page.locator("canvas").nth(panel).bounding_box(), Scene(result).panels[panel]
    x, y = ((a.values[row] - a.limits[0]) / (a.limits[1] - a.limits[0]) for a in (own.x, own.y))
    return box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"]


def test_choosing_a_group_lights_it_alone_in_every_panel(opened, full):
    page = opened(full)
    at_first = pixels(page)
    assert len(at_first) == 7 and all(len(own) >= 3 for own in page.evaluate(COLOURS))
    page.locator(GROUPS).nth(1).click()
    for counts in page.evaluate(COLOURS):  # the palette's second colour is orange
        assert max(counts, key=counts.get) == "230,159,0" and "0,114,178" not in counts
    assert page.inner_text("#chosen").startswith("Group 1")
    page.locator(GROUPS).nth(1).click()
    assert pixels(page) == at_first


def test_a_click_on_a_point_and_the_keyboard_choose_alike(opened, full):
    page = opened(full)
    at_first = pixels(page)
    page.mouse.click(*place_of(page, full, 0, np.flatnonzero(full.labels == 2)[0]))
    assert page.inner_text('.findings [aria-pressed="true"]') == "2"
    clicked = pixels(page)
    assert all(map(str.__ne__, clicked, at_first))
    page.keyboard.press("Escape")
    assert pixels(page) == at_first
    page.focus("#level")
    for key in "Tab", "Enter", "ArrowDown", "ArrowDown":
        page.keyboard.press(key)
    assert pixels(page) == clicked
    page.locator(CLUMPS).first.click()
    assert page.inner_text("#chosen").startswith("Clump 0") and page.is_checked('[value="clump"]')


def test_the_tables_and_panels_follow_the_level(opened, full):
    page, seen = opened(full), []
    for k in range(1, 4):
        page.locator("#level").fill(str(k - 1))
        level = full.at_level(k)
        sizes = [[str(group), str(size)] for group, size in enumerate(level.group_sizes)]
        listed, numbers = cells(page, GROUPS), cells(page, '.numbers [data-kind="group"] tr')
        assert [row[:2] for row in listed] == [row[:2] for row in numbers] == sizes
        assert [float(row[2].strip("()")) for row in listed] == pytest.approx(level.p_values)
        assert [row[2] for row in numbers] == [recurrence(level, group) for group in range(k)]
        for group, row in enumerate(listed if k > 1 else []):
            assert row[-1].startswith(phrase(level.effects, group, str))
        assert page.inner_text("#level-name").startswith(f"{k} group")
        seen.append(pixels(page))
    assert all(len(set(own)) == 3 for own in zip(*seen, strict=True))


def test_names_ids_and_classes_stay_text(opened, full):
    page = opened(full)
    assert page.locator("script").count() == 2 and page.evaluate("window.ran") is None
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for place in ".panels", ".findings", "table:has-text('Purity')":
        assert all(name in page.inner_text(place) for name in HOSTILE[:3])
    assert f"Independent evidence: high {HOSTILE[4]}" in page.inner_text(".findings")
    page.mouse.move(*place_of(page, full, 1, row := 5))
    assert full.ids.values[full.kept_rows[row]] in page.inner_text("#pointed")
    assert page.locator("#pointed *").count() == 0
    assert "<script" not in replace(full, holdout_error=HOSTILE[0])._repr_html_()


def test_the_verdict_and_tables_need_no_script(opened, full):
    page = opened(full.at_level(2), java_script_enabled=False)
    assert page.inner_text("h1").startswith("Verdict on the groups")
    listed = page.locator(f"{GROUPS}:visible").all_inner_texts()
    assert [row.split()[:2] for row in listed] == [
        [str(group), str(size)] for group, size in enumerate(full.at_level(2).group_sizes)
    ]
    assert page.locator("canvas:visible, input:visible").count() == 0


def test_clumps_lead_if_the_groups_are_unsupported(opened, full):
    page = opened(replace(full, verdict="unsupported"))
    headings = page.locator("h1").all_inner_texts()
    assert headings == ["3 significant clumps", "Verdict on the groups: unsupported"]
    assert page.is_checked('[value="clump"]')


@pytest.mark.slow
def test_groups_beyond_the_list_are_counted_and_can_be_chosen(opened, result):
    many = with_many_groups(result, 1200, 70_000)
    page = opened(many)
    assert "1,200 " in page.inner_text("header") and page.locator(GROUPS).count() == 1000
    for words in "200 more groups are drawn", "60,000 of 70,000 rows are drawn":
        assert words in page.inner_text(".explorer")
    apart = np.linalg.norm(many.map[1000:1200, None] - many.map[:1200], axis=2)
    group = 1000 + np.sort(apart)[:, 1].argmax()
    page.mouse.click(*place_of(page, many, 0, group))
    assert page.inner_text("#chosen").strip() == f"Group {group}"


@pytest.mark.slow
def test_a_thousand_clumps_with_the_longest_names_and_many_panels_fit(opened, full):
    rows, generator = np.arange(70_000), np.random.default_rng(0)
    labels = np.where(rows < 20_000, rows % 1000, -1)
    values = generator.normal(size=(len(rows), 10))
    values[:20_000] = 0.02 * values[:20_000] + values[-1000:][labels[:20_000]]
    names, present = [f"{index}" + '"' * 10_000 for index in range(10)], np.zeros(len(rows), bool)
    many = replace(
        clumps_in(full.clumps, values[:, :4], labels, names[:4]),
        carried_columns=tuple(CarriedColumn(names[i], values[:, i], present) for i in range(4, 10)),
        panels=tuple((names[0], name) for name in names[1:]),
        ids=Identifiers("id", rows + 10**18, present),
    )
    page = opened(many)
    assert page.inner_text("h1") == "1,000 significant clumps"
    at_first = pixels(page)
    page.locator(CLUMPS).last.click()
    assert all(map(str.__ne__, pixels(page), at_first))


def test_rows_outside_a_view_are_counted(opened, full):
    table, labels = np.random.default_rng(0).normal(size=(500, 2)), np.repeat([0, -1], [50, 450])
    table[[0, 100, 101], 0] = 1e6
    page = opened(clumps_in(full.clumps, table, labels, "ab"))
    page.click(CLUMPS)
    said = page.inner_text(".panel figcaption").splitlines()
    assert said == ["3 rows lie outside this view", "1 of them in clump 0"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder", sorted((ROOT / "tests" / "saved").iterdir()), ids=lambda p: p.name
)
def test_a_saved_run(opened, folder):
    result = starfold.load(folder)
    page = opened(result)
    page.locator(".findings tbody tr").first.click()
    assert page.locator('.findings [aria-pressed="true"]').count() == 1
    assert "nan" not in page.inner_text("body").split()


def test_a_run_in_which_every_row_is_noise(opened, result):
    worlds, nothing = result.worlds, np.full_like(result.labels, -1)
    by_group = "group_recurrence", "group_recurrence_band", "property_median", "property_band"
    none = {name: getattr(worlds, name)[:0] for name in by_group}
    page = opened(
        replace(result, labels=nothing, worlds=replace(worlds, count_reference=0, **none))
    )
    page.locator("canvas").first.click()
    assert "Every row is noise" in page.inner_text("body") and page.evaluate(COLOURS) == [{}] * 6


def test_a_run_of_the_cpu_starfold(opened):
    page = opened(starfold.load(shared("reference", "digits_run")))
    assert "Fresh gap" in page.inner_text("body") and page.locator("canvas").count() == 0


def test_a_file_is_not_replaced_unasked(result, tmp_path):
    (path := tmp_path / "report.html").write_text("mine")
    with pytest.raises(FileExistsError):
        starfold.write_report(result, path)
    assert path.read_text() == "mine"
