"""A thread's files below /workspace. Each content is kept once for the thread, by its digest."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

from dago_cli.core.thread_files import Entry
from dago_cli.service.store.database import Connection, as_text


class Origin(NamedTuple):
    """When a file was written, and whether the thread was given it or its agent made it."""

    written_at: str
    is_given: bool


def entries(db: Connection, thread_id: str) -> dict[str, Entry]:
    rows = db.execute(
        "SELECT path, kind, digest, size FROM thread_files WHERE thread_id = ?", (thread_id,)
    )
    return {path: Entry(kind, digest, size) for path, kind, digest, size in rows}


def origins(db: Connection, thread_id: str) -> dict[str, Origin]:
    query = "SELECT path, written_at, given FROM thread_files WHERE thread_id = ?"
    return {path: Origin(at, bool(given)) for path, at, given in db.execute(query, (thread_id,))}


def content(db: Connection, thread_id: str, digest: str) -> bytes | None:
    row = db.execute(
        "SELECT content FROM thread_blobs WHERE thread_id = ? AND digest = ?", (thread_id, digest)
    ).fetchone()
    return None if row is None else bytes(row[0])


def write(
    db: Connection,
    thread_id: str,
    changes: Mapping[str, Entry | None],
    read: Callable[[str], bytes],
    given: str | None = None,
) -> None:
    """None removes a path. `read` gives a path's content, and is asked only for what is new.

    The agent made all but the path `given`.
    """
    rows = db.execute("SELECT digest FROM thread_blobs WHERE thread_id = ?", (thread_id,))
    known = {digest for (digest,) in rows}
    for path, entry in changes.items():
        if entry and entry.digest not in known:
            blob = (thread_id, entry.digest, read(path) if entry.size else b"")
            db.execute("INSERT INTO thread_blobs VALUES (?, ?, ?)", blob)
            known.add(entry.digest)
    db.executemany(
        "DELETE FROM thread_files WHERE thread_id = ? AND path = ?",
        [(thread_id, path) for path in changes],
    )
    db.executemany(
        "INSERT INTO thread_files VALUES (?, ?, ?, ?, ?, ?, ?)",
        [
            (thread_id, path, *entry, as_text(), int(path == given))
            for path, entry in changes.items()
            if entry
        ],
    )
    db.execute(
        "DELETE FROM thread_blobs WHERE thread_id = ?"
        " AND digest NOT IN (SELECT digest FROM thread_files WHERE thread_id = ?)",
        (thread_id, thread_id),
    )


def any_in_checkpoints(db: Connection, thread_id: str) -> bool:
    """Whether an agent with no sandbox has written a file. Reading those loads the harness."""
    found = "SELECT 1 FROM writes WHERE thread_id = ? AND channel = 'files' LIMIT 1"
    return db.execute(found, (thread_id,)).fetchone() is not None
