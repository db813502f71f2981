"""Warning where git and a deploy disagree about a file.

Git is started only when a rule gives cause, so that most projects load without it.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dago_cli.project import gitfiles
from dago_cli.project.findings import Findings
from dago_cli.project.git import SUBMODULE_MODE, by_repository, read_index, run_git
from dago_cli.project.ignore import DAGOIGNORE, GITIGNORE, Rules, as_unicode
from dago_cli.project.patterns import exact_pattern
from dago_cli.project.sources import place_of
from dago_cli.project.tree import ProjectTree, is_stray

_MAX_NAMED = 1_000


def warn_of_tracked_files(root: Path, tree: ProjectTree, rules: Rules, findings: Findings) -> None:
    """Git goes on tracking a file that a later rule matches, so the rule may be an accident."""
    labels: dict[Path, list[str]] = {}
    for label, verdict in tree.left_out.items():
        if verdict.gitignore:
            name = label.rstrip("/")
            place = tree.links.get(name) or place_of(name, root, tree.links)
            labels.setdefault(place, []).append(label)
    named = 0
    for file, place in _tracked(set(labels)):
        for label in labels[place]:
            inside = tuple(map(as_unicode, file.relative_to(place).parts))
            parts, verdict = (*label.rstrip("/").split("/"), *inside), tree.left_out[label]
            if _is_wanted(parts, len(inside), rules) and os.path.lexists(file):
                path, named = "/".join(parts), named + 1
                if named > _MAX_NAMED:
                    message = f"Git tracks over {_MAX_NAMED:,} files that are not deployed."
                    findings.warn(".", message, f"List their folders in {DAGOIGNORE}.")
                    return
                findings.warn(
                    path,
                    f"Git tracks this file, but it is not deployed: {verdict.reason} "
                    f"(`{verdict.rule}`).",
                    f"To deploy it, add `!{exact_pattern(path)}` to {DAGOIGNORE}. To leave it "
                    "out with no warning, add that line without the `!`.",
                )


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


def warn_of_private_excludes(
    root: Path, tree: ProjectTree, rules: Rules, findings: Findings
) -> None:
    """Whoever hid a file from git on this machine alone hardly means to upload it."""
    suspects = {
        repository
        for repository in _repositories(root, tree, rules)
        if _may_be_excluded(repository, tree.files.values())
    }
    labels = {real: label for label, real in tree.files.items()} if suspects else {}
    for repository, files in by_repository(labels).items():
        hidden = _excluded(repository, files) if repository in suspects else {}
        # As with .gitignore, a rule that hides the whole project is not about its files.
        whole = hidden.get(root / "agent.json")
        for file, (source, line, rule) in hidden.items():
            path = labels[file]
            asked_for = rules.judge((*rules.home, *path.split("/")), False)
            if (source, line, rule) != whole and not asked_for:
                findings.warn(
                    path,
                    f"This is deployed, though git hides it by {source}:{line} (`{rule}`), which "
                    "other machines do not have.",
                    f"To leave it out, add `{exact_pattern(path)}` to {DAGOIGNORE}; to deploy it "
                    "with no warning, add that line with `!` in front.",
                )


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


def _excluded(repository: Path, files: set[Path]) -> dict[Path, tuple[str, str, str]]:
    """The untracked files that git ignores by no .gitignore, each with file, line and rule."""
    # `./` keeps a name that starts with a colon from being read as an option of the path.
    names = (b"./" + os.fsencode(file.relative_to(repository).as_posix()) for file in files)
    answer = run_git(repository, "check-ignore", "-v", "-z", "--stdin", feed=b"\0".join(names))
    fields = iter(os.fsdecode(answer or b"").split("\0"))
    return {
        repository / name: (source, line, rule)
        for source, line, rule, name in zip(fields, fields, fields, fields, strict=False)
        if not rule.startswith("!")
        and (Path(source).is_absolute() or Path(source).name != GITIGNORE)
    }
