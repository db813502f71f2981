"""Whether a path that came from a workspace or an archive is safe to write."""

from __future__ import annotations

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from dago_cli.core.errors import DagoError
from dago_cli.project.git.repository import find_repository
from dago_cli.project.ignore.rules import as_native
from dago_cli.project.load.tree import MAX_DEPTH, UNSENDABLE

_RESERVED = (
    r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?|.*[. ]|.*[<>:\"|?*].*"
)


class UnsafePathError(DagoError):
    code = "unsafe_path"

    def __init__(self, path: str, reason: str, *, hint: str | None = None) -> None:
        super().__init__(
            f"Refusing to write {path!r}: {reason}. Nothing was written.",
            hint=hint or "Rename or remove that file where it came from, then try again.",
        )


def check_inside(path: str) -> None:
    """Refuse a path that could lead out of the project on any system."""
    parts = path.split("/")
    if UNSENDABLE.search(path):
        raise UnsafePathError(path, "it has a backslash or a control character")
    if re.match("/|[A-Za-z]:", path) or any(part in ("", ".", "..") for part in parts):
        raise UnsafePathError(path, "it is not a plain path inside the project")
    if any(map(_is_git, parts)):
        raise UnsafePathError(path, "it leads into .git")


def check_portable(path: str) -> None:
    """Refuse a new path that a teammate's system could not check out."""
    parts = path.split("/")
    if any(re.fullmatch(_RESERVED, part) for part in parts):
        raise UnsafePathError(path, "Windows reserves that name or one of its characters")
    if len(parts) > MAX_DEPTH or any(len(part.encode()) > 255 for part in parts):
        raise UnsafePathError(path, f"it is over {MAX_DEPTH} levels deep, or a name is too long")


def check_collisions(kept: Iterable[str], added: Iterable[str]) -> None:
    """Refuse an added path that is another in a different case, or both a file and a folder."""
    seen: dict[str, set[str]] = {}
    for is_new, paths in ((False, kept), (True, added)):
        for path in paths:
            parts = path.split("/")
            for size in range(1, len(parts) + 1):
                entry = "/".join(parts[:size]) + "/" if size < len(parts) else path
                folded = unicodedata.normalize("NFC", entry.rstrip("/")).casefold()
                others = seen.setdefault(folded, set())
                if is_new and others and entry not in others:
                    raise UnsafePathError(path, f"it collides with {min(others)!r}")
                others.add(entry)


def destination(root: Path, path: str) -> Path:
    """The real place of a project's file. Links are followed only where the loader would."""
    top = find_repository(root) or root
    real = Path(os.path.realpath(root / as_native(path)))
    if not real.is_relative_to(top) or any(map(_is_git, real.relative_to(top).parts)):
        reason = f"a link leads outside {top}, or into .git"
        raise UnsafePathError(path, reason, hint="Remove the link, then try again.")
    return real


def read_existing(root: Path, path: str) -> bytes:
    """What a write of this path would replace. Empty if there is no such file."""
    real = destination(root, path)
    return real.read_bytes() if real.is_file() else b""


def _is_git(name: str) -> bool:
    # macOS skips invisible characters in a name, and Windows has short names.
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return visible.lower().rstrip(". ") in (".git", "git~1")
