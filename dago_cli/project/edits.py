"""Changing files in a project's folder without harming anything that is not the project's."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from dago_cli.core.errors import DagoError
from dago_cli.core.files import FileChanges, normalised
from dago_cli.project.findings import Findings
from dago_cli.project.git import find_repository
from dago_cli.project.ignore import DAGOIGNORE, Rules, as_native
from dago_cli.project.paths import UnsafePathError, check_collisions, check_portable, destination
from dago_cli.project.patterns import exact_pattern
from dago_cli.project.tree import Tree, scan
from dago_cli.system.disk import write_atomic

_MOVE_IT = "Move what is there out of the way, then try again."


def apply_edits(root: Path, files: FileChanges, settings: Mapping[str, bytes]) -> list[str]:
    """Write and remove an agent's files, and write its settings files. Return what changed."""
    before = _scan(root)
    # What the loader leaves out is not the agent's, so it is never removed.
    removals = {path for path, new in files.items() if new is None and path in before.files}
    wanted = {path: new for path, new in files.items() if new is not None}
    kept = before.files.keys() - removals
    check_collisions(kept, wanted)
    for path in wanted.keys() - before.files.keys():
        _check_new(root, path, wanted[path], removals)
    for path in (*wanted, *removals, *settings, DAGOIGNORE):
        destination(root, path)
    kept |= wanted.keys()
    try:
        for path in sorted({_removable(root, path, kept) for path in removals}):
            _remove(root, path)
        written = [path for path, new in {**wanted, **settings}.items() if _write(root, path, new)]
        if _bring_back(root, kept | (settings.keys() & {"agent.json"})):
            written.append(DAGOIGNORE)
    except OSError as error:
        raise DagoError(
            f"Could not write {error.filename}: {error.strerror}.",
            hint="Some files may have been written. Mend that, then run the command again.",
        ) from error
    return sorted({*written, *removals})


def _scan(root: Path) -> Tree:
    findings = Findings()
    tree = scan(root, Rules(root, find_repository(root) or root, findings), findings)
    if not tree.complete:
        raise findings.failure()
    return tree


def _check_new(root: Path, path: str, content: bytes, removals: Collection[str]) -> None:
    """Refuse a new file that would replace something the loader does not see."""
    check_portable(path)
    parts = path.split("/")
    if parts[-1].lower() == DAGOIGNORE:
        raise UnsafePathError(path, "it would change which local files are uploaded")
    for size in range(1, len(parts) + 1):
        label = "/".join(parts[:size])
        here = root / as_native(label)
        if not os.path.lexists(here) or any(label.lower() == gone.lower() for gone in removals):
            return
        destination(root, label)
        if size < len(parts) and not here.is_dir():
            raise UnsafePathError(path, f"{label!r} is not a folder", hint=_MOVE_IT)
    if here.is_dir():
        inside = [p.relative_to(root).as_posix() for p in here.rglob("*") if not p.is_dir()]
        if not inside or any(entry not in removals for entry in inside):
            raise UnsafePathError(path, "a folder has that name", hint=_MOVE_IT)
    elif not here.is_file() or normalised(here.read_bytes()) != normalised(content):
        raise UnsafePathError(path, "it would replace a file that dago leaves out", hint=_MOVE_IT)


def _removable(root: Path, path: str, kept: Collection[str]) -> str:
    """The file, or the link to a folder that is going whole: other projects may share that."""
    parts = path.split("/")
    for size in range(1, len(parts)):
        folder = "/".join(parts[:size])
        is_link = (root / as_native(folder)).is_symlink()
        if is_link and not any(other.startswith(folder + "/") for other in kept):
            return folder
    return path


def _remove(root: Path, path: str) -> None:
    place = root / as_native(path)
    place.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # stops at the first folder that is not empty
        for folder in place.parents[: path.count("/")]:
            folder.rmdir()


def _write(root: Path, path: str, content: bytes) -> bool:
    real = destination(root, path)
    if real.is_file() and normalised(real.read_bytes()) == normalised(content):
        return False
    write_atomic(real, content)
    return True


def _bring_back(root: Path, paths: Collection[str]) -> bool:
    """Name in .dagoignore each of these that the loader would leave out."""
    found = _scan(root).files
    lines = [f"!{exact_pattern(path)}\n" for path in sorted(paths) if path not in found]
    if lines:
        real = destination(root, DAGOIGNORE)
        old = real.read_bytes() if real.exists() else b""
        gap = b"\n" if old and not old.endswith(b"\n") else b""
        write_atomic(real, old + gap + "".join(lines).encode())
    return bool(lines)
