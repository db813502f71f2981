"""Files that git and a deploy disagree about. Each is an error until .dagoignore decides.

Git is started only when a rule gives cause, so that most projects load without it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from dago_cli.project.files.agent import AGENT_FILE
from dago_cli.project.findings import Findings
from dago_cli.project.git import files as gitfiles
from dago_cli.project.git.repository import SUBMODULE_MODE, by_repository, read_index, run_git
from dago_cli.project.ignore.patterns import exact_pattern
from dago_cli.project.ignore.rules import (
    DAGOIGNORE,
    GITIGNORE,
    Rules,
    as_native,
    as_unicode,
    deploy_or_leave_out,
    line_leaving_out,
    unwanted,
)
from dago_cli.project.load.contents import PROMPT_FILE
from dago_cli.project.load.sources import place_of
from dago_cli.project.load.tree import ProjectTree, is_stray

_MAX_NAMED = 1_000
_REQUIRED = re.compile(r"(subagents/[^/]+/)?(agent\.json|AGENTS\.md)")


def check_tracked_files(root: Path, tree: ProjectTree, rules: Rules, findings: Findings) -> None:
    """Report the tracked files that a .gitignore would take from the agent.

    Git goes on tracking a file that a later rule matches, so the rule may be an accident.
    """
    labels: dict[Path, list[str]] = {}
    for label, verdict in tree.left_out.items():
        if verdict.gitignore:
            name = label.rstrip("/")
            place = tree.links.get(name) or place_of(name, root, tree.links)
            labels.setdefault(place, []).append(label)
    tracked: dict[tuple[str, Path], list[str]] = {}
    for file, place in _tracked(set(labels)):
        inside = tuple(map(as_unicode, file.relative_to(place).parts))
        for label in labels[place]:
            parts = (*label.rstrip("/").split("/"), *inside)
            if _is_wanted(parts, len(inside), rules) and os.path.lexists(file):
                tracked.setdefault((label, place), []).append("/".join(parts))
    # A line for the folder would upload whatever else is in it too.
    lines = [
        (path, tree.left_out[label])
        for (label, place), paths in tracked.items()
        for path in ([label] if 1 < len(paths) == _count_files(place) else paths)
    ]
    for path, verdict in lines[:_MAX_NAMED]:
        what = "the files in this folder, but it is" if path[-1] == "/" else "this file, but it is"
        findings.error(
            path.rstrip("/"),
            f"Git tracks {what} {verdict.reason} (`{verdict.rule}`).",
            deploy_or_leave_out(path),
        )


def _count_files(folder: Path) -> int:
    """How many files a deploy would take from the folder if no ignore file applied."""
    total = 0
    for _, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not unwanted(name)]
        total += sum(not unwanted(name) for name in files)
    return total


def _tracked(places: set[Path]) -> Iterator[tuple[Path, Path]]:
    """Each tracked file at or under one of the places, with that place."""
    for repository, inside in by_repository(places).items():
        for path, entry in (read_index(repository, inside) or {}).items():
            for place in inside.intersection((path, *path.parents)):
                for file in _files_of(path) if entry.mode == SUBMODULE_MODE else [path]:
                    yield file, place


def _files_of(submodule: Path) -> Iterator[Path]:
    index = read_index(submodule, [submodule]) if os.path.lexists(submodule / ".git") else None
    for path, entry in (index or {}).items():
        yield from _files_of(path) if entry.mode == SUBMODULE_MODE else [path]


def _is_wanted(parts: tuple[str, ...], unjudged: int, rules: Rules) -> bool:
    """Whether nothing but .gitignore leaves out a file, whose last parts no scan has seen."""
    sizes = range(len(parts) - unjudged + 1, len(parts) + 1)
    verdicts = (rules.judge(rules.home + parts[:size], size < len(parts)) for size in sizes)
    return not is_stray(parts, False) and not any(
        verdict and verdict.reason and not verdict.gitignore for verdict in verdicts
    )


def check_left_behind(root: Path, rules: Rules, findings: Findings) -> None:
    """Report a file that a deploy takes by name, but that git did not bring to this checkout.

    A line that outlived its whole skill or subagent does no harm.
    """
    for path in rules.kept_from_git():
        owner = "/".join(path.split("/")[:2])
        if (root / as_native(owner)).is_dir() and not os.path.lexists(root / as_native(path)):
            findings.error(
                path,
                f"{DAGOIGNORE} names this file for a deploy, but it is missing. Git ignores it.",
                f"Commit it with `git add -f` where it is, or remove its line from {DAGOIGNORE}.",
            )


def check_private_excludes(root: Path, tree: ProjectTree, rules: Rules, findings: Findings) -> None:
    """Report the files that would be uploaded although this machine alone hides them from git."""
    suspects = {
        repository
        for repository in _repositories(root, tree, rules)
        if _may_be_excluded(repository, tree.files.values())
    }
    labels = {real: label for label, real in tree.files.items()} if suspects else {}
    hidden = {
        labels[file]: rule
        for repository, files in by_repository(labels).items()
        if repository in suspects
        for file, rule in _excluded(repository, files).items()
    }
    # As with .gitignore, a rule that hides the whole project is not about its files.
    whole = hidden.get(AGENT_FILE) if hidden.get(AGENT_FILE) == hidden.get(PROMPT_FILE) else None
    undecided = {
        path: rule
        for path, rule in hidden.items()
        if rule != whole and not rules.judge((*rules.home, *path.split("/")), False)
    }
    for folder, inside in _by_folder(undecided, tree.files.keys() - undecided.keys()).items():
        first = inside[0]
        message = f"Git hides this by {undecided[first]}, which other machines do not have."
        path = folder if len(inside) > 1 else first
        if _REQUIRED.fullmatch(path):
            # It is surely meant for the agent, and a clone that lacks it deploys nothing.
            findings.warn(path, message, "Commit it, with `git add -f`.")
            continue
        # A `!` line for a folder would also let through what is put there later.
        deploy = f"add `!{exact_pattern(path)}`" if path == first else "use `git add -f`"
        fix = f"To leave it out, add `{line_leaving_out(path)}` to {DAGOIGNORE}."
        findings.error(path.rstrip("/"), message, f"{fix} To deploy it, {deploy}.")


def _by_folder(paths: Iterable[str], others: Iterable[str]) -> dict[str, list[str]]:
    """The paths under the highest skill, subagent or folder in one that holds none of `others`."""
    mixed = {folder for path in others for folder in _folders_of(path)}
    groups: dict[str, list[str]] = {}
    for path in paths:
        top = next((folder for folder in _folders_of(path) if folder not in mixed), path)
        groups.setdefault(top, []).append(path)
    return groups


def _folders_of(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:size]) + "/" for size in range(2, len(parts))]


def _repositories(root: Path, tree: ProjectTree, rules: Rules) -> set[Path]:
    """The project's own, those that its links lead into, and those inside it."""
    inside = (label.rstrip("/") for label in tree.left_out if label.endswith(("/.git", "/.git/")))
    places = [*tree.links.values(), *(place_of(label, root, tree.links) for label in inside)]
    return {rules.top, *by_repository(places)}


