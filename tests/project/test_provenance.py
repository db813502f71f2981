import pytest

from dago_cli.project.git.repository import Provenance, actor, provenance
from dago_cli.project.load.loader import load_project, load_ref
from tests.support.projects import git, make_project, skill, write_files

NAMES = ("GITHUB_TRIGGERING_ACTOR", "GITHUB_ACTOR", "GITLAB_USER_LOGIN", "USER", "USERNAME")


def commit(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Save")


def uncommitted(root, env=None):
    return list(provenance(load_project(root, env=env)).uncommitted)


@pytest.fixture
def top(tmp_path, link):
    """A committed repository whose project `a` links to a shared skill."""
    top = tmp_path / "top"
    make_project(top / "a", {"skills/own/SKILL.md": skill("own")})
    shared = {"shared/pdf/SKILL.md": skill("pdf"), "shared/pdf/notes.md": "Notes\n"}
    write_files(top, shared | {"dago.toml": "[env.prod]\n", ".gitignore": "*.log\n"})
    link(top / "a/skills/pdf", "../../shared/pdf")
    git(top, "init")
    commit(top)
    return top


def test_the_commit_is_known_only_if_git_tells_it(tmp_path, monkeypatch):
    root, unknown = make_project(tmp_path / "a"), Provenance(None)
    assert provenance(load_ref(root)) == unknown
    git(tmp_path, "init")
    assert provenance(load_project(root)) == unknown
    commit(tmp_path)
    assert provenance(load_ref(root)) == Provenance(git(tmp_path, "rev-parse", "HEAD"))
    write_files(root, {"new": ""})
    assert provenance(load_ref(root)).dirty
    monkeypatch.setenv("PATH", "")
    assert provenance(load_project(root)) == unknown


@pytest.mark.parametrize(
    "change",
    [
        {"shared/pdf/notes.md": "Edited\n"},
        {"shared/pdf/notes.md": None},
        {"shared/pdf/new file.md": "New\n"},
        {"dago.toml": '[env.prod]\nworkspace = "other"\n'},
        {"a/agent.prod.json": {}},
        {".dagoignore": "notes.md\n"},
    ],
    ids=str,
)
def test_dirty_covers_all_that_shapes_a_deploy(top, change):
    write_files(top, change)
    assert uncommitted(top / "a", "prod") == list(change)


def test_a_gitignore_that_leaves_something_out_counts(top):
    write_files(top, {".gitignore": "*.bak\n", "a/skills/own/run.bak": ""})
    assert uncommitted(top / "a") == [".gitignore"]


def test_what_is_not_deployed_is_not_dirty(top):
    other = {"shared/other/SKILL.md": "", "dago.toml": "", ".gitignore": "*.tmp\n"}
    write_files(top, other | {"a/skills/own/.x.tmp": ""})
    assert uncommitted(top / "a") == []


def test_a_deployed_file_that_git_ignores_is_dirty(top):
    commit(write_files(top, {"a/.dagoignore": "!*.log\n!a.txt\n"}))
    write_files(top, {".git/info/exclude": "*.txt\n", "shared/pdf/a.txt": ""})
    write_files(top, {"a/skills/own/run.log": ""})
    assert uncommitted(top / "a") == ["a/skills/own/run.log", "shared/pdf/a.txt"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_overlook_is_dirty(top, flag):
    git(top, "update-index", flag, "a/AGENTS.md", "shared/pdf/notes.md")
    write_files(top, {"a/AGENTS.md": "Edited\n"})
    assert uncommitted(top / "a") == ["a/AGENTS.md"]


def test_a_link_on_the_way_to_a_skill_counts(top, link):
    write_files(top, {"v2/pdf/SKILL.md": skill("pdf")})
    (top / "shared").rename(top / "v1")
    link(top / "shared", "v1")
    commit(top)
    assert uncommitted(top / "a") == []
    (top / "shared").unlink()
    link(top / "shared", "v2")
    assert uncommitted(top / "a") == ["shared"]


def test_a_skill_in_a_submodule_is_committed_when_both_repositories_hold_it(top, link):
    vendor = write_files(top / "vendor", {"csv/SKILL.md": skill("csv"), "README.md": ""})
    git(vendor, "init")
    commit(vendor)
    link(top / "a/skills/csv", "../../vendor/csv")
    commit(top)
    write_files(vendor, {"README.md": "Not deployed\n"})
    assert uncommitted(top / "a") == []
    write_files(vendor, {"csv/SKILL.md": skill("csv", "Edited\n")})
    assert uncommitted(top / "a") == ["vendor/csv/SKILL.md"]
    commit(vendor)
    assert uncommitted(top / "a") == ["vendor"]


def test_more_links_than_fit_on_a_command_line(top, link):
    for number in range(120):
        write_files(top, {f"pages/{number}.md": "Page\n"})
        link(top / f"a/skills/own/{number}.md", f"../../../pages/{number}.md")
    commit(top)
    write_files(top, {"pages/7.md": "Edited\n", "pages/unused.md": ""})
    assert uncommitted(top / "a") == ["pages/7.md"]


def test_the_actor_is_whoever_runs_dago_or_nobody(monkeypatch):
    for name in (*NAMES, "LOGNAME"):
        monkeypatch.setenv(name, "")
    assert actor() is None
    for name in reversed(NAMES):
        monkeypatch.setenv(name, name.lower())
        assert actor() == name.lower()
