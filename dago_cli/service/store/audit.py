"""Who did what in the workspace."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from dago_cli.service.store.database import Connection, Database, as_text, timestamp


@dataclass(frozen=True)
class AuditEntry:
    """One line of the audit log.

    `actor` is the name of a key, or None for someone who opened the database directly.
    """

    time: datetime
    actor: str | None
    action: str
    subject: str
    detail: str | None


def record(
    db: Connection, actor: str | None, action: str, subject: str, detail: str | None = None
) -> None:
    """Call it in the exclusive transaction of the deed. `detail` holds no prompt or secret."""
    db.execute(
        "INSERT INTO audit (at, actor, action, subject, detail) VALUES (?, ?, ?, ?, ?)",
        (timestamp(db), actor, action, subject, detail and detail.replace("\0", " ")),
    )


def read_audit(
    database: Database, *, limit: int, actor: str | None = None, since: datetime | None = None
) -> list[AuditEntry]:
    """The newest first."""
    by_actor, values = (" AND actor = ?", [actor]) if actor else ("", [])
    with database.read() as db:
        rows = db.execute(
            f"SELECT at, actor, action, subject, detail FROM audit WHERE at >= ?{by_actor}"
            " ORDER BY at DESC LIMIT ?",
            [as_text(since) if since else "", *values, limit],
        ).fetchall()
    return [AuditEntry(datetime.fromisoformat(at), *rest) for at, *rest in rows]
