"""The OAuth tokens and unfinished sign-ins of MCP servers, sealed like their headers."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from dago_cli.core.errors import ConfigError, NotFoundError
from dago_cli.service.store.database import Connection, Database, as_text
from dago_cli.service.store.sealing import KEY_NAME, OTHER_KEY_NAME, Sealer, is_sealed


@dataclass
class StoredRecords:
    """One server's records, for as long as it stays at `url`.

    A run that began before the server moved can neither read nor spoil the login at its new URL.
    """

    database: Database
    sealer: Sealer
    server_id: str
    url: str = field(repr=False)
    secrets: set[str] = field(default_factory=set, repr=False)

    def all(self) -> dict[str, str]:
        with self.database.read() as db:
            rows = db.execute(
                "SELECT name, key, value FROM mcp_logins JOIN mcp_servers ON id = server_id"
                " WHERE id = ? AND url = ? AND (expires_at IS NULL OR expires_at > ?)"
                " ORDER BY expires_at DESC",
                (self.server_id, self.url, as_text()),
            ).fetchall()
        records = {}
        for row in rows:
            if (opened := self.sealer.open(row["value"])) is None:
                raise unreadable(row["name"])
            records[row["key"]] = opened[0]
        return records

    def get(self, key: str) -> str | None:
        return self.all().get(key)

    def swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        with self.database.write() as db:
            query = "SELECT 1 FROM mcp_servers WHERE id = ? AND url = ?"
            if not db.execute(query, (self.server_id, self.url)).fetchone():
                raise NotFoundError("The MCP server was moved or deleted meanwhile.", status=404)
            # Sealing the same value twice gives two texts, so the opened ones are compared.
            if self.get(key) != expected:
                return False
            db.execute(
                "DELETE FROM mcp_logins WHERE server_id = ? AND (key = ? OR expires_at <= ?)",
                (self.server_id, key, as_text()),
            )
            if value is not None:
                ends = as_text(datetime.now(UTC) + timedelta(seconds=ttl)) if ttl else None
                db.execute(
                    "INSERT INTO mcp_logins (server_id, key, value, expires_at)"
                    " VALUES (?, ?, ?, ?)",
                    (self.server_id, key, self.sealer.seal([value]), ends),
                )
        return True


def forget(db: Connection, server_id: str) -> None:
    db.execute("DELETE FROM mcp_logins WHERE server_id = ?", (server_id,))


def seal_plain(db: Connection, sealer: Sealer) -> None:
    for row in db.execute("SELECT * FROM mcp_logins").fetchall():
        if not is_sealed(row["value"]):
            _store(db, row["server_id"], row["key"], sealer.seal(sealer.open(row["value"]) or []))


def reseal(db: Connection, sealer: Sealer, server_id: str) -> bool | None:
    """Encrypt a server's records anew. Says whether it has any, or None if no key opens them."""
    rows = db.execute("SELECT * FROM mcp_logins WHERE server_id = ?", (server_id,)).fetchall()
    for row in rows:
        if (opened := sealer.open(row["value"])) is None:
            return None
        _store(db, server_id, row["key"], sealer.seal(opened))
    return bool(rows)


def _store(db: Connection, server_id: str, key: str, sealed: str) -> None:
    query = "UPDATE mcp_logins SET value = ? WHERE server_id = ? AND key = ?"
    db.execute(query, (sealed, server_id, key))


def unreadable(name: str) -> ConfigError:
    return ConfigError(
        f"The headers or login of the MCP server {name} are encrypted, and {KEY_NAME} does not"
        " open them.",
        hint=f"Put the key that they were stored with in {KEY_NAME} or {OTHER_KEY_NAME}. If it is"
        " lost, `dago admin rotate-secret --drop-unreadable` removes them.",
        code="wrong_secret_key",
    )
