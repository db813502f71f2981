"""The SQLite file behind the local workspace: opening it, and transactions on it."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from dago_cli.core.errors import WorkspaceError
from dago_cli.store import schema

WAIT_SECONDS = 30.0

# The default rollback journal stays: unlike a switch to WAL, it cannot race on the first open.
# secure_delete keeps the headers of a deleted MCP server from lingering in free pages.
PRAGMAS: tuple[str, ...] = ("foreign_keys = ON", "secure_delete = ON")


class Database:
    """Safe across threads and processes. The file is opened, or created, on first use.

    A transaction holds up other threads, so it must not wait for anything slow.
    One that starts inside another is part of the outer one.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def read(self) -> AbstractContextManager[sqlite3.Connection]:
        """One consistent view."""
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[sqlite3.Connection]:
        """All or nothing, with no other writer in between."""
        return self._transaction("BEGIN IMMEDIATE")

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                db = self._connection = self._connection or self._open()
                if db.in_transaction:
                    yield db
                    return
                with db:
                    db.execute(begin)
                    yield db
            except sqlite3.DatabaseError as cause:
                if type(cause) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
                    raise  # about the statement, not about the file
                raise self._explained(cause) from cause

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Exclusive, since closing a second descriptor would drop this process's locks on the file.
        with suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)
        db = sqlite3.connect(
            self.path, timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            db.row_factory = sqlite3.Row
            for pragma in PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
            if self._is_blank(db):
                with db:
                    db.execute("BEGIN IMMEDIATE")
                    if self._is_blank(db):  # another process may have been quicker
                        for statement in schema.STATEMENTS:
                            db.execute(statement)
        except BaseException:
            db.close()
            raise
        return db

    def _is_blank(self, db: sqlite3.Connection) -> bool:
        """False for a workspace that this dago can use. Any other database is an error."""
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or version or tables):
            return True
        if application != schema.APPLICATION_ID:
            raise self._damaged("it is another program's database")
        if version > schema.VERSION:
            raise WorkspaceError(
                f"The local workspace {self.path} was written by a newer dago: it has format"
                f" {version}, and this dago reads format {schema.VERSION}.",
                hint="Nothing was changed. Update dago, or set DAGO_DATA_DIR to another folder.",
                code="newer_workspace",
            )
        return False

    def _explained(self, cause: sqlite3.DatabaseError) -> WorkspaceError:
        name = getattr(cause, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return self._damaged(str(cause))
        if name.startswith("SQLITE_BUSY"):
            return WorkspaceError(
                f"The local workspace {self.path} stayed locked for {WAIT_SECONDS:g} seconds.",
                hint="Nothing was changed. Close the program that has it open, and try again.",
                code="workspace_busy",
            )
        return WorkspaceError(
            f"The local workspace {self.path} cannot be used: {cause}.",
            hint="Check that it is a file that you may write to, and that its disk has room.",
        )

    def _damaged(self, reason: str) -> WorkspaceError:
        return WorkspaceError(
            f"The local workspace {self.path} cannot be read: {reason}.",
            hint="The file was left as it is. Restore it from a backup, or move it away to start"
            " with an empty workspace.",
            code="corrupt_workspace",
        )


def timestamp(db: sqlite3.Connection) -> str:
    """The time of this write: later than every earlier one, even if the clock was set back."""
    latest = datetime.fromisoformat(db.execute("SELECT latest FROM clock").fetchone()[0])
    moment = max(datetime.now(UTC), latest + timedelta(microseconds=1))
    text = moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
    db.execute("UPDATE clock SET latest = ?", (text,))
    return text
