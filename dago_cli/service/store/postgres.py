"""The workspace on PostgreSQL, which any number of processes on any machines can share."""

from __future__ import annotations

import logging
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import ConnectionTimeout, ProgramLimitExceeded, ReadOnlySqlTransaction
from psycopg_pool import ConnectionPool, PoolTimeout

from dago_cli.config.paths import data_dir
from dago_cli.core.errors import ConfigError, OutcomeUnknownError, UnreachableError, WorkspaceError
from dago_cli.service.store import schema
from dago_cli.service.store.database import Connection, Cursor, Database

POOL_SIZE = 8
WAIT_SECONDS = 10.0
GRACE_SECONDS = 2.0  # for the server to report that it stopped a query

# A process that freezes inside a transaction loses it, or its locks would stop all the others.
_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout={milliseconds};"
    " SET LOCAL idle_in_transaction_session_timeout='20s'"
)
_EXCLUSIVE = f"{_WRITE}; SELECT FROM clock FOR UPDATE"
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL statement_timeout={milliseconds}"

# A host that vanishes sends nothing, so the connection itself has to give up.
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 15, "tcp_user_timeout": 30_000}

logging.getLogger("psycopg").addHandler(logging.NullHandler())


class PostgresDatabase(Database):
    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            given = {}
        # An `@` left in the host or the name is the rest of a password.
        place = "/".join(str(given.get(key, "")) for key in ("host", "port", "dbname"))
        if not given or "@" in place or not re.fullmatch(r"[\d,]*", str(given.get("port", ""))):
            raise ConfigError(
                "The database's URL cannot be read.",
                hint="Write it as postgresql://USER:PASSWORD@HOST/NAME, and percent-encode any"
                " @, /, % or space in the password.",
            )
        self.options: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8"}
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        self.location, self.folder = url, data_dir()
        self._answered = 0.0  # when a transaction last began
        self._opening = threading.Lock()
        self._turn = threading.RLock()
        self._pool: ConnectionPool[Any] | None = None
        self._current = threading.local()

    def exists(self) -> bool:
        try:
            with psycopg.connect(**self.options) as connection:
                return _has_tables(connection)
        except psycopg.OperationalError as cause:
            raise self._unusable(cause) from cause

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction(_READ)

    def write(self, *, exclusive: bool = True) -> AbstractContextManager[Connection]:
        return self._in_turn() if exclusive else self._transaction(_WRITE)

    def scrub(self) -> None:
        """PostgreSQL vacuums by itself."""

    def close(self) -> None:
        with self._opening:
            if self._pool is not None:
                self._pool.close()
                self._pool = None

    @contextmanager
    def _in_turn(self) -> Iterator[Connection]:
        """Threads wait here, or they would use up the pool while they wait for the lock."""
        while not (queued := self._turn.acquire(timeout=WAIT_SECONDS)) and self._is_answering():
            pass
        try:
            with self._transaction(_EXCLUSIVE) as db:
                yield db
        finally:
            if queued:
                self._turn.release()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        if outer := getattr(self._current, "db", None):
            yield outer
            return
        committing = False
        try:
            with self._begun(begin) as connection:
                self._current.db = _Adapter(connection)
                try:
                    yield self._current.db
                finally:
                    self._current.db = None
                committing = begin != _READ
        except (psycopg.DataError, ProgramLimitExceeded) as cause:
            # Such as text that holds a NUL, or is too long for an index.
            message = f"The database cannot take a value: {_first_line(cause)}"
            raise WorkspaceError(message, code="invalid_request", status=400) from cause
        except (psycopg.OperationalError, psycopg.InternalError) as cause:
            raise self._unusable(cause, committing=committing) from cause

    def _unusable(self, cause: Exception, *, committing: bool = False) -> WorkspaceError:
        self.failures += 1
        kind = OutcomeUnknownError if committing else UnreachableError
        return kind(
            f"The database {self.name} cannot be used: {_first_line(cause)}",
            hint="Check that it runs, and the user, password and name in its URL.",
            status=503,
        )

    @contextmanager
    def _begun(self, begin: str) -> Iterator[psycopg.Connection[Any]]:
        pool, limit = self._pool or self._open(), self._current_limit()
        begin = begin.format(milliseconds=round((limit or 0) * 1000))
        stale = POOL_SIZE  # after the database restarts, each connection in the pool fails once
        while True:
            try:
                connection = pool.getconn(WAIT_SECONDS)
            except PoolTimeout:
                if self._is_answering():
                    continue
                raise
            connection.patience = limit and limit + GRACE_SECONDS
            try:
                with connection:
                    try:
                        connection.execute(begin, prepare=False)
                    except ConnectionTimeout:
                        raise
                    except psycopg.Error:
                        if connection.broken and (stale := stale - 1) >= 0:
                            continue
                        raise
                    self._answered = time.monotonic()
                    yield connection
                    return
            except ReadOnlySqlTransaction:
                connection.close()  # after a failover, a new one may reach a server that writes
                raise
            finally:
                pool.putconn(connection)

    def _is_answering(self) -> bool:
        """If it is, a long wait is only a crowd, and no reason to fail."""
        return time.monotonic() - self._answered < WAIT_SECONDS

    def _open(self) -> ConnectionPool[Any]:
        with self._opening:
            if self._pool is None:
                with psycopg.connect(**self.options) as connection:
                    self._refuse_shared_sessions(connection)
                    self._migrate(connection)
                self._pool = ConnectionPool(
                    connection_class=_TimedConnection,
                    kwargs={**self.options, "autocommit": True, "row_factory": _rows},
                    min_size=1,
                    max_size=POOL_SIZE,
                    reconnect_timeout=2,  # the pool would otherwise back off for minutes
                    open=True,
                )
            return self._pool

    def _refuse_shared_sessions(self, db: psycopg.Connection[Any]) -> None:
        """Prepared statements, and the lock under which DBOS migrates, need a whole session."""
        session = _session_of(db)
        db.rollback()
        if session == db.info.backend_pid:  # a pooler makes up the number that it announces
            return
        # In transaction mode the session is free now. Either another client gets it, or the pool
        # takes its sessions in turn and this client gets a different one.
        with psycopg.connect(**self.options) as other:
            if _session_of(other) != session and _session_of(db) == session:
                return
        raise ConfigError(
            f"The database {self.name} is behind a pooler in transaction mode, such as PgBouncer,"
            " where dago's prepared statements and locks would reach other clients' sessions.",
            hint="Nothing was changed. Connect to PostgreSQL directly, or set pool_mode = session"
            " for this database.",
        )

    def _migrate(self, db: psycopg.Connection[Any]) -> None:
        db.execute("SELECT pg_advisory_xact_lock(%s)", (schema.APPLICATION_ID,))
        try:
            version = 0
            if _has_tables(db):
                version = db.execute("SELECT version FROM dago_schema").fetchall()[0][0]
            else:
                db.execute("CREATE TABLE dago_schema AS SELECT 0 AS version")
            self._refuse_newer(version)
            if version < schema.VERSION:
                for statement in schema.statements(since=version):
                    db.execute(_in_dialect(statement))
                db.execute("UPDATE dago_schema SET version = %s", (schema.VERSION,))
        except psycopg.ProgrammingError as cause:
            raise WorkspaceError(
                f"dago's tables cannot be set up in {self.name}: {_first_line(cause)}",
                hint="Nothing was changed. Give dago an empty database that its user owns.",
            ) from cause


