"""The database that the commands of `dago admin` work on."""

from __future__ import annotations

from contextlib import closing

import click

from dago_cli.commands.serve import refuse_ignored_database
from dago_cli.core.errors import NotFoundError
from dago_cli.service.store.database import Database
from dago_cli.service.store.location import open_database


def open_own_database(url: str | None, *, create: bool = False) -> Database:
    """Open the database. A missing one is an error, so that it cannot pass for an empty one."""
    refuse_ignored_database(url)
    database = click.get_current_context().with_resource(closing(open_database(url)))
    if not (create or database.exists()):
        raise NotFoundError(
            f"There is no workspace in {database.name}.",
            hint="Use the same --database, DAGO_DATABASE_URL or DAGO_DATA_DIR as `dago serve`.",
            code="no_workspace",
        )
    return database
