"""Finding the projects in a folder or a repository."""

from __future__ import annotations

import json
import os
from pathlib import Path

from dago_cli.project.files.agent import AGENT_FILE, deployment_id
from dago_cli.project.files.text import MAX_SETTINGS_BYTES, read_bytes
from dago_cli.project.findings import Findings
from dago_cli.project.git.repository import run_git
from dago_cli.project.ignore.rules import Rules
from dago_cli.project.model import ProjectRef

_OWNED = ("skills", "subagents")


def find_projects(folder: Path) -> list[Path]:
    """Every project in or under the folder, as real paths, in order. Links are not followed."""
    start = Path(os.path.realpath(folder))
    rules = Rules(start, Findings())
    found = []
    for here, folders, files in os.walk(start):
        path = Path(here)
        skipped: tuple[str, ...] = ("node_modules",)
        if AGENT_FILE in files:
            # A subagent is no project, not even when its parent's agent.json is gone.
            if path == start or path.parent.name != "subagents" or id_in(path):
                found.append(path)
            skipped += _OWNED
        if "pyvenv.cfg" in files and path != start:
            folders.clear()
        folders[:] = [
            name
            for name in folders
            if name not in skipped
            and not ((why := rules.judge(rules.parts(path / name), True)) and why.reason)
        ]
    # An ignore file that cannot be read may name a project below it, so that one is raised.
    strict = Rules(start)
    for path in found:
        strict.judge_target(strict.parts(path), True)
    return sorted(found)


def folders_sharing_id(ref: ProjectRef) -> list[Path]:
    """The other projects of the repository that hold this one's id, as a copied folder does."""
    if ref.repository is None or ref.deployment_id is None:
        return []
    return [f for f in folders_by_id(ref.repository).get(ref.deployment_id, ()) if f != ref.root]


def folders_by_id(repository: Path) -> dict[str, list[Path]]:
    """The folders of a repository's projects, by the id that they hold."""
    rules = Rules(repository, Findings())
    folders: dict[str, list[Path]] = {}
    for folder in sorted(agent_folders(repository)):
        if _is_listed(folder, rules) and (identity := id_in(folder)):
            folders.setdefault(identity, []).append(folder)
    return folders


def agent_folders(repository: Path) -> set[Path]:
    """The folders that hold an agent.json, and perhaps no project."""
    # Git lists a large repository far sooner than a walk in Python.
    options = ("-z", "--cached", "--others", "--exclude-standard")
    listing = run_git(repository, "ls-files", *options, "--", AGENT_FILE, f"*/{AGENT_FILE}")
    if listing is None:
        return set(find_projects(repository))
    return {(repository / os.fsdecode(name)).parent for name in listing.split(b"\0") if name}


def _is_listed(folder: Path, rules: Rules) -> bool:
    """Whether `find_projects` would reach the folder."""
    parts = rules.parts(folder)
    return rules.judge_target(parts, True) is None and not any(
        part in _OWNED and (folder.parents[len(parts) - 1 - at] / AGENT_FILE).exists()
        for at, part in enumerate(parts)
    )


def id_in(folder: Path) -> str | None:
    content = read_bytes(AGENT_FILE, folder / AGENT_FILE, MAX_SETTINGS_BYTES, Findings())
    try:
        return deployment_id(json.loads(content or b""))
    except (ValueError, RecursionError):
        return None
