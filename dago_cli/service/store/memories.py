"""The files that an agent keeps under /memories/. Every function runs inside a transaction.

An agent has one memory for its operators, and one for each user of each application. A thread can
have its own view of a path on top of its owner's, which is where a private thread's writes go.
"""

from __future__ import annotations

from typing import NamedTuple

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.memory import MemoryFile
from dago_cli.core.owners import OPERATORS, Owner
from dago_cli.core.words import has_control_character
from dago_cli.service.store.database import Connection, as_text, as_time

MAX_FILES = 1000
MAX_BYTES = 5 * 1024 * 1024
MAX_PATH = 512

_NO_THREAD = ""
_IN_VIEW = "agent_id = ? AND app = ? AND end_user = ? AND thread_id IN ('', ?)"


class View(NamedTuple):
    """One memory of an agent, as it is or as one thread sees it."""

    agent_id: str
    owner: Owner = OPERATORS
    thread_id: str = _NO_THREAD

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.agent_id, self.owner.app or "", self.owner.user or "", self.thread_id


class Note(NamedTuple):
    size: int
    updated_at: str


def listing(db: Connection, view: View) -> dict[str, Note]:
    """By path, in order."""
    rows = db.execute(
        f"SELECT path, length(content), updated_at FROM memories WHERE {_IN_VIEW}"
        " ORDER BY path, thread_id",
        view.key,
    )
    notes = {path: Note(size, updated_at) for path, size, updated_at in rows}
    return {path: note for path, note in notes.items() if note.size is not None}


def files_of_users(db: Connection, agent_id: str, wanted: Owner) -> list[MemoryFile]:
    """The files of all the users that this filter takes, by application, user and path."""
    rows = db.execute(
        "SELECT path, length(content), updated_at, app, end_user FROM memories"
        " WHERE agent_id = ? AND thread_id = '' AND app <> ''"
        " AND app = coalesce(?, app) AND end_user = coalesce(?, end_user)"
        " ORDER BY app, end_user, path",
        (agent_id, *wanted),
    )
    return [MemoryFile(path, size, as_time(at), app, user) for path, size, at, app, user in rows]


def read(db: Connection, view: View, path: str) -> bytes | None:
    row = db.execute(
        f"SELECT content FROM memories WHERE {_IN_VIEW} AND path = ? ORDER BY thread_id DESC",
        (*view.key, path),
    ).fetchone()
    return row[0] if row else None


def write(
    db: Connection, view: View, path: str, content: bytes | None, *, private: bool = False
) -> None:
    """None deletes the file. With `private`, only the view's thread sees the change."""
    if content is not None:
        _require_room(listing(db, view), path, len(content))
    place = view if private else view._replace(thread_id=_NO_THREAD)
    db.execute(
        "DELETE FROM memories WHERE agent_id = ? AND app = ? AND end_user = ?"
        " AND thread_id IN (?, ?) AND path = ?",
        (*place.key, view.thread_id, path),
    )
    if private or content is not None:
        row = (*place.key, path, as_text(), content)
        db.execute("INSERT INTO memories VALUES (?,?,?,?,?,?,?)", row)


def delete_all(db: Connection, owner: Owner) -> int:
    """Delete what any agent remembers of this user, and give the number of files."""
    return db.execute("DELETE FROM memories WHERE app = ? AND end_user = ?", owner).rowcount


def _require_room(held: dict[str, Note], path: str, size: int) -> None:
    if len(path) > MAX_PATH or has_control_character(path):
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
