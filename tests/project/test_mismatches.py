import re
import subprocess

import pytest

from dago_cli.project.git.incomplete import incomplete_checkout
from dago_cli.project.load.loader import load_project
from dago_cli.project.load.reports import report_on
from tests.support.projects import git, make_project, skill, write_files

UTIL = "skills/pdf/lib/util.py"


def problems(root):
    return {problem.path: problem for problem in report_on(root, None, also=lambda *_: ()).problems}


def settles(root, path):
    """For each line that the error on `path` prints, whether the project then has that path."""
    [error] = problems(root).values()
    assert (error.path, error.severity) == (path, "error")
    deployed = []
    for line in re.findall("add `(.*?)`", error.fix):
        project = load_project(write_files(root, {".dagoignore": line}))
        assert project.warnings == ()
        deployed.append(any(file.startswith(path) for file in project.spec.files))
    return deployed


def add_all(folder):
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add")


@pytest.fixture
def a(tmp_path):
    files = {"skills/pdf/SKILL.md": skill("pdf"), UTIL: "", "skills/pdf/lib/.keep": ""}
    root = make_project(tmp_path / "top/a", files, backend={"type": "sandbox"})
    add_all(root.parent)
    return root


@pytest.mark.parametrize("rule", ["lib/", "*.py", "a/skills/pdf/lib/*"])
def test_a_tracked_file_that_gitignore_leaves_out_is_named(a, rule):
    write_files(a, {"../.gitignore": f"# built\n{rule}\n", "skills/pdf/lib/untracked.py": ""})
    assert f"../.gitignore:2 (`{rule}`)" in problems(a)[UTIL].message
    assert settles(a, UTIL) == [True, False]


def test_one_line_settles_a_folder_unless_it_would_upload_an_untracked_file(a):
    add_all(write_files(a.parent, {"a/skills/pdf/lib/[x].py": ""}))
    write_files(a, {".gitignore": "lib/\n", "skills/pdf/lib/token.json": ""})
    assert list(problems(a)) == ["skills/pdf/lib/[x].py", UTIL]
    write_files(a, {"skills/pdf/lib/token.json": None, "skills/pdf/lib/__pycache__/x.pyc": ""})
    assert settles(a, "skills/pdf/lib") == [True, False]
    write_files(a, {".dagoignore": "!/skills/pdf/lib/"})
    assert len([path for path in load_project(a).spec.files if "/lib/" in path]) == 2


def test_an_ignored_tools_file_is_an_error_even_if_git_does_not_track_it(a):
    write_files(a, {".gitignore": "tools.json\n", "tools.json": {"tools": []}})
    assert settles(a, "tools.json") == [True, False]


def test_a_file_that_git_did_not_bring_is_not_taken_from_the_agent(a):
    lines = f"!/{UTIL}\n!/skills/pdf/lib/new.py\n!/skills/gone/lib/x.py\n!/skills/pdf/old.py\n"
    lines += "!skills/pdf/lib/\\[id].js\n!/skills/pdf/lib/*.ts\n"
    write_files(a, {".gitignore": "lib/\n", ".dagoignore": lines})
    assert set(problems(a)) == {"skills/pdf/lib/new.py", "skills/pdf/lib/[id].js"}


def test_the_rest_of_a_folder_is_named_when_one_file_is_brought_back(a):
    add_all(write_files(a.parent, {"a/skills/pdf/lib/x.py": "", "a/skills/pdf/lib/y.py": ""}))
    write_files(a, {".gitignore": "lib/\n", ".dagoignore": "!/skills/pdf/lib/x.py\ny.py\n"})
    assert list(problems(a)) == [UTIL]


@pytest.mark.parametrize(
    ("rule", "named"), [("lib/", "skills/csv/lib/x.py"), ("csv/", "skills/csv")]
)
def test_a_rule_that_reaches_into_a_submodule(a, rule, named):
    add_all(write_files(a / "skills/csv", {"SKILL.md": skill("csv"), "lib/x.py": ""}))
    add_all(a.parent)
    write_files(a.parent, {".gitignore": f"{rule}\n!/a/skills/pdf/lib/\n"})
    assert settles(a, named) == [True, False]


