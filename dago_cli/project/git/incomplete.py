"""Telling a file that was removed from one that git did not check out."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dago_cli.core.errors import DagoError
from dago_cli.core.words import first_few
from dago_cli.project.git import files as gitfiles
from dago_cli.project.git.repository import SUBMODULE_MODE, by_repository, read_index, run_git
from dago_cli.project.ignore.rules import Rules, as_unicode, deploy_or_leave_out, unwanted
from dago_cli.project.load.sources import place_of
from dago_cli.project.model import Project

_SUBMODULE = (
    "a submodule is not checked out",
    "Run `git submodule update --init --recursive`. To drop a submodule, `git rm` it.",
)
_SPARSE = (
    "the checkout is sparse",
    "Widen it with `git sparse-checkout add FOLDER`, or run `git sparse-checkout disable`.",
)


def incomplete_checkout(project: Project, removed_paths: Iterable[str]) -> DagoError | None:
    """The error, if a whole checkout would have some of these paths of the agent."""
    if project.repository is None:
        return None
    rules = Rules(project.root)
    verdicts = {p: rules.judge_target((*rules.home, *p.split("/")), False) for p in removed_paths}
    ignored = [path for path, verdict in verdicts.items() if verdict and verdict.gitignore]
    if ignored and run_git(project.repository, "rev-parse") is None:
        return DagoError(
            f"A deploy would remove {first_few(ignored)} from the agent because of a .gitignore, "
            "and git does not answer whether that is committed.",
            hint=deploy_or_leave_out(ignored[0]),
            code="incomplete_checkout",
            details={"paths": ignored},
        )
    places = {
        place_of(path, project.root, project.sources.links): path
        for path, verdict in verdicts.items()
        if not verdict
    }
    absent = (place for place in places if not os.path.lexists(place))
    causes = {
        places[place]: cause
        for repository, inside in by_repository(absent).items()
        for place, cause in _not_checked_out(repository, inside)
    }
    if not causes:
        return None
    paths = sorted(causes)
    reasons, fixes = zip(*sorted(set(causes.values())), strict=True)
    return DagoError(
        f"A deploy would remove {first_few(paths)} from the agent, only because "
        f"{' and '.join(reasons)}.",
        hint=" ".join(fixes),
        code="incomplete_checkout",
        details={"paths": paths},
    )


def _not_checked_out(repository: Path, files: set[Path]) -> Iterator[tuple[Path, tuple[str, str]]]:
    gaps = {file: _gap(file, repository) for file in files}
    index = read_index(repository, {gap[-1] for gap in gaps.values()})
    if index is None:
        submodules, skipped = gitfiles.submodules(repository), _outside_sparse(repository, files)
    else:
        submodules = {path for path, entry in index.items() if entry.mode == SUBMODULE_MODE}
        skipped = {path for path, entry in index.items() if entry.skipped}
    # An interrupted `git submodule update` leaves only .git.
    interrupted = (repository / ".git").is_file() and not gitfiles.has_index(repository)
    for file, gap in gaps.items():
        if not skipped.isdisjoint(gap):
            yield file, _SPARSE
        elif interrupted or not submodules.isdisjoint(gap):
            yield file, _SUBMODULE


def _outside_sparse(repository: Path, files: set[Path]) -> set[Path]:
    kept = gitfiles.sparse_patterns(repository)
    if kept is None:
        return set()
    parts = {file: [*map(as_unicode, file.relative_to(repository).parts)] for file in files}
    return {f for f in files if not (line := next(kept.along(parts[f]), None)) or line.negated}


def _gap(file: Path, repository: Path) -> list[Path]:
    """A missing file, and the folders above it that are missing too or hold only litter."""
    gap = [file]
    for folder in file.parents:
        try:
            if folder == repository or not all(map(unwanted, os.listdir(folder))):  # noqa: PTH208
                break
        except FileNotFoundError:
            pass
        except OSError:
            break
        gap.append(folder)
    return gap
