"""The files that an agent keeps under /memories/. Every function runs inside a transaction.

All threads of an agent share them. A thread can have its own view of a path on top of that, which
is where a test thread's writes go.
"""

from __future__ import annotations

from typing import NamedTuple

from dago_cli.core.errors import WorkspaceError
from dago_cli.service.store.database import Connection, as_text

MAX_FILES = 1000
MAX_BYTES = 5 * 1024 * 1024
MAX_PATH = 512

SHARED = ""


class Note(NamedTuple):
    size: int
    updated_at: str


def listing(db: Connection, agent_id: str, thread_id: str = SHARED) -> dict[str, Note]:
    """By path, in order."""
    rows = db.execute(
        "SELECT path, length(content), updated_at FROM memories"
        " WHERE agent_id = ? AND thread_id IN ('', ?) ORDER BY path, thread_id",
        (agent_id, thread_id),
    )
    notes = {path: Note(size, updated_at) for path, size, updated_at in rows}
    return {path: note for path, note in notes.items() if note.size is not None}


def read(db: Connection, agent_id: str, path: str, thread_id: str = SHARED) -> bytes | None:
    row = db.execute(
        "SELECT content FROM memories WHERE agent_id = ? AND thread_id IN ('', ?) AND path = ?"
        " ORDER BY thread_id DESC",
        (agent_id, thread_id, path),
    ).fetchone()
    return row[0] if row else None


def write(
    db: Connection,
    agent_id: str,
    path: str,
    content: bytes | None,
    thread_id: str = SHARED,
    *,
    private: bool = False,
) -> None:
    """None deletes the file. With `private`, only this thread sees the change."""
    if content is not None:
        _require_room(listing(db, agent_id, thread_id), path, len(content))
    owner = thread_id if private else SHARED
    db.execute(
        "DELETE FROM memories WHERE agent_id = ? AND thread_id IN (?, ?) AND path = ?",
        (agent_id, owner, thread_id, path),
    )
    if private or content is not None:
        row = (agent_id, owner, path, as_text(), content)
        db.execute("INSERT INTO memories VALUES (?,?,?,?,?)", row)


def _require_room(held: dict[str, Note], path: str, size: int) -> None:
    if len(path) > MAX_PATH or not path.isprintable():
        reason = f"A path in memory has at most {MAX_PATH} characters, all of them printable."
        raise WorkspaceError(reason, code="invalid_path", status=422)
    others = [note.size for name, note in held.items() if name != path]
    if len(others) >= MAX_FILES or sum(others) + size > MAX_BYTES:
        raise WorkspaceError(
            f"Memory holds at most {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB, and this would"
            " not fit. Delete or shorten some files first.",
            code="memory_full",
            status=422,
        )
