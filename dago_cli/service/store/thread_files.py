"""A thread's files below /workspace. Each content is kept once for the thread, by its digest."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from dago_cli.core.thread_files import Entry
from dago_cli.service.store.database import Connection


def entries(db: Connection, thread_id: str) -> dict[str, Entry]:
    rows = db.execute(
        "SELECT path, kind, digest, size FROM thread_files WHERE thread_id = ?", (thread_id,)
    )
    return {path: Entry(kind, digest, size) for path, kind, digest, size in rows}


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
) -> None:
    """None removes a path. `read` gives a path's content, and is asked only for what is new."""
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
        "INSERT INTO thread_files VALUES (?, ?, ?, ?, ?)",
        [(thread_id, path, *entry) for path, entry in changes.items() if entry],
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
