"""The database behind dago's own workspace. The same SQL runs on SQLite and on PostgreSQL."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Protocol

from dago_cli.core.errors import WorkspaceError
from dago_cli.service.store import schema

QUERY_SECONDS = 30.0

_unlimited = ContextVar("unlimited", default=False)

_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


class Row(Protocol):
    """A column is found by its name or by its place."""

    def keys(self) -> list[str]: ...

    def __getitem__(self, column: str | int, /) -> Any: ...

    def __iter__(self) -> Iterator[Any]: ...


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchone(self) -> Any: ...

    def fetchall(self) -> list[Any]: ...

    def __iter__(self) -> Iterator[Any]: ...


class Connection(Protocol):
    """Values stand as `?` in a statement, and are text, bytes, numbers or None."""

    def execute(self, sql: str, values: Sequence[Any] = ..., /) -> Cursor: ...

    def executemany(self, sql: str, rows: Iterable[Sequence[Any]], /) -> object: ...


class DiskError(WorkspaceError):
    """The disk is full or failing. The same write may succeed later."""


class Database(ABC):
    """Safe across threads and processes. It is opened, created or migrated on first use.

    A transaction holds up others, so it must not wait for anything slow. One that starts inside
    another is part of the outer one.
    """

    location: Path | str  # for opening it again
    name: str  # for messages, and so free of passwords
    folder: Path  # for what this machine keeps beside the database
    time_limit: float | None = QUERY_SECONDS  # for a query, but never for a migration
    failures = 0  # how often it could not be used

    @abstractmethod
    def exists(self) -> bool:
        """Whether a workspace was ever made here. Asking does not make one."""

    @abstractmethod
    def read(self) -> AbstractContextManager[Connection]:
        """One consistent view."""

    @abstractmethod
    def write(self, *, exclusive: bool = True) -> AbstractContextManager[Connection]:
        """All or nothing, with no other exclusive writer in between.

        One that is not exclusive holds only the rows that it changes, so that runs need not take
        turns. It must not call `timestamp`.
        """

    @abstractmethod
    def scrub(self) -> None:
        """After a transaction, get what it deleted off the disk as far as the database allows."""

    @abstractmethod
    def close(self) -> None: ...

    def _current_limit(self) -> float | None:
        return None if _unlimited.get() else self.time_limit

    def _refuse_newer(self, version: int) -> None:
        if version > schema.VERSION:
            raise WorkspaceError(
                f"The workspace {self.name} was written by a newer dago: it has format"
                f" {version}, and this dago reads format {schema.VERSION}.",
                hint="Nothing was changed. Update dago.",
                code="newer_workspace",
            )


@contextmanager
def without_time_limit() -> Iterator[None]:
    """For work that takes as long as the workspace is large. Other threads keep their limit."""
    token = _unlimited.set(True)
    try:
        yield
    finally:
        _unlimited.reset(token)


def timestamp(db: Connection) -> str:
    """The time of this write: later than every earlier one, even if the clock was set back."""
    text = as_text()
    if not db.execute("UPDATE clock SET latest = ? WHERE latest < ?", (text, text)).rowcount:
        latest = datetime.fromisoformat(db.execute("SELECT latest FROM clock").fetchone()[0])
        text = as_text(latest + timedelta(microseconds=1))
        db.execute("UPDATE clock SET latest = ?", (text,))
    return text


def insert(db: Connection, table: str, row: Mapping[str, Any]) -> None:
    marks = ", ".join("?" * len(row))
    db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))


def as_text(moment: datetime | None = None) -> str:
    """A time, by default the present, in the form that the tables hold and that sorts."""
    # A time in year 1 or 9999 may lie beyond those years in UTC.
    moment = min(max(moment, _FIRST), _LAST).astimezone(UTC) if moment else datetime.now(UTC)
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def as_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
