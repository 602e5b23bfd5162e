"""The manual's examples run: every `python` block, and the commands in every `sh` block."""

import re
import runpy
import shlex

import pyarrow.parquet as pq
import pytest

import starfold_gpu as starfold
from tests.helpers import ROOT, run_command, shared

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text())


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples(page, tmp_path, monkeypatch, cpu):
    """The tutorial's table is thinned out, to be quick."""
    field = pq.read_table(shared("data", "gaia_cluster_field.parquet"))
    pq.write_table(field[::60], tmp_path / "field.parquet")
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
