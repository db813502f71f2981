"""The API keys of dago's own workspace. Only their hashes are stored."""

from __future__ import annotations

import hashlib
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from dago_cli.core.errors import DagoError, NotFoundError, UsageError
from dago_cli.core.roles import Role
from dago_cli.core.secret import Secret
from dago_cli.service.store import audit
from dago_cli.service.store.database import Database, Row, as_text, as_time, timestamp

FILE_KEY_NAME = "api-key"  # what the audit calls the key in serve/api-key

_NAME = re.compile(r"\w[\w.@+-]{0,63}")


@dataclass(frozen=True)
class ApiKey:
    name: str
    role: Role
    created_at: datetime | None = None
    expires_at: datetime | None = None
    revoked_at: datetime | None = None

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= datetime.now(UTC) else "active"


class KeyStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, name: str, role: Role, expires_at: datetime | None = None
    ) -> tuple[ApiKey, Secret]:
        """The name of a key that is revoked or expired may be used again."""
        if not _NAME.fullmatch(name):
            raise UsageError("A key's name has up to 64 letters, digits and any of . _ - @ +")
        if name == FILE_KEY_NAME:
            raise UsageError(f"The name {name} is kept for the key that dago serve makes itself.")
        secret = new_secret()
        with self._database.write() as db:
            if any(key.name == name and key.status == "active" for key in self.all()):
                raise DagoError(
                    f"There is a key named {name} already.",
                    hint=f"Choose another name, or first run `dago admin key revoke {name}`.",
                    code="key_exists",
                )
            now = timestamp(db)
            db.execute(
                "INSERT INTO api_keys (hash, name, role, created_at, expires_at)"
                " VALUES (?, ?, ?, ?, ?)",
                (_hash(secret.value), name, role, now, expires_at and as_text(expires_at)),
            )
            audit.record(db, None, "add-key", name, role)
        return ApiKey(name, role, as_time(now), expires_at), secret

    def all(self) -> list[ApiKey]:
        with self._database.read() as db:
            return [_key(row) for row in db.execute("SELECT * FROM api_keys ORDER BY created_at")]

    def find(self, secret: str) -> ApiKey | None:
        """Never cached, so that a revocation holds at once on every replica."""
        with self._database.read() as db:
            row = db.execute("SELECT * FROM api_keys WHERE hash = ?", (_hash(secret),)).fetchone()
        return _key(row) if row else None

    def revoke(self, name: str) -> bool:
        """False if it was revoked already."""
        with self._database.write() as db:
            if name not in (key.name for key in self.all()):
                raise NotFoundError(
                    f"There is no key named {name}.",
                    hint="To replace this one, delete serve/api-key and start dago serve again."
                    if name == FILE_KEY_NAME
                    else "`dago admin key list` shows the keys.",
                )
            changed = db.execute(
                "UPDATE api_keys SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL",
                (timestamp(db), name),
            ).rowcount
            if changed:
                audit.record(db, None, "revoke-key", name)
        return bool(changed)


def new_secret() -> Secret:
    return Secret(f"dago_{secrets.token_hex(24)}")


def _hash(secret: str) -> str:
    """A key has 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _key(row: Row) -> ApiKey:
    times = (as_time(row[column]) for column in ("created_at", "expires_at", "revoked_at"))
    return ApiKey(row["name"], row["role"], *times)
