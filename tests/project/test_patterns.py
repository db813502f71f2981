import os
import random
import subprocess

import pytest

from dago_cli.project.ignore.patterns import MAX_RULES, Patterns
from dago_cli.project.load.loader import load_project
from tests.support.projects import git, skill, write_files

CLASSES = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit odd".split()  # noqa: SIM905
IN_BRACKETS = [*"ab1A-]![^:/\\. é", "a-c", "c-a", "0-9", "\\]", *(f"[:{c}:]" for c in CLASSES)]
OUTSIDE = [*"aaab1.A-!#]^ é[\\", "*", "*", "*", "?", "?", "\\*", "\\ ", "\\\\", "\\a", "\\[", "\\/"]
A = {"skills/a/SKILL.md": skill("a")}


def random_glob(rng):
    if rng.random() < 0.15:
        return rng.choice(["**", "**", "***"])
    glob = ""
    for _ in range(rng.randint(1, 3)):
        inside = "".join(rng.choices(IN_BRACKETS, k=rng.randint(1, 3)))
        bracket = f"[{rng.choice(['', '', '!', '^'])}{inside}]"
        glob += bracket if rng.random() < 0.35 else rng.choice(OUTSIDE)
    # Versions of git disagree about two stars beside anything but a slash.
    return "*" if "**" in glob else glob


def random_line(rng):
    body = "/".join(random_glob(rng) for _ in range(rng.choice([1, 1, 1, 2, 3])))
    return rng.choice(["", "", "!", "/", "!/"]) + body + rng.choice(["", "", "", "/", " ", "\r"])


@pytest.mark.skipif(os.name == "nt", reason="git for Windows reads these names as paths")
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.slow
def test_the_same_line_decides_as_in_git_check_ignore(tmp_path, seed):
    rng, files, paths = random.Random(seed), {}, []
    for folder in map(str, range(400)):
        files[folder] = "\n".join(random_line(rng) for _ in range(rng.randint(1, 5)))
        for _ in range(40):
            sizes = rng.choices([1, 1, 2, 3], k=rng.choice([1, 1, 2, 3]))
            parts = ["".join(rng.choices("aaabc1.A-![]^*\\ é\t", k=size)) for size in sizes]
            if not {".", ".."} & set(parts):
                paths.append([folder, *parts])
    write_files(tmp_path, {f"{folder}/.gitignore": text for folder, text in files.items()})
    git(tmp_path, "init")
    command = ["git", "-c", "core.ignoreCase=false", "check-ignore", "-vnz", "--stdin"]
    names = "\0".join(map("/".join, paths)).encode()
    answer = subprocess.run(command, input=names, capture_output=True, check=True).stdout
    lines = [int(line or 0) for line in answer.split(b"\0")[1::4]]
    assert sum(map(bool, lines)) > 1000
    patterns = {folder: Patterns(text) for folder, text in files.items()}
    for (folder, *parts), line in zip(paths, lines, strict=True):
        for size in range(1, len(parts) + 1):
            found = next(patterns[folder].matching(parts[:size], size < len(parts)), None)
            if found and not found.negated:
                break
        assert (found.line if found else 0) == line, (files[folder], parts)


def test_a_named_class_leaves_files_out(root):
    files = {"skills/a/notes.1": "", "skills/a/notes.d]": "", ".gitignore": "*.[[:digit:]]\n"}
    project = load_project(write_files(root, A | files))
    assert [entry.path for entry in project.left_out] == ["skills/a/notes.1"]


@pytest.mark.parametrize("shape", ["*.x{}", "**/a/**/*.x{}", "[a-z]*x{}*", "skills/*/f?.x{}"])
def test_a_name_meets_few_lines_of_a_long_file(shape):
    patterns = Patterns("\n".join(map(shape.format, range(1000, 3000))))
    assert [p.line for p in patterns.matching(["skills", "a", "f1.x1500"], False)] == [501]
    assert patterns.effort.comparisons < 20


def test_too_many_rules_are_refused(root, errors):
    [problem] = errors(write_files(root, {".gitignore": "x\n" * (MAX_RULES + 1)}))
    assert (problem.path, "20,000 rules" in problem.message) == (".gitignore", True)


def test_too_many_rules_of_wildcards_alone_are_refused(root, errors):
    files = {f"skills/a/{number}": "" for number in range(30)}
    [problem] = errors(write_files(root, A | files | {".dagoignore": "[x][y]\n" * 3000}))
    assert "100 comparisons" in problem.message
