"""The files that an agent keeps for itself between threads."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

FOLDER = "/memories/"


@dataclass(frozen=True)
class MemoryFile:
    """`path` is as the agent writes it, such as /memories/notes.md. `size` is in bytes."""

    path: str
    size: int
    updated_at: datetime | None = None
