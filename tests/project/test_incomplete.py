import shutil

import pytest

from dago_cli.project.git.incomplete import incomplete_checkout
from dago_cli.project.load.loader import load_project
from tests.support.projects import git, make_project, skill, write_files

pytestmark = pytest.mark.slow

PDF, NOTES, CSV = "skills/pdf/SKILL.md", "skills/own/docs/notes.md", "skills/csv/SKILL.md"
LINKED = "skills/shared/docs/notes.md"


@pytest.fixture
def top(tmp_path):
    """A whole checkout of the project `a`, whose skill `csv` is a submodule."""
    vendor = write_files(tmp_path / "vendor", {"SKILL.md": skill("csv")})
    files = {PDF: skill("pdf"), "skills/own/SKILL.md": skill("own"), NOTES: "Notes\n"}
    top = make_project(tmp_path / "top/a", files).parent
    for folder in (vendor, top):
        git(folder, "init")
        git(folder, "add", ".")
        git(folder, "commit", "-m", "Start")
    git(top, "-c", "protocol.file.allow=always", "submodule", "add", vendor, "a/skills/csv")
    git(top, "commit", "-m", "Add a skill")
    return top


@pytest.fixture(params=["git answers", "git refuses"])
def judged(request, monkeypatch):
    """The paths whose removal is refused, and why."""

    def judge(root, *removed):
        with monkeypatch.context() as patch:
            if request.param == "git refuses":
                patch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
            error = incomplete_checkout(load_project(root), removed)
        return error and (error.details["paths"], error.message.partition("because ")[2])

    return judge


@pytest.mark.parametrize(
    "patterns",
    [["--cone", "a/skills/own/other"], ["--no-cone", "/*", "!pdf/", "!docs"]],
    ids=["cone", "no cone"],
)
def test_a_sparse_checkout_removes_nothing(top, judged, patterns):
    git(top, "sparse-checkout", "set", *patterns)
    found = judged(top / "a", PDF, NOTES, "skills/own/gone.md")
    assert found == ([NOTES, PDF], "the checkout is sparse.")
    write_files(top, {"a/.dagoignore": "skills/pdf/\n"})
    assert judged(top / "a", PDF) is None


def test_a_linked_skill_can_be_sparse_too(top, judged, link):
    write_files(top, {"shared/SKILL.md": skill("shared"), "shared/docs/notes.md": ""})
    link(top / "a/skills/shared", "../../shared")
    git(top, "add", ".")
    git(top, "commit", "-m", "Share")
    git(top, "sparse-checkout", "set", "--cone", "a", "shared/other")
    assert judged(top / "a", LINKED) == ([LINKED], "the checkout is sparse.")


def test_a_worktree_is_sparse_by_itself(top, judged):
    git(top, "worktree", "add", "../second", "HEAD~")
    git(top.parent / "second", "sparse-checkout", "set", "--cone", "a/skills/own")
    assert judged(top.parent / "second/a", PDF) == ([PDF], "the checkout is sparse.")
    shutil.rmtree(top / "a/skills/pdf")
    assert judged(top / "a", PDF) is None


def test_a_whole_checkout_removes_what_was_removed(top, judged):
    git(top, "sparse-checkout", "set", "--cone", "a/skills/own")
    git(top, "sparse-checkout", "disable")
    shutil.rmtree(top / "a/skills/pdf")
    assert judged(top / "a", PDF, "skills/csv/gone.md") is None
    git(top, "rm", "a/skills/csv")
    assert judged(top / "a", CSV) is None


@pytest.mark.parametrize("left", ["nothing", "litter", ".git"])
def test_a_submodule_that_is_not_checked_out_removes_nothing(top, judged, left):
    folder = top / "a/skills/csv"
    (folder / "SKILL.md").unlink()
    if left == ".git":
        (top / ".git/modules/a/skills/csv/index").unlink()
    else:
        shutil.rmtree(folder)
    if left == "litter":
        write_files(folder, {".DS_Store": ""})
    assert judged(top / "a", CSV) == ([CSV], "a submodule is not checked out.")


def test_where_git_refuses_an_empty_submodule_is_told_by_gitmodules(top, errors, monkeypatch):
    git(top.parent, "clone", "top", "clone")
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    [problem] = errors(top.parent / "clone/a")
    assert (problem.path, "git submodule update" in problem.fix) == ("skills/csv", True)


def test_a_folder_outside_git_is_taken_as_it_is(root):
    write_files(root, {".gitmodules": '[submodule "csv"]\n\tpath = skills/csv\n'})
    (root / "skills/csv").mkdir(parents=True)
    assert incomplete_checkout(load_project(root), [CSV]) is None
