import pytest

from dago_cli.project.load.loader import load_project
from tests.support.projects import git, make_project, skill, write_files

LINKS = {
    ".dagoignore": "../common/ignore",
    "AGENTS.md": "CLAUDE.md",
    "skills/a": "../../common/a",
    "skills/b/notes.md": "../../../common/a/SKILL.md",
    "skills/gone": "../../common/gone",
}
REAL = {
    "CLAUDE.md": "Be brief.\n",
    "../common/a/SKILL.md": skill("a"),
    "../common/ignore": "*.log\n",
    "skills/b/SKILL.md": skill("b"),
}


def test_links_that_git_checked_out_as_text_are_errors(tmp_path, errors):
    files = REAL | LINKS | {"skills/b/default": "SKILL.md", "skills/README.md": "../CLAUDE.md"}
    root = make_project(tmp_path / "origin/one", files)
    git(root.parent, "init")
    git(root, "add", "..")
    for path in (*LINKS, "skills/README.md"):
        entry = f"120000,{git(root, 'hash-object', path)},one/{path}"
        git(root.parent, "update-index", "--cacheinfo", entry)
    git(root, "commit", "-m", "Start")
    git(tmp_path, "clone", "-c", "core.symlinks=false", "origin", "clone")
    found = errors(tmp_path / "clone/one")
    assert [problem.path for problem in found] == list(LINKS)
    assert all("core.symlinks=true" in problem.fix for problem in found)


def test_without_git_a_link_is_told_by_its_looks(root, errors):
    write_files(root, {"common/a/SKILL.md": skill("a"), "skills/a": "../common/a"})
    assert [problem.path for problem in errors(root)] == ["skills/a"]
    assert load_project(write_files(root, {".dagoignore": "skills/a/\n"})).left_out


@pytest.mark.parametrize(
    "content", ["SKILL.md\n", "note", "../nothing", "/", ".", b"\xff", "a" * 255]
)
def test_a_short_file_is_a_file(root, content):
    write_files(root, {"skills/a/SKILL.md": skill("a"), "skills/a/note": content})
    assert "skills/a/note" in load_project(root).spec.files


@pytest.mark.parametrize("path", ["skills", "skills/a"])
def test_a_submodule_that_is_not_checked_out_is_an_error(root, errors, path):
    git(write_files(root, {".gitmodules": ""}), "init")
    (root / path).mkdir(parents=True)
    assert list(load_project(root).spec.files) == ["AGENTS.md"]
    git(root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},{path}")
    [problem] = errors(root)
    assert (problem.path, "git submodule update" in problem.fix) == (path, True)


def test_an_lfs_pointer_is_an_error_and_a_page_about_one_is_not(root, errors):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 9\n"
    write_files(root, {"skills/a/SKILL.md": skill("a", pointer), "skills/a/logo.png": pointer})
    assert [problem.path for problem in errors(root)] == ["skills/a/logo.png"]
