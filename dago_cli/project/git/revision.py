"""A project as it was at a git revision, copied out without touching the working tree."""

from __future__ import annotations

import io
import os
import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from dago_cli.core.errors import DagoError, UsageError
from dago_cli.core.files import MAX_AGENT_BYTES
from dago_cli.core.requirements import FILE as REQUIREMENTS_FILE
from dago_cli.project.files.environments import SHARED_FILE
from dago_cli.project.files.overlays import overlay_file
from dago_cli.project.git.repository import LINK_MODE, SUBMODULE_MODE, run_git
from dago_cli.project.ignore.rules import DAGOIGNORE
from dago_cli.project.load.tree import PROJECT_ENTRIES
from dago_cli.project.model import ProjectRef

_SHAPING = (".gitignore", DAGOIGNORE, SHARED_FILE)  # wherever they are
_MAX_BYTES = 8 * MAX_AGENT_BYTES  # with what ignore rules will leave out


class _Entry(NamedTuple):
    repository: Path
    mode: str
    id: str
    size: int


def find_commit(ref: ProjectRef, revision: str) -> str:
    if ref.repository is None:
        raise UsageError(f"{ref.root} is in no git repository, so it has no revision {revision}.")
    asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if not (commit := run_git(ref.repository, *asked)):
        raise UsageError(
            f"git finds no commit named {revision!r} in {ref.repository}.",
            hint="`git log --oneline` lists the commits. A shallow clone may have to fetch it.",
        )
    return commit.decode().strip()


def copy_revision(ref: ProjectRef, commit: str, empty: Path, also: Iterable[str] = ()) -> Path:
    """Copy the project, and what its links lead to, into `empty`. Gives its folder there.

    `also` names more files of the project's folder.
    """
    assert ref.repository is not None
    home = PurePosixPath(ref.root.relative_to(ref.repository).as_posix())
    overlay = [overlay_file(ref.env)] if ref.env else []
    names = (*PROJECT_ENTRIES, REQUIREMENTS_FILE, *also, *overlay)
    tree = dict(_entries(ref.repository, commit, PurePosixPath()))
    wanted = {home / name for name in names}
    contents: dict[PurePosixPath, bytes] = {}
    while needed := {p: e for p, e in tree.items() if p not in contents and _needs(wanted, p)}:
        for path in [path for path, entry in needed.items() if entry.mode == SUBMODULE_MODE]:
            inner = _entries(ref.repository / path, needed.pop(path).id, path)
            tree = {p: e for p, e in tree.items() if p != path} | dict(inner)
        if sum(tree[path].size for path in (*contents, *needed)) > _MAX_BYTES:
            raise DagoError(f"The project's files are over {_MAX_BYTES >> 20} MiB there.")
        contents |= _read(needed)
        for path in [path for path, entry in needed.items() if entry.mode == LINK_MODE]:
            wanted.add(PurePosixPath(posixpath.normpath(path.parent / os.fsdecode(contents[path]))))
    try:
        _write(empty, contents, links={path for path in contents if tree[path].mode == LINK_MODE})
    except (OSError, ValueError) as error:
        raise DagoError(f"Its files cannot be copied: {error}") from error
    return empty / home


def _entries(
    repository: Path, commit: str, place: PurePosixPath
) -> Iterator[tuple[PurePosixPath, _Entry]]:
    listing = run_git(repository, "ls-tree", "-r", "-z", "--long", "--full-tree", commit)
    if listing is None:
        raise DagoError(f"git cannot read commit {commit[:12]} in {repository}.")
    for line in listing.split(b"\0")[:-1]:
        about, _, name = line.partition(b"\t")
        mode, _, blob, size = about.decode().split()
        path = place / os.fsdecode(name)
        yield path, _Entry(repository, mode, blob, int(size) if size.isdigit() else 0)


def _needs(wanted: set[PurePosixPath], path: PurePosixPath) -> bool:
    """It is in something wanted, or it is a link or a submodule on the way there."""
    inside = not wanted.isdisjoint((path, *path.parents))
    return inside or path.name in _SHAPING or any(path in each.parents for each in wanted)


def _read(entries: dict[PurePosixPath, _Entry]) -> dict[PurePosixPath, bytes]:
    contents = {}
    for repository in {entry.repository for entry in entries.values()}:
        blobs = {p: entry.id for p, entry in entries.items() if entry.repository == repository}
        asked = "".join(f"{blob}\n" for blob in blobs.values()).encode()
        answer = io.BytesIO(run_git(repository, "cat-file", "--batch", feed=asked) or b"")
        for path in blobs:
            if len(header := answer.readline().split()) != 3:
                raise DagoError(f"git cannot read {path}.")
            contents[path] = answer.read(int(header[2]) + 1)[:-1]
    return contents


def _write(top: Path, contents: dict[PurePosixPath, bytes], links: set[PurePosixPath]) -> None:
    (top / ".git").touch()  # marks how far links and ignore rules reach
    for path, content in contents.items():
        target = top / path
        # A made-up commit can name a path with `..`, or one below its own link.
        if not target.parent.resolve().is_relative_to(top.resolve()):
            raise ValueError(f"{path} leads out of the repository.")
        target.parent.mkdir(parents=True, exist_ok=True)
        if path in links:
            target.symlink_to(os.fsdecode(content))
        else:
            with target.open("xb") as file:
                file.write(content)
