"""The supported versions are bounded, and every place that names them agrees."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


@pytest.mark.parametrize("name", ["numba", "llvmlite"])
def test_the_compiler_is_held_to_the_locked_release(name):
    [allowed] = [need.specifier for need in map(Requirement, PROJECT["dependencies"]) if need.name == name]
    lines = (ROOT / "requirements.lock").read_text("utf-8").splitlines()
    [locked] = [Version(line.split("==")[1]) for line in lines if line.startswith(f"{name}==")]
    assert locked in allowed
    assert f"{locked.major}.{locked.minor + 1}" not in allowed


@pytest.mark.parametrize("file", ["README.md", ".ci/run"])
def test_uv_is_told_the_supported_pythons_where_it_ignores_the_project(file):
    assert "3.99" not in SpecifierSet(PROJECT["requires-python"])
    commands = [line for line in (ROOT / file).read_text("utf-8").splitlines() if "--no-project" in line]
    assert commands
    assert all(f"--python '{PROJECT['requires-python']}'" in command for command in commands)
