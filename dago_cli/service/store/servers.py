"""Registered MCP servers as the database holds them."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from dago_cli.core.errors import AuthError, NotFoundError, WorkspaceError
from dago_cli.core.mcp import (
    FORWARDED_HEADERS,
    HEADERS,
    OAUTH,
    Headers,
    McpServer,
    header_value,
    shown_url,
)
from dago_cli.core.mcp_rules import origin
from dago_cli.core.oauth import read_login
from dago_cli.core.secret import Secret
from dago_cli.core.stdio import Folders, StdioCommand, is_stdio, only_operator
from dago_cli.core.urls import url_key
from dago_cli.service.store import audit, logins
from dago_cli.service.store.database import Connection, Database, Row, timestamp
from dago_cli.service.store.logins import unreadable
from dago_cli.service.store.sealing import KEY_NAME, Sealer, is_sealed


@dataclass(frozen=True)
class ServerStore:
    """The MCP servers in the database.

    Each method is atomic, and each write is recorded under `actor`.

    `unique` refuses a URL that another server has. `may_redirect` lets stored headers follow a
    server to another origin.

    `used_by` decides about stdio servers. A `server` sees only those with a sandbox, and changes
    none. `local` sees all, and changes those without one. `admin` changes any.
    """

    database: Database
    sealer: Sealer
    actor: str | None = None
    unique: bool = True
    may_redirect: bool = True
    used_by: Literal["server", "local", "admin"] = "server"

    def all(self) -> list[McpServer]:
        with self.database.read() as db:
            rows = db.execute("SELECT * FROM mcp_servers ORDER BY created_at, id").fetchall()
        return [self._server(row) for row in rows if self._sees(row)]

    def get(self, server_id: str) -> McpServer:
        with self.database.read() as db:
            return self._server(self._find(db, server_id))

    def create(
        self, name: str, url: str, headers: Headers, auth_type: str, forward_user: bool = False
    ) -> McpServer:
        server_id = str(uuid.uuid4())
        with self.database.write() as db:
            if self.unique:
                _require_free(db, url)
            now = timestamp(db)
            db.execute(
                "INSERT INTO mcp_servers"
                " (id, name, url, auth_type, headers, forward_user, created_at, updated_at)"
                " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    server_id,
                    name,
                    url,
                    auth_type,
                    self._sealed(headers),
                    int(forward_user),
                    now,
                    now,
                ),
            )
            audit.record(db, self.actor, "add-mcp-server", server_id, f"{name} {origin(url)}")
            return _checked(self.get(server_id))

    def put_command(self, name: str, command: StdioCommand, url: str) -> McpServer:
        """Register a stdio server, or replace its command.

        Its words and variables may hold secrets, so they are sealed in the place of headers.
        """
        self._require_may_change(name, command)
        started = {"folder": command.folder, "sandbox": command.sandbox}
        values = {name: secret.value for name, secret in command.variables.items()}
        sealed = self.sealer.seal([command.argv, values])
        with self.database.write() as db:
            row = db.execute("SELECT * FROM mcp_servers WHERE url = ?", (url,)).fetchone()
            if row:
                self._require_may_change(row["name"], _command(row))
            server_id = row["id"] if row else self.create(name, url, {}, HEADERS).id
            db.execute(
                "UPDATE mcp_servers SET command = ?, headers = ?, updated_at = ? WHERE id = ?",
                (json.dumps(started), sealed, timestamp(db), server_id),
            )
            audit.record(db, self.actor, "set-mcp-command", server_id, f"{name} {command.shown}")
            server = self.get(server_id)
        self.database.scrub()
        return server

    def update(
        self,
        server_id: str,
        url: str | None,
        headers: Headers | None,
        *,
        name: str | None = None,
        auth_type: str | None = None,
        forward_user: bool | None = None,
    ) -> McpServer:
        """A login was made for one URL, so it ends when the server moves."""
        with self.database.write() as db:
            row = self._find(db, server_id)
            if is_stdio(row["url"]):
                self._require_may_change(row["name"], _command(row))
                if url or auth_type or forward_user or headers is not None:
                    raise not_over_http(row["name"])
            name, url = name or row["name"], url or row["url"]
            auth_type = auth_type or row["auth_type"]
            forwards = row["forward_user"] if forward_user is None else int(forward_user)
            if headers is None and not self.may_redirect and origin(url) != origin(row["url"]):
                raise AuthError(
                    f"Moving the MCP server to {origin(url)} would send its stored headers there."
                    " Give its headers again, or use an admin key.",
                    code="forbidden",
                    status=403,
                )
            if self.unique and url_key(url) != url_key(row["url"]):
                _require_free(db, url)
            stored = row["headers"] if headers is None else self._sealed(headers)
            db.execute(
                "UPDATE mcp_servers SET name = ?, url = ?, auth_type = ?, headers = ?,"
                " forward_user = ?, updated_at = ? WHERE id = ?",
                (name, url, auth_type, stored, forwards, timestamp(db), server_id),
            )
            if url != row["url"] or auth_type != OAUTH:
                logins.forget(db, server_id)
            detail = f"{name} {origin(url)}"
            audit.record(db, self.actor, "update-mcp-server", server_id, detail)
            updated = _checked(self.get(server_id))
        self.database.scrub()
        return updated

    def delete(self, server_id: str) -> None:
        with self.database.write() as db:
            query = "SELECT * FROM mcp_servers WHERE id = ?"
            if row := db.execute(query, (server_id,)).fetchone():
                if is_stdio(row["url"]):
                    self._require_may_change(row["name"], _command(row))
                db.execute("DELETE FROM mcp_servers WHERE id = ?", (server_id,))
                audit.record(db, self.actor, "delete-mcp-server", server_id, row["name"])
        self.database.scrub()

    def login_records(self, server_id: str, url: str) -> logins.StoredRecords:
        return logins.StoredRecords(self.database, self.sealer, server_id, url)

    def note_sign_in(self, server_id: str) -> McpServer:
        """The server uses OAuth from now on, and may offer this account other tools."""
        with self.database.write() as db:
            self._note_login(db, server_id, "connect-mcp-server")
            db.execute("UPDATE mcp_servers SET auth_type = ? WHERE id = ?", (OAUTH, server_id))
            return self.get(server_id)

    def forget_login(self, server_id: str) -> None:
        with self.database.write() as db:
            self._note_login(db, server_id, "disconnect-mcp-server")
            logins.forget(db, server_id)
        self.database.scrub()

    def seal_plain(self) -> None:
        """Encrypt the headers and logins that were stored before there was a key."""
        with self.database.write() as db:
            for row in db.execute("SELECT * FROM mcp_servers").fetchall():
                if not is_sealed(row["headers"]):
                    self._store_headers(db, row["id"], json.loads(row["headers"]))
            logins.seal_plain(db, self.sealer)
        self.database.scrub()

    def reseal(self, *, drop_unreadable: bool) -> tuple[int, list[str]]:
        """Encrypt headers and logins anew. Gives how many servers have any, and which lost them."""
        sealed, dropped = 0, []
        with self.database.write() as db:
            for row in db.execute("SELECT * FROM mcp_servers").fetchall():
                items = self.sealer.open(row["headers"])
                has_login = logins.reseal(db, self.sealer, row["id"])
                if items is None or has_login is None:
                    if not drop_unreadable:
                        raise unreadable(row["name"])
                    dropped.append(row["name"])
                if has_login is None:
                    logins.forget(db, row["id"])
                self._store_headers(db, row["id"], items or [])
                sealed += bool(items or has_login)
            audit.record(db, self.actor, "rotate-secret", KEY_NAME)
        self.database.scrub()
        return sealed, dropped

    def _sees(self, row: Row) -> bool:
        command = _command(row)
        return self.used_by != "server" or command is None or command.sandbox is not None

    def _find(self, db: Connection, server_id: str) -> Row:
        query = "SELECT * FROM mcp_servers WHERE id = ?"
        row: Row | None = db.execute(query, (server_id,)).fetchone()
        if row is None or not self._sees(row):
            raise NotFoundError("There is no such MCP server.", status=404)
        return row

    def _require_may_change(self, name: str, command: StdioCommand | None) -> None:
        is_bare = command is not None and command.sandbox is None
        if not (self.used_by == "admin" or (self.used_by == "local" and is_bare)):
            raise only_operator(name)

    def _note_login(self, db: Connection, server_id: str, action: str) -> None:
        name = self._find(db, server_id)["name"]
        db.execute("UPDATE mcp_servers SET updated_at = ? WHERE id = ?", (timestamp(db), server_id))
        audit.record(db, self.actor, action, server_id, name)

    def _store_headers(self, db: Connection, server_id: str, items: list[Any]) -> None:
        stored = self.sealer.seal(items)
        db.execute("UPDATE mcp_servers SET headers = ? WHERE id = ?", (stored, server_id))

    def _sealed(self, headers: Headers) -> str:
        return self.sealer.seal([{"key": key, "value": s.value} for key, s in headers.items()])

    def _server(self, row: Row) -> McpServer:
        if (items := self.sealer.open(row["headers"])) is None:
            raise unreadable(row["name"])
        records = self.login_records(row["id"], row["url"]) if row["auth_type"] == OAUTH else None
        command = _command(row, items)
        headers = {} if command else {i["key"]: header_value(i["key"], i["value"]) for i in items}
        return McpServer(
            id=row["id"],
            name=row["name"],
            url=row["url"],
            auth_type=row["auth_type"],
            headers=headers,
            command=command,
            forward_user=bool(row["forward_user"]),
            login=read_login(records.all(), time.time()) if records else None,
            login_records=records,
            created_at=datetime.fromisoformat(row["created_at"]),
            updated_at=datetime.fromisoformat(row["updated_at"]),
        )


def _checked(server: McpServer) -> McpServer:
    """A stored header would speak for a user in each run that has none."""
    stored = {name.lower() for name in server.headers or ()}
    for name in FORWARDED_HEADERS:
        if server.forward_user and name.lower() in stored:
            raise WorkspaceError(
                f"With --forward-user dago sets the header {name} itself, so it cannot be stored.",
                hint="Nothing was changed. Give the server's headers without it.",
                code="invalid_request",
                status=400,
            )
    return server


def not_over_http(name: str) -> WorkspaceError:
    return WorkspaceError(
        f"{name} is a stdio server, so it has no URL to change, no headers and no sign-in.",
        hint="To give it another command or other variables, add it again.",
        code="invalid_request",
        status=400,
    )


def _command(row: Row, opened: Sequence[Any] = ()) -> StdioCommand | None:
    """Without the `opened` part, or once a lost key has taken it, it has no words or variables."""
    if row["command"] is None:
        return None
    stored = json.loads(row["command"])
    argv, values = opened or ((), {})
    return StdioCommand(
        tuple(argv),
        stored["folder"],
        {name: Secret(value) for name, value in values.items()},
        None if stored["sandbox"] is None else Folders(*map(tuple, stored["sandbox"])),
    )


def _require_free(db: Connection, url: str) -> None:
    # No unique index: a database may hold duplicates, which the strict stand-in allows.
    for row in db.execute("SELECT name, url FROM mcp_servers").fetchall():
        if url_key(row["url"]) == url_key(url):
            raise WorkspaceError(
                f"The MCP server {row['name']} already has the URL {shown_url(url)}.",
                hint="Someone else may have been quicker. Run the command again.",
                code="server_exists",
                status=409,
            )
