"""The workspace in a SQLite file, which the processes of one machine can share."""

from __future__ import annotations

import logging
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from time import monotonic

from dago_cli.core.errors import WorkspaceError
from dago_cli.service.store import schema
from dago_cli.service.store.database import Connection, Database, DiskError

WAIT_SECONDS = 30.0

# secure_delete keeps the headers of a deleted MCP server from lingering in free pages.
PRAGMAS: tuple[str, ...] = ("foreign_keys = ON", "secure_delete = ON")


class SqliteDatabase(Database):
    def __init__(self, path: Path, *, is_scratch: bool = False) -> None:
        self._is_scratch = is_scratch  # and so not worth a copy before it is migrated
        self.location = self.path = path
        self.name = str(path)
        self.folder = path.parent
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def exists(self) -> bool:
        return self.path.exists() and self.path.stat().st_size > 0

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN")

    def write(self, *, exclusive: bool = True) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN IMMEDIATE")

    def scrub(self) -> None:
        """Until a checkpoint, the old pages are still in the file and in its log."""
        with self._lock:
            if self._connection is not None:
                _if_free(self._connection, "wal_checkpoint(TRUNCATE)")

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
                    with _time_limit(db, self._current_limit()):
                        yield db
            except sqlite3.DatabaseError as cause:
                if type(cause) not in (sqlite3.DatabaseError, sqlite3.OperationalError):
                    raise  # about the statement, not about the file
                self.failures += 1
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
            if self._version(db) < schema.VERSION:
                self._migrate(db)
            # With a write-ahead log, a run's many small writes hold up no reader.
            _if_free(db, "journal_mode = WAL")
        except BaseException:
            db.close()
            raise
        return db

    def _migrate(self, db: sqlite3.Connection) -> None:
        """An older dago cannot open the result, so the file is copied first."""
        copy, taken = None, []
        with db:
            db.execute("BEGIN IMMEDIATE")
            version = self._version(db)  # another process may have been quicker
            if 0 < version < schema.VERSION and not self._is_scratch:
                copy = self._keep_copy(version)
            try:
                for statement in schema.statements(since=version):
                    db.execute(statement)
                if version == 1:
                    from dago_cli.service.store.format_1 import take_in

                    taken = take_in(db, _threads_folder(self.path))
            except BaseException:
                if copy:  # nothing has changed, and each new attempt would leave another
                    copy.unlink()
                raise
            db.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {schema.VERSION}")
        if copy:
            _move_threads(taken, self.path, copy)
            logging.getLogger(__name__).warning(
                "Updated the workspace to a format that an older dago cannot open. "
                "A copy from before is in %s.",
                copy,
            )

    def _keep_copy(self, version: int) -> Path:
        """Copy the file and its log to a new, owner-only file. The caller holds the write lock."""
        name = f"{self.path.stem}-format-{version}"
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        copy = next(path for path in map(self.path.with_stem, names) if not path.exists())
        partial = self.path.with_name(f".{name}.partial")
        try:
            partial.unlink(missing_ok=True)
            partial.touch(mode=0o600)
            # SQLite makes no backup through the connection that is writing.
            with (
                closing(sqlite3.connect(self.path, timeout=WAIT_SECONDS)) as source,
                closing(sqlite3.connect(partial)) as target,
            ):
                source.backup(target)
            return partial.replace(copy)
        except (OSError, sqlite3.OperationalError) as cause:
            with suppress(OSError):
                partial.unlink()
            raise WorkspaceError(
                f"The local workspace needs updating, and dago cannot first copy it to {copy}:"
                f" {cause}.",
                hint="Nothing was changed. Check that you may write there, and that there is room.",
            ) from cause

    def _version(self, db: sqlite3.Connection) -> int:
        """0 for a blank file. A database that this dago cannot use is an error."""
        application, version, tables = db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if (application or version or tables) and application != schema.APPLICATION_ID:
            raise self._damaged("it is another program's database")
        self._refuse_newer(version)
        return int(version)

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
        if name == "SQLITE_INTERRUPT":
            return WorkspaceError(
                f"A query of the local workspace {self.path} was stopped at its time limit.",
                hint="Nothing was changed.",
                status=503,
            )
        kind = DiskError if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")) else WorkspaceError
        return kind(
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


@contextmanager
def _time_limit(db: sqlite3.Connection, seconds: float | None) -> Iterator[None]:
    """Stop a long query that is still going after this time."""
    deadline = monotonic() + (seconds or float("inf"))
    db.set_progress_handler(lambda: monotonic() > deadline, 1_000_000)
    try:
        yield
    finally:
        db.set_progress_handler(None, 0)


def _threads_folder(database: Path) -> Path:
    """Where format 1 kept the threads of a database."""
    return database.with_name(f"{database.stem}-threads")


def _move_threads(folders: list[Path], database: Path, copy: Path) -> None:
    """The migrated database holds these threads now, and only its copy still needs the folders."""
    with suppress(OSError):
        for folder in folders:
            _threads_folder(copy).mkdir(mode=0o700, exist_ok=True)
            folder.rename(_threads_folder(copy) / folder.name)
        _threads_folder(database).rmdir()


def _if_free(db: sqlite3.Connection, pragma: str) -> None:
    """Housekeeping that is left to a later occasion if another process is in the way."""
    db.execute("PRAGMA busy_timeout = 100")
    with suppress(sqlite3.OperationalError):
        db.execute(f"PRAGMA {pragma}")
    db.execute(f"PRAGMA busy_timeout = {WAIT_SECONDS * 1000:.0f}")
