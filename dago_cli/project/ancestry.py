"""What git's history says about a deployed commit, and about a project that is gone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from dago_cli.project.agent_file import AGENT_FILE
from dago_cli.project.findings import Findings
from dago_cli.project.git import run_git
from dago_cli.project.text import MAX_SETTINGS_BYTES, read_bytes

_AGENT_FILES = ("--", AGENT_FILE, f"*/{AGENT_FILE}")
Ancestry = Literal["ancestor", "apart", "shallow", "unknown"]


def ancestry(repository: Path, commit: str) -> Ancestry:
    """Whether HEAD has the commit in its history. A `shallow` clone is too short to tell."""
    # The commit comes from a workspace, so it must not pass for an option or a branch.
    is_hash = re.fullmatch(r"[0-9a-f]{7,64}", commit) is not None
    if is_hash and run_git(repository, "merge-base", "--is-ancestor", commit, "HEAD") is not None:
        return "ancestor"
    shallow = run_git(repository, "rev-parse", "--is-shallow-repository")
    return "unknown" if shallow is None else "shallow" if shallow.strip() == b"true" else "apart"


def agent_files(top: Path) -> Iterator[bytes]:
    """Every agent.json below `top`: broken, hidden or outside a sparse checkout too."""
    listing = run_git(top, "ls-files", "-z", "-t", "--cached", "--others", *_AGENT_FILES)
    if listing is None:
        entries = [(b"?", path) for path in top.rglob(AGENT_FILE)]
    else:
        entries = [(line[:1], top / os.fsdecode(line[2:])) for line in listing.split(b"\0")[:-1]]
    for tag, path in entries:
        if tag == b"S":
            yield run_git(top, "cat-file", "blob", f":{path.relative_to(top).as_posix()}") or b""
        elif path.is_file():
            yield read_bytes(AGENT_FILE, path, MAX_SETTINGS_BYTES, Findings()) or b""


def is_in_head(repository: Path, deployment_id: str) -> bool:
    """Whether a committed agent.json has the id."""
    found = run_git(repository, "grep", "-l", "-F", "-e", deployment_id, "HEAD", *_AGENT_FILES)
    return bool(found)


def ever_held_project(repository: Path, folder: Path) -> bool:
    inside = folder.relative_to(repository).as_posix()
    asked = ("log", "--format=", "--name-only", "-z", "--diff-filter=A", "--no-renames")
    added = run_git(repository, "--literal-pathspecs", *asked, "--", inside) or b""
    return any(Path(os.fsdecode(name)).name == AGENT_FILE for name in added.split(b"\0"))


def was_ever_committed(repository: Path, deployment_id: str) -> bool:
    return bool(
        run_git(repository, "log", "-1", "--format=%H", f"-S{deployment_id}", *_AGENT_FILES)
    )
