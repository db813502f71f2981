"""What git's history says about a deployed commit, and about a project that is gone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from dago_cli.project.files.agent import AGENT_FILE
from dago_cli.project.files.text import MAX_SETTINGS_BYTES, read_bytes
from dago_cli.project.findings import Findings
from dago_cli.project.git.repository import run_git

FETCH_MORE = "Run `git fetch --unshallow`. In a workflow, give actions/checkout `fetch-depth: 0`."
_AGENT_FILES = ("--", AGENT_FILE, f"*/{AGENT_FILE}")
Ancestry = Literal["ancestor", "apart", "shallow", "unknown"]


def ancestry(repository: Path, commit: str, *, of: str | None = None) -> Ancestry:
    """Whether HEAD, or the commit `of`, has the commit in its history.

    A `shallow` clone is too short to tell. It is `unknown` where git names no HEAD.
    """
    # The commits come from a workspace, so they must not pass for an option or a branch.
    are_hashes = all(re.fullmatch(r"[0-9a-f]{7,64}", name) for name in (commit, of or commit))
    asked = ("merge-base", "--is-ancestor", commit, of or "HEAD")
    if are_hashes and run_git(repository, *asked) is not None:
        return "ancestor"
    answer = run_git(repository, "rev-parse", "--is-shallow-repository", "HEAD")
    return "unknown" if answer is None else "shallow" if answer.startswith(b"true") else "apart"


def may_be_cut_off(repository: Path, commit: str, time: int) -> bool:
    """Whether a commit of this time may lie behind the point where a shallow clone ends."""
    ends = run_git(repository, "rev-list", "--max-parents=0", "HEAD") or b""
    # The commits themselves still name the parents that the clone lacks.
    text = run_git(repository, "cat-file", "--batch", feed=ends) or b""
    times = re.findall(rb"^committer .* (\d+) [+-]\d+$", text, re.MULTILINE)
    return f"\nparent {commit}\n".encode() in text or any(int(end) > time for end in times)


def commit_time(repository: Path, commit: str) -> int:
    """When the commit was made, in Unix seconds, or 0 if git does not say."""
    answer = run_git(repository, "rev-list", "-1", "--timestamp", commit)
    return int(answer.split()[0]) if answer else 0


def visited_commits(repository: Path) -> list[str]:
    """The commits that this checkout has been at, as far as git remembers."""
    return (run_git(repository, "rev-list", "--walk-reflogs", "HEAD") or b"").decode().split()


def stashed(repository: Path, files: Mapping[str, bytes]) -> set[str]:
    """The names of those files whose content `git stash` has put aside."""
    asked = ("log", "--walk-reflogs", "--format=", "--raw", "--no-abbrev", "-m", "refs/stash", "--")
    listing = run_git(repository, *asked) if files else None
    blobs = set(re.findall(rb"^:\d+ \d+ \w+ (\w+) ", listing or b"", re.MULTILINE))
    if not blobs:
        return set()
    ids = {n: run_git(repository, "hash-object", "--stdin", feed=c) for n, c in files.items()}
    return {name for name, blob in ids.items() if blob and blob.strip() in blobs}


def agent_files(top: Path) -> Iterator[tuple[Path, bytes]]:
    """Every agent.json below `top`: broken, hidden or outside a sparse checkout too."""
    listing = run_git(top, "ls-files", "-z", "-t", "--cached", "--others", *_AGENT_FILES)
    if listing is None:
        entries = [(b"?", path) for path in top.rglob(AGENT_FILE)]
    else:
        entries = [(line[:1], top / os.fsdecode(line[2:])) for line in listing.split(b"\0")[:-1]]
    for tag, path in entries:
        if tag == b"S":
            name = path.relative_to(top).as_posix()
            yield path, run_git(top, "cat-file", "blob", f":./{name}") or b""
        elif path.is_file():
            yield path, read_bytes(AGENT_FILE, path, MAX_SETTINGS_BYTES, Findings()) or b""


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
