"""Choosing the kind of database."""

from __future__ import annotations

from pathlib import Path

from dago_cli.config.paths import local_database
from dago_cli.core.errors import ConfigError, MissingExtraError
from dago_cli.service.store.database import Database
from dago_cli.service.store.sqlite import SqliteDatabase


def open_database(location: Path | str | None) -> Database:
    """A path is a SQLite file, and text is a PostgreSQL URL. Neither is touched yet."""
    location = location or local_database()
    if isinstance(location, Path):
        return SqliteDatabase(location.absolute())
    if not location.startswith(("postgresql://", "postgres://")):
        raise ConfigError(
            "The database's URL does not start with postgresql://.",
            hint="Write it as postgresql://USER:PASSWORD@HOST/NAME.",
        )
    try:
        from dago_cli.service.store.postgres import PostgresDatabase
    except ImportError as cause:
        raise MissingExtraError("A PostgreSQL database", "postgres") from cause
    return PostgresDatabase(location)
