"""What git knows about a project. Everything here works without git too."""

from __future__ import annotations

import logging
import os
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from dago_cli.project.model import Project, ProjectRef

log = logging.getLogger(__name__)

LINK_MODE, SUBMODULE_MODE = "120000", "160000"

_DEPLOYED = ("agent.json", "AGENTS.md", "tools.json", "schedules.toml", "skills", "subagents")

# Windows allows a command line 32,767 characters.
_MAX_PATHSPECS = 100
_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=normal", "--ignore-submodules=dirty"),
)
# How many fields come before the path in each kind of line of `status --porcelain=v2`.
_STATUS_FIELDS = {b"1": 8, b"u": 10, b"?": 1}


class Provenance(NamedTuple):
    """The commit checked out, and the paths in the repository that differ from it."""

    commit: str | None
    uncommitted: tuple[str, ...] = ()

    @property
    def dirty(self) -> bool:
        return bool(self.uncommitted)


class IndexEntry(NamedTuple):
    mode: str
    blob: str
    skipped: bool  # git does not write it, as in a sparse checkout
    unwatched: bool  # `git status` does not report an edit to it


def find_repository(folder: Path) -> Path | None:
    folder = folder.resolve()
    # In a worktree or a submodule, .git is a file.
    return next((f for f in (folder, *folder.parents) if os.path.lexists(f / ".git")), None)


def by_repository(paths: Iterable[Path]) -> dict[Path, set[Path]]:
    """The paths under the repository whose index would list them: a submodule has its own."""
    folders: dict[Path, set[Path]] = {}
    for path in paths:
        folders.setdefault(path.parent, set()).add(path)
    grouped: dict[Path, set[Path]] = {}
    for folder, inside in folders.items():
        if repository := find_repository(folder):
            grouped.setdefault(repository, set()).update(inside)
    return grouped


def actor() -> str | None:
    """Who is running dago, if anything says so."""
    names = ("GITHUB_TRIGGERING_ACTOR", "GITHUB_ACTOR", "GITLAB_USER_LOGIN")
    values = (os.environ.get(name, "").strip() for name in (*names, "USER", "USERNAME", "LOGNAME"))
    return next(filter(None, values), None)


def provenance(ref: ProjectRef, *, only_deployed: bool = False) -> Provenance:
    """The commit that a project comes from, and its uncommitted changes.

    For a Project, all that it was loaded from counts. For a bare ref, only its folder.

    With `only_deployed`, other files in that folder, such as notes or a saved plan, do not count.
    """
    top = ref.repository
    if top is None:
        return Provenance(None)
    files: set[Path] = set()
    watched = {ref.root / name for name in (_DEPLOYED if only_deployed else [""])}
    if isinstance(ref, Project):
        files.update(ref.sources.files)
        watched.update(ref.sources.links.values(), ref.sources.consulted)
    used = by_repository(files)
    # A submodule's files are committed only if each repository around it records its commit.
    inner = {
        folder
        for repository in (*used, *by_repository(watched))
        for folder in (repository, *repository.parents)
        if top in folder.parents and os.path.lexists(folder / ".git")
    }
    used = by_repository(files | inner)
    commit, changed = _compare(top, watched, used.get(top, set()))
    if commit is None:
        return Provenance(None)
    for repository in inner:
        inner_commit, found = _compare(repository, watched, used.get(repository, set()))
        changed |= found if inner_commit else {repository}
    return Provenance(commit, tuple(sorted(path.relative_to(top).as_posix() for path in changed)))


def _compare(repository: Path, watched: set[Path], used: set[Path]) -> tuple[str | None, set[Path]]:
    """HEAD, and what differs from it: in or under `watched`, or `used` but not tracked."""
    scope = {path for path in watched if repository in path.parents}
    scope |= {path for path in used if path.is_dir()}  # submodules and links
    if not watched.isdisjoint((repository, *repository.parents)):
        scope = {repository}
    status = run_git(repository, *_STATUS, *_pathspecs(repository, scope))
    commit, changed = None, set()
    for line in (status or b"").split(b"\0"):
        if line.startswith(b"# branch.oid ") and not line.endswith(b"(initial)"):
            commit = line.split()[-1].decode()
        elif fields := _STATUS_FIELDS.get(line[:1]):
            path = repository / os.fsdecode(line.split(b" ", fields)[-1])
            if not scope.isdisjoint((path, *path.parents)):
                changed.add(path)
    if commit and used:
        changed |= _unseen_by_status(repository, scope, used)
    return commit, changed


def _unseen_by_status(repository: Path, scope: set[Path], used: set[Path]) -> set[Path]:
    """The used files that git ignores, or that were edited after it was told not to look."""
    index = {
        _composed(path): entry for path, entry in (read_index(repository, scope) or {}).items()
    }
    entries = {path: index.get(_composed(path)) for path in used}
    changed = {path for path, entry in entries.items() if entry is None}
    blobs = {p: e.blob for p, e in entries.items() if e and e.unwatched and e.mode[:3] == "100"}
    if blobs:
        names = b"\n".join(map(os.fsencode, blobs))
        found = (run_git(repository, "hash-object", "--stdin-paths", feed=names) or b"").split()
        now = dict(zip(blobs, map(bytes.decode, found), strict=False))
        changed |= {path for path, blob in blobs.items() if now.get(path) != blob}
    return changed


def _composed(path: Path) -> str:
    """On macOS, git composes the accents that a name on disk may hold apart."""
    return unicodedata.normalize("NFC", str(path))


def read_index(repository: Path, paths: Collection[Path]) -> dict[Path, IndexEntry] | None:
    """What git tracks at or under the paths, and perhaps more. None if git gives no answer."""
    listing = run_git(repository, "ls-files", "-z", "-v", "--stage", *_pathspecs(repository, paths))
    if listing is None:
        return None
    index = {}
    for line in listing.split(b"\0")[:-1]:
        about, _, name = line.partition(b"\t")
        tag, mode, blob, _stage = about.decode().split()
        index[repository / os.fsdecode(name)] = IndexEntry(mode, blob, tag in "Ss", tag != "H")
    return index


def _pathspecs(repository: Path, paths: Collection[Path]) -> list[str]:
    if len(paths) > _MAX_PATHSPECS or repository in paths:
        return []
    return ["--", *(f":(literal){path.relative_to(repository).as_posix()}" for path in paths)]


def run_git(folder: Path, *args: str, feed: bytes = b"") -> bytes | None:
    """Git's output, or None if it is not installed or fails."""
    import subprocess

    # A hook exports these for its own repository, which need not be the project's.
    hidden = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LITERAL_PATHSPECS")
    try:
        return subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=", "-C", str(folder), *args],
            env={name: value for name, value in os.environ.items() if name not in hidden},
            input=feed,
            capture_output=True,
            check=True,
            timeout=20,
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        log.debug("git %s gave no answer: %s", args[0], error)
        return None
