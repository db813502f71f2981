"""dago.kept: what a pull found on the agent, and would be an error if a person had typed it.

A service holds values that dago does not know yet, and tolerates some that dago refuses. Each is
recorded as a digest of its place and value, so a typo, even in the same place, is still an error.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from dago_cli.core.files import digest_json
from dago_cli.system.versioned import versioned

KEPT = "dago.kept"
VERSION = 1

Kept = Mapping[str, Collection[str]]  # digests by the project's path


def value_digest(document: Any, where: tuple[str | int, ...] = ()) -> str:
    """It leaves out list positions, so that adding a tool does not change it."""
    for step in where:
        document = document.get(step) if isinstance(document, dict) else document[step]
    return digest_json([[step for step in where if isinstance(step, str)], document])[:32]


def read_kept(root: Path) -> Kept:
    if not (path := root / KEPT).exists():
        return {}
    with versioned(path, VERSION, hint="Restore it from git, or delete it.") as document:
        return {name: frozenset(digests) for name, digests in document["files"].items()}


def encode_kept(kept: Kept) -> bytes | None:
    """None if nothing is kept, and so there is no file."""
    files = {name: sorted(digests) for name, digests in sorted(kept.items()) if digests}
    text = json.dumps({"schema_version": VERSION, "files": files}, indent=2)
    return f"{text}\n".encode() if files else None
