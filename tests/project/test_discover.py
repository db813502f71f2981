import shutil

import pytest

from dago_cli.project.load.discover import find_projects, folders_sharing_id
from dago_cli.project.load.loader import load_ref
from tests.support.projects import git, make_project, write_files

NOT_PROJECTS = ["a/subagents/s", "a/skills/k/example", ".old/a", "build/a"]


@pytest.fixture
def copied(tmp_path):
    """A repository in which every agent.json has the same id."""
    git(tmp_path, "init")
    write_files(tmp_path, {".gitignore": "build/\n"})
    for name in ["a", "a/more", "skills/b", *NOT_PROJECTS]:
        make_project(tmp_path / name, extras={"dago_deployment_id": "same"})
    return tmp_path


def test_only_real_projects_are_found(copied):
    assert find_projects(copied) == [copied / "a", copied / "a/more", copied / "skills/b"]
    assert find_projects(copied / "build") == [copied / "build/a"]


@pytest.mark.parametrize("has_git", [True, False])
def test_copies_are_found_with_or_without_git(copied, monkeypatch, has_git):
    make_project(copied / "gone", extras={"dago_deployment_id": "same"})
    make_project(copied / "other")
    write_files(copied, {"broken/agent.json": "{"})
    git(copied, "add", "gone", ".old")
    shutil.rmtree(copied / "gone")
    if not has_git:
        monkeypatch.setenv("PATH", "")
    assert folders_sharing_id(load_ref(copied / "a")) == [copied / "a/more", copied / "skills/b"]
