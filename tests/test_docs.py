"""The manual's examples run: every `python` block, and the commands in every `sh` block."""

import re
import runpy
import shlex

import pytest
from matplotlib import pyplot

import starfold_gpu as starfold
from tests.helpers import ROOT, run_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text())


def check_the_cluster(names):
    assert names["moving"].n_clumps == 1 and "independent evidence" in starfold.summary(
        names["moving"]
    )
    assert min(names["marks"].completeness) > 0.9 and min(names["marks"].purity) > 0.9
    assert (starfold.load("cluster").labels == names["found"].labels).all()


def check_the_populations(names):
    result, population = names["result"], names["stars"]["population"]
    assert result.verdict == "supported" and result.significant.tolist() == [True] * 3
    assert starfold.compare_labels(result, population).accuracy > 0.99
    assert result.explain(1)["column"][0] == "mg_fe"
    assert (starfold.load("run1").labels == result.labels).all()


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples(page, tmp_path, monkeypatch, cpu):
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, (language, text) in enumerate(blocks(page)):
        if language == "python":
            (script := tmp_path / f"example_{number}.py").write_text(text)
            names = runpy.run_path(str(script), names, "__main__")
        else:
            for line in re.findall(r"(?m)\bstarfold-gpu (\w.*)$", text.replace("\\\n", "")):
                done = run_command(*shlex.split(line, comments=True))
                assert done.code == 0, done.errors
    pyplot.close("all")
    if page.name == "tutorial-cluster.md":
        check_the_cluster(names)
    if page.name == "tutorial-populations.md":
        check_the_populations(names)
    if page.name == "kernels.md":
        assert (names["run"](cpu) == 10).all()


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_option_is_described():
    text = (ROOT / "docs" / "api.md").read_text()
    for owner in (starfold.Config, starfold.Space):
        assert [name for name in owner.__dataclass_fields__ if f"`{name}`" not in text] == []


def test_the_reference_lists_every_public_name():
    text = "".join(page.read_text() for page in (ROOT / "docs" / "reference").glob("*.rst"))
    listed = re.findall(r"(?m)^\.\. auto\w+:: (?:starfold_gpu\.)?(\w+)", text)
    assert sorted(listed) == sorted(starfold.__all__)


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", PAGES[0].read_text()))
    assert linked == {page.name for page in PAGES[1:]} - {"index.md"}