def test_a_linked_skill_is_named_by_its_path_in_the_project(a, link):
    link(a / "skills/csv", "../../shared")
    add_all(write_files(a.parent, {"shared/SKILL.md": skill("csv"), "shared/lib/x.py": ""}))
    write_files(a.parent, {".gitignore": "/shared/lib\n"})
    assert settles(a, "skills/csv/lib/x.py") == [True, False]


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
    assert ":1 (`private/`)" in problems(a)["skills/pdf/private/notes.md"].message
    assert settles(a, "skills/pdf/private/notes.md") == [False, True]


@pytest.mark.parametrize(
    ("rule", "files", "named", "deployed"),
    [
        ("node_modules/", ["pdf/node_modules/a/x", "pdf/node_modules/y"], "pdf/node_modules", []),
        ("mine/", ["mine/SKILL.md"], "mine/SKILL.md", [True]),
    ],
)
def test_one_line_leaves_out_a_folder_that_this_machine_hides(a, rule, files, named, deployed):
    write_files(a, {"../.git/info/exclude": rule, **{f"skills/{f}": skill("mine") for f in files}})
    assert settles(a, f"skills/{named}") == [False, *deployed]


def test_a_rule_that_hides_agent_json_too_does_not_excuse_a_credential(a):
    new = make_project(a.parent / "new", {"skills/a/SKILL.md": skill("a"), "skills/a/key.json": ""})
    write_files(a.parent, {".git/info/exclude": "*.json\n"})
    found = {path: problem.severity for path, problem in problems(new).items()}
    assert found == {"agent.json": "warning", "skills/a/key.json": "error"}


def test_a_hidden_file_is_not_uploaded_where_git_gives_no_answer(a, monkeypatch):
    write_files(a, {"../.git/info/exclude": "key.json\n", "skills/pdf/key.json": ""})
    monkeypatch.setenv("PATH", "")
    assert settles(a, "skills/pdf/key.json") == [False, True]


def test_an_ignored_file_is_not_removed_where_git_gives_no_answer(a, monkeypatch):
    monkeypatch.setenv("PATH", "")
    error = incomplete_checkout(load_project(write_files(a, {".gitignore": "lib/\n"})), [UTIL])
    _, leave_out = re.findall("add `(.*?)`", error.hint)
    assert not incomplete_checkout(load_project(write_files(a, {".dagoignore": leave_out})), [UTIL])


def test_clutter_that_a_global_file_hides_is_left_out_with_no_fuss(a, home):
    clutter = [".DS_Store", "__pycache__/x.pyc", "SKILL.md~", "#SKILL.md#", "x.swp", ".idea/x"]
    rules = ".DS_Store\n__pycache__/\n*~\n\\#*#\n*.swp\n.idea/\n*.log\nAGENTS.md\n"
    write_files(home, {".gitconfig": "[core]\nexcludesFile = ~/ignore\n", "ignore": rules})
    project = load_project(write_files(a, {f"skills/pdf/{name}": "" for name in clutter}))
    assert {*project.spec.files} == {"AGENTS.md", "skills/pdf/SKILL.md", UTIL}
    assert project.warnings == ()


def test_a_project_that_is_hidden_whole_gets_no_warning(a):
    write_files(a.parent, {".git/info/exclude": "scratch/\n"})
    assert not problems(make_project(a.parent / "scratch", {"skills/a/SKILL.md": skill("a")}))


def test_git_is_not_started_without_cause(a, home, monkeypatch):
    for name in ("GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"):
        monkeypatch.delenv(name, raising=False)
    write_files(home, {".gitconfig": "[core]\nexcludesFile = ~/ignore\n", "ignore": "*.swp\n"})
    write_files(a, {".gitignore": "*.log\n__pycache__/\n", "skills/pdf/__pycache__/x.pyc": ""})
    monkeypatch.delattr(subprocess, "run")
    assert UTIL in load_project(a).spec.files
