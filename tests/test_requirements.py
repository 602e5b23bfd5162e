"""The libraries whose next release could break a run, or change its answer."""

import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.helpers import ROOT


def allowed_versions(name):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    return {own.name: own.specifier for own in map(Requirement, project["dependencies"])}[name]


def test_numba_has_a_ceiling_and_leaves_room_for_cuml():
    allowed = allowed_versions("numba")
    assert metadata.version("numba") in allowed and "0.64.0" in allowed
    assert "0.99" not in allowed


@pytest.mark.parametrize("step", [-1, 1])
def test_optuna_is_held_to_one_release(step):
    allowed, installed = allowed_versions("optuna"), Version(metadata.version("optuna"))
    assert installed in allowed and f"{installed.major}.{installed.minor + step}" not in allowed
