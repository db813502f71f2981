"""skills.lock: where each copied skill came from, and what it held."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dago_cli.core.errors import UsageError
from dago_cli.core.files import Files, digest_json, normalised, plain_digest
from dago_cli.project.files.jsonfile import dump_json
from dago_cli.project.own_files import SKILLS_LOCK
from dago_cli.skills.source import Source, parse_source
from dago_cli.system.versioned import versioned

VERSION = 1


@dataclass(frozen=True)
class LockedSkill:
    """One skill as skills.lock records it. `path` is its folder in the source."""

    source: Source
    commit: str
    path: str
    digest: str

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "source": self.source.url, "ref": self.source.ref}


def skill_digest(files: Files) -> str:
    """A digest of a skill's files, given by project path. Line ends and a BOM do not count."""
    inside = {path.split("/", 2)[2]: plain_digest(normalised(c)) for path, c in files.items()}
    return f"sha256:{digest_json(inside)}"


def read_skills_lock(root: Path) -> dict[str, LockedSkill]:
    path = root / SKILLS_LOCK
    if not os.path.lexists(path):
        return {}
    hint = "Restore it from git. After a merge conflict, keep the entries of both sides."
    with versioned(path, VERSION, name=SKILLS_LOCK, key="version", hint=hint) as document:
        return {name: _entry(name, entry) for name, entry in document["skills"].items()}


def dump_skills_lock(skills: Mapping[str, LockedSkill]) -> bytes:
    entries = {name: skills[name].as_json() for name in sorted(skills)}
    return dump_json({"version": VERSION, "skills": entries})


def _entry(name: str, entry: Any) -> LockedSkill:
    """The file arrives with a checkout, so it is checked as what a user types is."""
    values = [entry[key] for key in ("commit", "path", "digest")]
    if not all(isinstance(value, str) for value in values):
        raise TypeError
    if not name or name.startswith(".") or "/" in name:
        raise ValueError("a skill's name is not a folder's name")
    try:
        source = parse_source(entry["source"] + ("@" + entry["ref"] if entry["ref"] else ""))
    except UsageError:
        raise ValueError(f"the source or ref of {name} is not one that git may fetch") from None
    return LockedSkill(source, *values)
