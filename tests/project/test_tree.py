import os
import random

import pytest

from dago_cli.core.files import MAX_AGENT_BYTES
from dago_cli.project.ignore.patterns import exact_pattern, parse_patterns
from dago_cli.project.load import tree
from dago_cli.project.load.loader import load_project
from tests.support.projects import git, make_project, skill, write_files

A = {"skills/a/SKILL.md": skill("a")}


def extra_files(root):
    return set(load_project(root).spec.files) - {"AGENTS.md", *A}


def test_what_is_left_out_and_why(repo):
    write_files(repo, {".gitignore": "# logs\n*.log\nbuild/\n"})
    names = ["a/.env", "a/Thumbs.db", "a/__pycache__/x.pyc", "a/build/x", "a/x.log", "a/x.txt"]
    files = {f"skills/{name}": "" for name in [*names, "README.md"]}
    root = make_project(repo / "bots/one", {**A, **files, ".dagoignore": "\ufeff*.txt\r\n"})
    assert extra_files(root) == set()
    assert {entry.path: entry.reason for entry in load_project(root).left_out} == {
        "skills/README.md": "not part of a skill or a subagent",
        "skills/a/.env": "hidden",
        "skills/a/Thumbs.db": "OS or Python litter",
        "skills/a/__pycache__/": "OS or Python litter",
        "skills/a/build/": "ignored by ../../.gitignore:3",
        "skills/a/x.log": "ignored by ../../.gitignore:2",
        "skills/a/x.txt": "ignored by .dagoignore:1",
    }


@pytest.mark.parametrize(
    ("line", "back"),
    [
        ("!*.log", {"skills/a/x.log"}),
        ("!.env", {"skills/a/.env"}),
        ("!/skills/README.md", {"skills/README.md"}),
        ("!skills/a/", set()),
        ("!build/", {"skills/a/build/x.log2", "skills/a/build/y"}),
        ("!/skills/a/build/y", {"skills/a/build/y"}),
        ("!**/build/y", {"skills/a/build/y"}),
        ("!y", set()),
        ("!.git\n!skills/a/.git/config", set()),
    ],
)
def test_dagoignore_brings_back_only_what_it_names(root, line, back):
    names = ["x.log", ".env", "build/x.log2", "build/y", "build/.z", ".git/config"]
    write_files(root, {f"skills/a/{name}": "" for name in names} | {"skills/README.md": ""})
    write_files(root, {**A, ".gitignore": "*.log\nbuild\n!.env\n", ".dagoignore": line})
    assert extra_files(root) == back


def test_a_project_in_an_ignored_or_hidden_folder_is_whole(repo):
    write_files(repo, {".gitignore": "scratch/\n.tmp/*\n"})
    root = make_project(repo / ".tmp/scratch/one", {**A, "skills/a/x": ""})
    assert extra_files(root) == {"skills/a/x"}


def test_a_required_file_that_is_ignored_is_an_error(root, errors):
    found = errors(write_files(root, {**A, ".gitignore": "*.md\n"}))
    assert [problem.path for problem in found] == ["AGENTS.md", "skills/a/SKILL.md"]
    assert "`!/AGENTS.md`" in found[0].fix


@pytest.mark.parametrize("line", ["skills/a", "skills/a/", "skills/a/*", "skills/a/**"])
def test_a_whole_skill_can_be_ignored(root, line):
    write_files(root, {**A, ".dagoignore": line})
    assert list(load_project(root).spec.files) == ["AGENTS.md"]


@pytest.mark.slow
def test_ignoring_agrees_with_git(tmp_path):
    rng = random.Random(7)
    names = ["a", "b", "ab", "c.md"]
    globs = [*names, "*", "**", "a*", "?", "*.md", "[ab]", "[!a]", "[^b]*", "\\a", "*b*"]
    paths = [f"{x}/{y}/{z}" for x in names[:2] for y in names[:3] for z in names]
    paths += ["c.md", "ab", "a/c.md"]
    root = make_project(tmp_path, A | {f"skills/a/{path}": "" for path in paths})
    git(root, "init")

    def line():
        body = "/".join(rng.choices(globs, k=rng.choice([1, 1, 2, 3])))
        return rng.choice(["", "", "!", "/", "!/"]) + body + rng.choice(["", "", "/", " "])

    for _ in range(60):
        rules = "\n".join(line() for _ in range(rng.randint(1, 4))) + "\n!/SKILL.md\n"
        write_files(root, {"skills/a/.gitignore": rules})
        listed = git(root, "ls-files", "--others", "--exclude-standard", "skills").split()
        assert extra_files(root) == set(listed) - {"skills/a/.gitignore", *A}, rules


