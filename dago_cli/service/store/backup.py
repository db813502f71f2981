"""Copying a whole workspace, between databases of either kind. A backup is a SQLite file."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

from dago_cli.core.errors import DagoError, RefusedError, WorkspaceError
from dago_cli.service.store import audit, runs, schema
from dago_cli.service.store.database import Connection, Database, Row, without_time_limit
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.servers import ServerStore
from dago_cli.service.store.sqlite import SqliteDatabase
from dago_cli.service.store.webhooks import WebhookStore

BATCH = 50  # rows at a time; one can be a file of 25 MiB

_SQLITE_HEADER = b"SQLite format 3\0"
_NEVER_EMPTY = ("clock", "replicas")


def back_up(database: Database, path: Path) -> dict[str, int]:
    """Copy one moment of the database to a new, owner-only file. Gives each table's rows."""
    if path.exists():
        raise RefusedError(f"{path} exists already.", hint="Name a new file.", code="file_exists")
    if not path.parent.is_dir():
        raise DagoError(f"There is no folder {path.parent}.")
    with tempfile.TemporaryDirectory(prefix=".dago-", dir=path.parent) as folder:
        scratch = Path(folder, "backup")
        with (
            closing(SqliteDatabase(scratch)) as copy,
            without_time_limit(),
            copy.write() as target,
        ):
            counts = _copy(database, target)
        scratch.replace(path)
    return counts


def restore(database: Database, path: Path, sealer: Sealer) -> dict[str, int]:
    """Fill an empty database, wholly or not at all."""
    with path.open("rb") as file:
        header = file.read(72)
    if not header.startswith(_SQLITE_HEADER) or header[68:] != schema.APPLICATION_ID.to_bytes(4):
        raise DagoError(f"{path} is not a backup that `dago admin backup` made.", code="not_backup")
    # Opening a file of an older format migrates it, and the backup has to stay as it is.
    with tempfile.TemporaryDirectory() as folder:
        scratch = shutil.copyfile(path, Path(folder, "backup"))
        with (
            closing(SqliteDatabase(scratch, is_scratch=True)) as backup,
            without_time_limit(),
        ):
            _require_whole(backup, path)
            with database.write() as target:
                _require_empty(target, database.name)
                counts = _copy(backup, target)
                runs.fail_unfinished(target)
                ServerStore(database, sealer).seal_plain()
                WebhookStore(database, sealer).seal_plain()
                audit.record(target, None, "restore", path.name)
    database.scrub()
    return counts


def _require_whole(backup: Database, path: Path) -> None:
    backup.name = str(path)
    try:
        with backup.read() as db:
            if db.execute("PRAGMA quick_check").fetchone()[0] == "ok":
                return
    except WorkspaceError as error:
        if error.code != "corrupt_workspace":
            raise
    raise DagoError(f"The backup {path} is damaged or cut short.", code="not_backup")


def _require_empty(db: Connection, name: str) -> None:
    for table in schema.TABLES:
        if table not in _NEVER_EMPTY and db.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone():
            raise RefusedError(
                f"The workspace {name} is not empty: its table {table} has rows.",
                hint="Nothing was changed. Restore into a new database, or set DAGO_DATA_DIR to a"
                " new folder.",
                code="not_empty",
            )


def _copy(source: Database, target: Connection) -> dict[str, int]:
    target.execute("DELETE FROM clock")
    counts = dict.fromkeys(schema.TABLES, 0)
    with source.read() as db:
        for table in schema.TABLES:
            for rows in _batches(db, table, is_sqlite=isinstance(source, SqliteDatabase)):
                columns = rows[0].keys()
                target.executemany(
                    f"INSERT INTO {table} ({', '.join(columns)})"
                    f" VALUES ({', '.join('?' * len(columns))})",
                    map(tuple, rows),
                )
                counts[table] += len(rows)
    return counts


def _batches(db: Connection, table: str, *, is_sqlite: bool) -> Iterator[list[Row]]:
    if is_sqlite:
        rows = iter(db.execute(f"SELECT * FROM {table}"))
        return iter(lambda: list(islice(rows, BATCH)), [])
    # PostgreSQL would send the whole table at once.
    db.execute(f"DECLARE all_{table} CURSOR FOR SELECT * FROM {table}")
    return iter(lambda: db.execute(f"FETCH {BATCH} FROM all_{table}").fetchall(), [])
