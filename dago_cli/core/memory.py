"""The files that an agent keeps for itself between threads."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from dago_cli.core.errors import NotFoundError
from dago_cli.core.hints import suggest

FOLDER = "/memories/"


@dataclass(frozen=True)
class MemoryFile:
    """A file in a list. `path` is such as /memories/notes.md, and `size` is in bytes.

    `app` and `user` name its owner, unless it is in the memory that operators share.
    """

    path: str
    size: int
    updated_at: datetime | None = None
    app: str | None = None
    user: str | None = None


def no_such_file(path: str) -> NotFoundError:
    hint = f"`{suggest('memory list')}` shows what it has."
    return NotFoundError(f"The agent's memory has no file {path}.", hint=hint, status=404)
