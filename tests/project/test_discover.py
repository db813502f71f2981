import shutil

import pytest

from dago_cli.project.discover import find_projects, folders_sharing_id
from dago_cli.project.git import Provenance, provenance
from dago_cli.project.load import load_ref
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


def test_provenance(tmp_path, monkeypatch):
    root, unknown = make_project(tmp_path / "a"), Provenance(None, False, None)
    assert provenance(load_ref(root)) == unknown
    git(tmp_path, "init")
    assert provenance(load_ref(root)) == unknown
    git(tmp_path, "add", "a")
    git(tmp_path, "commit", "-m", "Add")
    head = git(tmp_path, "rev-parse", "HEAD")
    write_files(tmp_path, {"elsewhere": ""})
    assert provenance(load_ref(root)) == Provenance(head, False, "tester")
    write_files(root, {"new": ""})
    assert provenance(load_ref(root)).dirty
    monkeypatch.setenv("PATH", "")
    assert provenance(load_ref(root)) == unknown
