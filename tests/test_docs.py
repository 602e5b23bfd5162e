"""The manual's examples run: every `python` block, and the commands in every `sh` block."""

import re
import runpy
import shlex

import numpy as np
import pyarrow.parquet as pq
import pytest

import starfold_gpu as starfold
from tests.helpers import ROOT, run_command, shared

MOTION = (-2.80, -1.07)  # of NGC 103, in mas/yr
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text())


def thinned_field():
    """To be quick: one star in 60, and one in 4 of the bright ones that move with the cluster."""
    field = pq.read_table(shared("data", "gaia_cluster_field.parquet"))
    pm_ra, pm_dec, magnitude = (field[name].to_numpy() for name in ("pmRA", "pmDE", "Gmag"))
    moving = (np.hypot(pm_ra - MOTION[0], pm_dec - MOTION[1]) < 0.2) & (magnitude < 17)
    return field.filter(np.arange(len(field)) % np.where(moving, 4, 60) == 0)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples(page, tmp_path, monkeypatch, cpu):
    pq.write_table(thinned_field(), tmp_path / "field.parquet")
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
    if page.name == "tutorial.md":
        motion = [np.median(np.asarray(names["members"][name])) for name in ("pmRA", "pmDE")]
        assert len(names["members"]) > 20 and motion == pytest.approx(MOTION, abs=0.05)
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