class _TimedConnection(psycopg.Connection[Any]):
    """A connection that gives up on a frozen server, which enforces no time limit of its own."""

    patience: float | None = None  # in seconds

    def wait(self, gen: PQGen[Any], *args: Any, **kwargs: Any) -> Any:
        timed = self._within(self.patience, gen) if self.patience else gen
        return super().wait(timed, *args, **kwargs)

    def _within(self, seconds: float, exchange: PQGen[Any]) -> PQGen[Any]:
        """psycopg resumes an exchange several times a second, even while nothing arrives."""
        deadline = time.monotonic() + seconds
        try:
            state = next(exchange)
            while (ready := (yield state)) or time.monotonic() < deadline:
                state = exchange.send(ready)
        except StopIteration as done:
            return done.value
        self.pgconn.finish()
        raise ConnectionTimeout(f"no answer within {seconds:g} seconds")


class _Adapter:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection

    def execute(self, sql: str, values: Sequence[Any] = (), /) -> Cursor:
        return self._connection.execute(_with_placeholders(sql), values)

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> None:
        self._connection.cursor().executemany(_with_placeholders(sql), rows)


class _NamedRow(tuple[Any, ...]):
    columns: list[str]

    def keys(self) -> list[str]:
        return self.columns

    def __getitem__(self, column: Any) -> Any:
        return super().__getitem__(self.columns.index(column) if type(column) is str else column)


def _session_of(db: psycopg.Connection[Any]) -> int:
    return int(db.execute("SELECT pg_backend_pid()").fetchall()[0][0])


def _has_tables(db: psycopg.Connection[Any]) -> bool:
    return db.execute("SELECT to_regclass('dago_schema')").fetchall()[0][0] is not None


def _rows(cursor: psycopg.Cursor[Any]) -> Callable[[Sequence[Any]], _NamedRow]:
    columns = [column.name for column in cursor.description or ()]

    def make(values: Sequence[Any]) -> _NamedRow:
        row = _NamedRow(values)
        row.columns = columns
        return row

    return make


def _with_placeholders(sql: str) -> str:
    return sql.replace("%", "%%").replace("?", "%s")


def _in_dialect(statement: str) -> str:
    """Text compares byte by byte, as on SQLite, so that both sort and page alike."""
    for ours, theirs in (
        (" TEXT", ' TEXT COLLATE "C"'),
        (" BLOB", " BYTEA"),
        (" INTEGER", " BIGINT"),
        (" WITHOUT ROWID", ""),
    ):
        statement = statement.replace(ours, theirs)
    return statement


def _first_line(cause: Exception) -> str:
    return " ".join(str(cause).partition("\n")[0].split())
