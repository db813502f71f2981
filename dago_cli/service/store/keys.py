"""The API keys of dago's own workspace. Only their hashes are stored.

Keys of one name are one caller. There are several while a rotation's overlap lasts.
"""

from __future__ import annotations

import hashlib
import json
import re
import secrets
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from dago_cli.core.errors import DagoError, NotFoundError, UsageError
from dago_cli.core.roles import Role
from dago_cli.core.secret import Secret
from dago_cli.service.caller import APP_RUNS, Caller, Rights
from dago_cli.service.store import audit
from dago_cli.service.store.database import (
    Connection,
    Database,
    Row,
    as_text,
    as_time,
    timestamp,
)

FILE_KEY_NAME = "api-key"  # what the audit calls the key in serve/api-key

_NAME = re.compile(r"\w[\w.@+-]{0,63}")
_ACTIVE = "name = ? AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > ?)"


@dataclass(frozen=True)
class ApiKey:
    name: str
    role: Role
    created_at: datetime | None = None
    expires_at: datetime | None = None
    revoked_at: datetime | None = None
    rights: Rights = field(default_factory=Rights)

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= datetime.now(UTC) else "active"

    @property
    def caller(self) -> Caller:
        return Caller(self.name, self.role, self.rights)


class KeyStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self, name: str, role: Role, expires_at: datetime | None = None, **rights: Any
    ) -> tuple[ApiKey, Secret]:
        """The name of a revoked or expired key may be used again, unless it owns something."""
        if not _NAME.fullmatch(name):
            raise UsageError("A key's name has up to 64 letters, digits and any of . _ - @ +")
        if name == FILE_KEY_NAME:
            raise UsageError(f"The name {name} is kept for the key that dago serve makes itself.")
        key = ApiKey(name, role, expires_at=expires_at, rights=_checked(role, Rights(**rights)))
        with self._database.write() as db:
            _require_free(db, name)
            audit.record(db, None, "add-key", name, role)
            return _insert(db, key)

    def rotate(self, name: str, overlap: timedelta) -> tuple[ApiKey, Secret, datetime | None]:
        """A new key with the last one's rights and lifetime, and when the old ones end.

        They have ended already if they were revoked or have expired.
        """
        with self._database.write() as db:
            last, now = self._latest(name), datetime.now(UTC)
            end, active = as_text(now + overlap), (name, as_text(now))
            db.execute(
                f"UPDATE api_keys SET expires_at = ? WHERE {_ACTIVE}"
                " AND (expires_at IS NULL OR expires_at > ?)",
                (end, *active, end),
            )
            query = f"SELECT max(expires_at) FROM api_keys WHERE {_ACTIVE}"
            (old_end,) = db.execute(query, active).fetchone()
            expires_at = last.expires_at and now + (last.expires_at - (last.created_at or now))
            audit.record(db, None, "rotate-key", name)
            new = replace(last, expires_at=expires_at, revoked_at=None)
            return *_insert(db, new), as_time(old_end)

    def update(self, name: str, **changes: Any) -> ApiKey:
        """Change some of the rights, also those of a key that a rotation has yet to end."""
        with self._database.write() as db:
            last = self._latest(name)
            rights = _checked(last.role, replace(last.rights, **changes))
            db.execute(
                "UPDATE api_keys SET agents = ?, may_approve = ?, show_tools = ?, max_runs = ?"
                " WHERE name = ? AND role = ?",
                (*_columns(rights), name, last.role),
            )
            audit.record(db, None, "update-key", name, ", ".join(changes))
        return replace(last, rights=rights)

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
            self._latest(name)
            changed = db.execute(
                "UPDATE api_keys SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL",
                (timestamp(db), name),
            ).rowcount
            if changed:
                audit.record(db, None, "revoke-key", name)
        return bool(changed)

    def _latest(self, name: str) -> ApiKey:
        if named := [key for key in self.all() if key.name == name]:
            return named[-1]
        raise NotFoundError(
            f"There is no key named {name}.",
            hint="To replace this one, delete serve/api-key and start dago serve again."
            if name == FILE_KEY_NAME
            else "`dago admin key list` shows the keys.",
        )


def new_secret() -> Secret:
    return Secret(f"dago_{secrets.token_hex(24)}")


def _checked(role: Role, rights: Rights) -> Rights:
    if role != "app":
        if rights != Rights(max_runs=rights.max_runs):
            raise UsageError("--agent, --may-approve and --show-tools are only for the role app.")
        return rights
    if not rights.agents or not all(name.strip() for name in rights.agents):
        raise UsageError("An application's key needs --agent NAME for each agent that it may call.")
    agents = tuple(dict.fromkeys(rights.agents))
    return replace(rights, agents=agents, max_runs=rights.max_runs or APP_RUNS)


def _require_free(db: Connection, name: str) -> None:
    """Threads belong to a name, so a new holder of it would read those of the last."""
    rotate = f"Choose another name, or give it a new key with `dago admin key rotate {name}`."
    if db.execute(f"SELECT 1 FROM api_keys WHERE {_ACTIVE}", (name, as_text())).fetchone():
        raise DagoError(f"There is a key named {name} already.", hint=rotate, code="key_exists")
    for table in ("threads", "memories"):
        if db.execute(f"SELECT 1 FROM {table} WHERE app = ? LIMIT 1", (name,)).fetchone():
            raise DagoError(
                f"An earlier application named {name} still has {table} here.",
                hint=rotate,
                code="key_exists",
            )


def _insert(db: Connection, key: ApiKey) -> tuple[ApiKey, Secret]:
    secret, now = new_secret(), timestamp(db)
    expires_at = key.expires_at and as_text(key.expires_at)
    db.execute(
        "INSERT INTO api_keys (hash, name, role, created_at, expires_at,"
        " agents, may_approve, show_tools, max_runs) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (_hash(secret.value), key.name, key.role, now, expires_at, *_columns(key.rights)),
    )
    return replace(key, created_at=as_time(now)), secret


def _columns(rights: Rights) -> tuple[str, int, int, int | None]:
    flags = int(rights.may_approve), int(rights.show_tools)
    return json.dumps(rights.agents), *flags, rights.max_runs


def _hash(secret: str) -> str:
    """A key has 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _key(row: Row) -> ApiKey:
    return ApiKey(
        row["name"],
        row["role"],
        **{column: as_time(row[column]) for column in ("created_at", "expires_at", "revoked_at")},
        rights=Rights(
            agents=tuple(json.loads(row["agents"])),
            may_approve=bool(row["may_approve"]),
            show_tools=bool(row["show_tools"]),
            max_runs=row["max_runs"],
        ),
    )