@pytest.mark.parametrize("name", ["a*", "[x]", "#a", "!a", "a ", "a?b", "[^a]", "**"])
def test_an_exact_pattern_matches_only_its_path(name):
    [pattern] = parse_patterns(exact_pattern(f"d/{name}"))
    assert pattern.matches(["d", name], False)
    assert not any(pattern.matches(["d", other], False) for other in ["a", "x", "b", "a-b"])


def test_links_inside_the_repository_are_followed_and_their_targets_filtered(repo, link):
    shared = {"common/a/SKILL.md": skill("a"), "common/a/cache": "", "common/note": "hi"}
    write_files(
        repo, {**shared, ".env": "", "private/x": "", ".gitignore": "/common/a/cache\nprivate"}
    )
    root = make_project(repo / "one")
    link(root / "skills/a", "../../common/a")
    for name, target in {"n": "../note", "e": "../../.env", "p": "../../private/x"}.items():
        link(repo / "common/a" / name, target)
    link(repo / "common/a/g", "../../.git")
    project = load_project(root)
    assert project.spec.files["skills/a/n"] == b"hi"
    assert extra_files(root) == {"skills/a/n"}
    assert len(project.left_out) == 4


@pytest.mark.parametrize(
    ("target", "words"),
    [("gone", "dangles"), ("x", "loops"), ("..", "loops"), ("../../../out", "outside the project")],
)
def test_bad_links(root, errors, link, target, words):
    write_files(root, {**A, "../out": "private"})
    link(root / "skills/a/x", target)
    [problem] = errors(root)
    assert (problem.path, words in problem.message) == ("skills/a/x", True)
    assert extra_files(write_files(root, {".dagoignore": "x"})) == set()


def test_agent_json_cannot_be_a_link_to_outside(root, errors, link):
    (root / "agent.json").rename(root.parent / "out.json")
    link(root / "agent.json", "../out.json")
    assert [problem.message for problem in errors(root)] == ["The link leads outside the project."]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no pipes here")
def test_a_pipe_is_never_opened(root):
    os.mkfifo(write_files(root, A) / "skills/a/pipe")
    assert load_project(root).left_out[0].reason == "not a regular file"


def test_too_many_bytes_are_refused_before_any_file_is_read(root, errors):
    write_files(root, {"skills/a/SKILL.md": "broken", "skills/a/big": ""})
    os.truncate(root / "skills/a/big", MAX_AGENT_BYTES)
    [problem] = errors(root)
    assert (problem.path, "25 MiB" in problem.message) == ("skills/a/big", True)


def test_the_file_limit(root, errors, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILES", 3)
    assert len(load_project(write_files(root, {**A, "skills/a/1": ""})).spec.files) == 3
    assert "3 files" in errors(write_files(root, {"skills/a/2": ""}))[0].message


def test_the_depth_limit(root, errors):
    assert len(extra_files(write_files(root, {**A, "skills/a/" + "d/" * 29 + "f": ""}))) == 1
    assert "32 levels" in errors(write_files(root, {"skills/a/" + "d/" * 30 + "f": ""}))[0].message


@pytest.mark.parametrize("path", ["skills", "skills/a", "subagents/a"])
@pytest.mark.parametrize("loops", [False, True])
def test_a_broken_link_in_the_place_of_a_folder_is_no_stray_file(root, errors, link, path, loops):
    link(root / path, path.rpartition("/")[2] if loops else "../gone")
    assert [problem.path for problem in errors(root)] == [path]
    assert extra_files(write_files(root, {".dagoignore": f"/{path}/"})) == set()


def test_a_skill_linked_into_a_hidden_folder_is_an_error_with_its_fix(root, link, errors):
    write_files(root, {".claude/skills/a/SKILL.md": skill("a")})
    link(root / "skills/a", "../.claude/skills/a")
    [error] = errors(root)
    assert (error.path, error.fix.split("`")[1::2]) == ("skills/a", ["!/skills/a", "/skills/a"])
    assert not load_project(write_files(root, {".dagoignore": "/skills/a"})).warnings
    project = load_project(write_files(root, {".dagoignore": "!/skills/a"}))
    assert (set(project.spec.files), project.warnings) == ({"AGENTS.md", *A}, ())
