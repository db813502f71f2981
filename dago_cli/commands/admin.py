from __future__ import annotations

from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from dago_cli.commands.admin_database import open_own_database
from dago_cli.commands.admin_keys import key_group
from dago_cli.commands.admin_mcp_servers import mcp_server_group
from dago_cli.commands.admin_webhooks import webhook_group
from dago_cli.commands.app import App, Group, yes_option
from dago_cli.commands.option_types import duration, whole_number
from dago_cli.commands.serve import database_option
from dago_cli.commands.which_agent import owner_name
from dago_cli.core.errors import ConfigError
from dago_cli.core.owners import Owner
from dago_cli.core.words import count
from dago_cli.service.applications.forget_user import forget
from dago_cli.service.store.audit import AuditEntry, read_audit
from dago_cli.service.store.backup import back_up, restore
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.servers import ServerStore
from dago_cli.service.store.webhooks import WebhookStore
from dago_cli.ui.output import Output
from dago_cli.ui.prompts import can_ask, confirm
from dago_cli.ui.text import one_line, when


@click.group(
    "admin",
    cls=Group,
    examples=["dago admin key add ci --role deploy", "dago admin backup dago.backup"],
)
def command() -> None:
    """Manage the keys, webhooks and backups of dago's own workspace.

    These work on the database directly, also while it is served.
    """


command.add_command(key_group)
command.add_command(mcp_server_group)
command.add_command(webhook_group)


@command.command("forget", examples=["dago admin forget 42 --app shop"])
@click.argument("user", type=owner_name)
@click.option("--app", "app_name", required=True, metavar="NAME", help="The user's application.")
@yes_option
@database_option
def forget_command(app: App, user: str, app_name: str, yes: bool, database: str | None) -> None:
    """Delete a user's threads and memory for good.

    Their runs are cancelled. Their usage stays with the application, without their name.
    """
    opened, owner = open_own_database(database), Owner(app_name, user)
    if can_ask():  # a script that handles requests for erasure has named the user already
        confirm(one_line(f"Delete the threads and memory of {owner} for good?"), yes=yes)
    forgotten = forget(opened, app_name, user)
    app.out.data({"app": app_name, "user": user, **forgotten._asdict()})
    app.out.line(("Deleted", "good"), one_line(f" {forgotten} of {owner}."))


@command.command("audit", examples=["dago admin audit", "dago admin audit --key ci --since 7d"])
@click.option("--key", metavar="NAME", help="Only what was done with this key.")
@click.option("--since", type=duration, metavar="AGE", help="How far back, such as 24h.")
@click.option(
    "--limit",
    type=whole_number(1, 10**9),
    default=100,
    metavar="N",
    help="List only the newest N (default: 100).",
)
@database_option
def audit(
    app: App, key: str | None, since: timedelta | None, limit: int, database: str | None
) -> None:
    """List what was done with which key, newest first.

    It has deploys, runs, approvals and deletions. What was done on the database directly, as with
    -w local, has no key.
    """
    start = None if since is None else datetime.now(UTC) - since
    entries = read_audit(open_own_database(database), limit=limit, actor=key, since=start)
    app.out.data({"entries": [asdict(entry) for entry in entries]})
    for entry in entries:
        _show_entry(app.out, entry)
    if not entries:
        app.out.remark("Nothing is recorded." if not (key or since) else "Nothing matches.")


@command.command("backup", examples=["dago admin backup dago.backup"])
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@database_option
def backup_command(app: App, file: Path, database: str | None) -> None:
    """Copy the whole workspace to a new file.

    The copy is of one moment, also while the workspace is served. Only you can read it.
    """
    _report(app, "Backed up", back_up(open_own_database(database), file), f"to {file}", file)


@command.command("restore", examples=["dago admin restore dago.backup --database postgresql://db"])
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@database_option
def restore_command(app: App, file: Path, database: str | None) -> None:
    """Fill an empty database from a backup.

    Either may be SQLite or PostgreSQL.
    """
    opened = open_own_database(database, create=True)
    sealer = Sealer.from_environment(required=bool(database))
    _report(app, "Restored", restore(opened, file, sealer), f"to {opened.name}", file)
    try:
        ServerStore(opened, sealer, used_by="admin").all()
    except ConfigError as error:
        app.out.warn(f"{error.message} {error.hint}")


@command.command("rotate-secret", examples=["dago admin rotate-secret"])
@click.option("--drop-unreadable", is_flag=True, help="Remove the secrets that no key opens.")
@database_option
def rotate_secret(app: App, drop_unreadable: bool, database: str | None) -> None:
    """Encrypt the stored secrets with a new key.

    They are those of MCP servers and webhooks. Put the new key in DAGO_SECRET_KEY, and the one
    that is being retired in DAGO_OTHER_SECRET_KEY.
    """
    sealer = Sealer.from_environment(required=bool(database) or not drop_unreadable)
    opened = open_own_database(database)
    with opened.write():
        lost = WebhookStore(opened, sealer).reseal(drop_unreadable=drop_unreadable)
        sealed, dropped = ServerStore(opened, sealer).reseal(drop_unreadable=drop_unreadable)
    opened.scrub()
    for webhook_id in lost:
        app.out.warn(f"The webhook {webhook_id} was removed. Add it again.")
    for name in dropped:
        app.out.warn(
            f"The MCP server {name} lost its headers, variables or login. Give them again."
        )
    app.out.data({"encrypted": sealed, "dropped": dropped, "dropped_webhooks": lost})
    app.out.line(("Encrypted", "good"), f" the secrets of {count(sealed, 'MCP server')}.")


def _show_entry(out: Output, entry: AuditEntry) -> None:
    """Print an audit entry. On a terminal, the key and the detail go below the id."""
    time, key, detail = when(entry.time), entry.actor, entry.detail
    if not out.is_terminal:
        out.table([], [[time, key or "-", entry.action, entry.subject, detail or "-"]])
        return
    out.line(
        (time, "dim"), (one_line(f"  {entry.action:<17}  "), "strong"), one_line(entry.subject)
    )
    if about := ", ".join(filter(None, [detail, key and f"with the key {key}"])):
        out.line(" " * (len(time) + 2), one_line(about), indent=len(time) + 2)


def _report(app: App, verb: str, rows: dict[str, int], where: str, file: Path) -> None:
    tables = {"agents": "agent", "threads": "thread", "mcp_servers": "MCP server"}
    app.out.data({"file": file, **{table: rows[table] for table in tables}})
    held = ", ".join(count(rows[table], noun) for table, noun in tables.items())
    app.out.line((verb, "good"), f" {held} {one_line(where)}")
