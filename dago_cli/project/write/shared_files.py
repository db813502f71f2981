"""Which other projects a write would reach, because links give them the same files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from dago_cli.project.findings import Findings
from dago_cli.project.git.repository import find_repository
from dago_cli.project.ignore.rules import as_native
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.tree import scan


class Shared(NamedTuple):
    """Real files that are about to change, and the other projects that deploy them."""

    files: list[Path]
    projects: list[Path]


def shared_with(root: Path, places: Iterable[Path]) -> Shared | None:
    """`places` are real paths to be written or removed. The link may be in either project."""
    top = find_repository(root)
    if top is None:  # links may not leave the project
        return None
    # A file that is not there yet joins whichever projects hold its folder.
    anchors = {p: next(f for f in (p, *p.parents) if os.path.lexists(f)) for p in places}
    files, projects = set(), []
    for project in find_projects(top):
        held = _places(project) if project != root else set()
        if reached := {place for place, anchor in anchors.items() if anchor in held}:
            files |= reached
            projects.append(project)
    return Shared(sorted(files), projects) if projects else None


def _places(project: Path) -> set[Path]:
    """The files that a project deploys, and the links and folders on the way to them."""
    files = scan(project, Findings()).files
    entries = {
        project / entry
        for path in map(Path, map(as_native, files))
        for entry in (path, *path.parents[:-1])
    }
    return {real for e in entries for real in (e.resolve(), e.parent.resolve() / e.name)}
