import subprocess

import pytest

from dago_cli.project.load import load_project
from tests.support.projects import git, make_project, skill, write_files

UTIL = "skills/pdf/lib/util.py"


def warnings(root):
    return {problem.path: problem for problem in load_project(root).warnings}


def add_all(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add")


@pytest.fixture
def a(tmp_path):
    files = {"skills/pdf/SKILL.md": skill("pdf"), UTIL: "", "skills/pdf/lib/.keep": ""}
    root = make_project(tmp_path / "top/a", files)
    add_all(root.parent)
    return root


@pytest.mark.parametrize("rule", ["lib/", "*.py", "a/skills/pdf/lib/*"])
def test_a_tracked_file_that_gitignore_leaves_out_is_named(a, rule):
    write_files(a, {"../.gitignore": f"# built\n{rule}\n", "skills/pdf/lib/untracked.py": ""})
    assert UTIL not in load_project(a).spec.files
    [warning] = warnings(a).values()
    assert warning.path == UTIL
    assert f"../.gitignore:2 (`{rule}`)" in warning.message
    assert f"`!/{UTIL}`" in warning.fix
    write_files(a, {".dagoignore": f"!/{UTIL}\n"})
    assert (UTIL in load_project(a).spec.files, warnings(a)) == (True, {})
    write_files(a, {".dagoignore": f"/{UTIL}\n"})
    assert (UTIL in load_project(a).spec.files, warnings(a)) == (False, {})


def test_the_rest_of_a_folder_is_named_when_one_file_is_brought_back(a):
    add_all(write_files(a.parent, {"a/skills/pdf/lib/x.py": "", "a/skills/pdf/lib/y.py": ""}))
    write_files(a, {".gitignore": "lib/\n", ".dagoignore": "!/skills/pdf/lib/x.py\ny.py\n"})
    assert list(warnings(a)) == [UTIL]


@pytest.mark.parametrize(
    ("rule", "named"), [("lib/", ["lib/x.py"]), ("csv/", ["SKILL.md", "lib/x.py"])]
)
def test_a_rule_that_reaches_into_a_submodule(a, rule, named):
    add_all(write_files(a / "skills/csv", {"SKILL.md": skill("csv"), "lib/x.py": ""}))
    add_all(a.parent)
    write_files(a.parent, {".gitignore": f"{rule}\n!/a/skills/pdf/lib/\n"})
    assert list(warnings(a)) == [f"skills/csv/{name}" for name in named]


def test_a_linked_skill_is_named_by_its_path_in_the_project(a, link):
    link(a / "skills/csv", "../../shared")
    add_all(write_files(a.parent, {"shared/SKILL.md": skill("csv"), "shared/lib/x.py": ""}))
    write_files(a.parent, {".gitignore": "/shared/lib\n"})
    assert list(warnings(a)) == ["skills/csv/lib/x.py"]
    assert not warnings(write_files(a, {".dagoignore": "!/skills/csv/lib/x.py\n"}))


@pytest.mark.parametrize("place", ["info/exclude", "default", "named", "included"])
def test_a_deployed_file_that_only_this_machine_hides_is_named(a, home, monkeypatch, place):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / ".config"))
    rules, setting = "private/\n*.py\n", "[core]\n\texcludesfile = ~/.gitignore # mine\n"
    files = {
        "info/exclude": {a.parent / ".git/info/exclude": rules},
        "default": {".config/git/ignore": rules},
        "named": {".gitconfig": setting, ".gitignore": rules},
        "included": {".gitconfig": "[include]\npath = b\n", "b": setting, ".gitignore": rules},
    }
    write_files(home, files[place])
    write_files(a, {"skills/pdf/private/notes.md": "", "skills/pdf/new.md": ""})
    [warning] = warnings(a).values()
    assert warning.path == "skills/pdf/private/notes.md"
    assert warning.path in load_project(a).spec.files
    assert ":1 (`private/`)" in warning.message
    for line in (f"/{warning.path}", f"!/{warning.path}"):
        assert not warnings(write_files(a, {".dagoignore": line}))


def test_a_project_that_is_hidden_whole_gets_no_warning(a):
    write_files(a.parent, {".git/info/exclude": "scratch/\n"})
    assert not warnings(make_project(a.parent / "scratch", {"skills/a/SKILL.md": skill("a")}))


def test_git_is_not_started_without_cause(a, home, monkeypatch):
    for name in ("GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"):
        monkeypatch.delenv(name, raising=False)
    write_files(home, {".gitconfig": "[core]\nexcludesFile = ~/ignore\n", "ignore": "*.swp\n"})
    write_files(a, {".gitignore": "*.log\n__pycache__/\n", "skills/pdf/__pycache__/x.pyc": ""})
    monkeypatch.delattr(subprocess, "run")
    assert UTIL in load_project(a).spec.files