def _may_be_excluded(repository: Path, files: Iterable[Path]) -> bool:
    excludes = gitfiles.private_excludes(repository)
    if excludes is None:
        return True
    if not excludes:
        return False
    depth = len(repository.parts)
    entries = {
        (file.parts[depth:end], end < len(file.parts))
        for file in files
        for end in range(depth + 1, len(file.parts) + 1)
    }
    return any(
        excludes.effort.is_excessive  # by then git is the quicker
        or any(not line.negated for line in excludes.matching([*map(as_unicode, parts)], is_folder))
        for parts, is_folder in entries
    )


def _excluded(repository: Path, files: set[Path]) -> dict[Path, str]:
    """The untracked files that git ignores by no .gitignore, each with the rule that does it."""
    # `./` keeps a name that starts with a colon from being read as an option of the path.
    names = (b"./" + os.fsencode(file.relative_to(repository).as_posix()) for file in files)
    answer = run_git(repository, "check-ignore", "-v", "-z", "--stdin", feed=b"\0".join(names))
    if answer is None and run_git(repository, "rev-parse") is None:
        return {f: f"a rule (`{rule}`)" for f, rule in _matches_without_git(repository, files)}
    fields = iter(os.fsdecode(answer or b"").split("\0"))
    return {
        repository / name: f"{source}:{line} (`{rule}`)"
        for source, line, rule, name in zip(fields, fields, fields, fields, strict=False)
        if not rule.startswith("!")
        and (Path(source).is_absolute() or Path(source).name != GITIGNORE)
    }


def _matches_without_git(repository: Path, files: set[Path]) -> Iterator[tuple[Path, str]]:
    """Git refuses to answer in another user's repository, so any file may be untracked."""
    if excludes := gitfiles.private_excludes(repository):
        for file in files:
            parts = [*map(as_unicode, file.relative_to(repository).parts)]
            if (line := max(excludes.along(parts), default=None)) and not line.negated:
                yield file, line.text
