"""What git knows about a project. Everything here works without git too."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import NamedTuple

from dago_cli.project.model import ProjectRef

log = logging.getLogger(__name__)


class Provenance(NamedTuple):
    """The commit checked out and its author. `dirty`: the project's folder differs from it."""

    commit: str | None
    dirty: bool
    author: str | None


def find_repository(folder: Path) -> Path | None:
    folder = folder.resolve()
    # In a worktree or a submodule, .git is a file.
    return next((f for f in (folder, *folder.parents) if os.path.lexists(f / ".git")), None)


def provenance(ref: ProjectRef) -> Provenance:
    head = ref.repository and run_git(
        ref.root, "log", "-1", "--no-show-signature", "--format=%H %an"
    )
    if not head:
        return Provenance(None, False, None)
    commit, _, author = head.decode(errors="replace").strip().partition(" ")
    changes = run_git(ref.root, "status", "--porcelain", "--untracked-files=normal", "--", ".")
    return Provenance(commit, bool(changes), author or None)


def run_git(folder: Path, *args: str) -> bytes | None:
    """Git's output, or None if it is not installed or fails."""
    import subprocess

    # A hook exports these for its own repository, which need not be the project's.
    hidden = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    try:
        return subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=", "-C", str(folder), *args],
            env={name: value for name, value in os.environ.items() if name not in hidden},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=20,
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        log.debug("git %s gave no answer: %s", args[0], error)
        return None
