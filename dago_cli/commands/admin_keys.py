from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from dago_cli.commands.admin_database import open_own_database
from dago_cli.commands.app import App, Group
from dago_cli.commands.option_types import duration, whole_number
from dago_cli.commands.serve import database_option
from dago_cli.core.errors import UsageError
from dago_cli.core.roles import ROLES, Role
from dago_cli.core.words import count
from dago_cli.service import access
from dago_cli.service.caller import APP_RUNS
from dago_cli.service.store.database import Database
from dago_cli.service.store.keys import ApiKey, KeyStore
from dago_cli.ui.text import one_line, when


def _rights_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that are named after the fields of `Rights`."""
    options = [
        click.option(
            "--agent",
            "agents",
            multiple=True,
            metavar="AGENT",
            help="The name or id of an agent that the application may call. Repeatable.",
        ),
        click.option(
            "--may-approve/--no-may-approve",
            default=None,
            help="Let the application approve and reject calls.",
        ),
        click.option(
            "--show-tools/--no-show-tools",
            default=None,
            help="Let the application see all calls and their results.",
        ),
        click.option(
            "--max-runs",
            type=whole_number(1, 1_000_000),
            metavar="N",
            help=f"The most runs at once (default: {APP_RUNS} for an application, else no limit).",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.group("key", cls=Group, examples=["dago admin key add ci --role deploy"])
def key_group() -> None:
    """Manage the API keys of `dago serve`."""


@key_group.command(
    "add",
    examples=[
        "dago admin key add ci --role deploy --expires 90d",
        "dago admin key add shop --role app --agent support",
    ],
)
@click.argument("name")
@click.option(
    "--role",
    type=click.Choice([*ROLES, "app"]),
    metavar="ROLE",
    required=True,
    help="read, run, deploy or admin, each of which may do all that those before it may. Or app,"
    " for an application that only calls agents.",
)
@_rights_options
@click.option(
    "--expires", type=duration, metavar="AGE", help="When it ends, such as 90d (default: never)."
)
@database_option
def add_key(
    app: App, name: str, role: Role, expires: timedelta | None, database: str | None, **rights: Any
) -> None:
    """Make a key, and print it this once."""
    expires_at = None if expires is None else datetime.now(UTC) + expires
    opened = open_own_database(database, create=True)
    key, secret = KeyStore(opened).add(name, role, expires_at, **_given(rights))
    app.out.note(("Added", "good"), f" the {role} key {name}. It is not shown again.")
    _warn_of_unknown_agents(app, opened, key)
    app.out.data({"key": secret.value, **_fields(key)})
    app.out.verbatim(secret.value)


@key_group.command("list", examples=["dago admin key list"])
@database_option
def list_keys(app: App, database: str | None) -> None:
    """List the keys, oldest first."""
    keys = KeyStore(open_own_database(database)).all()
    app.out.data({"keys": [_fields(key) for key in keys]})
    app.out.table(
        ["name", "role", "status", "created", "expires"],
        [[k.name, k.role, k.status, when(k.created_at), when(k.expires_at) or "-"] for k in keys],
    )
    if not keys:
        app.out.remark("No keys yet. `dago admin key add NAME --role ROLE` makes one.")
    for name, key in {key.name: key for key in keys if key.status == "active"}.items():
        if rights := _rights_text(key):
            app.out.remark(one_line(f"{name} {rights}."))


@key_group.command("update", examples=["dago admin key update shop --agent support --agent sales"])
@click.argument("name")
@_rights_options
@database_option
def update_key(app: App, name: str, database: str | None, **rights: Any) -> None:
    """Change what a key may do, from its next request on.

    The agents that you give replace those that it had.
    """
    if not (changes := _given(rights)):
        hint = "Give --agent, --may-approve, --show-tools or --max-runs."
        raise UsageError("Nothing to change.", hint=hint)
    opened = open_own_database(database)
    key = KeyStore(opened).update(name, **changes)
    _warn_of_unknown_agents(app, opened, key)
    app.out.data(_fields(key))
    app.out.line(("Updated", "good"), one_line(f" {name}. It {_rights_text(key)}."))


@key_group.command("rotate", examples=["dago admin key rotate shop --overlap 1h"])
@click.argument("name")
@click.option(
    "--overlap",
    type=duration,
    default="24h",
    metavar="AGE",
    help="How long the old key still works (default: 24h). 0s ends it now.",
)
@database_option
def rotate_key(app: App, name: str, overlap: timedelta, database: str | None) -> None:
    """Replace a key, and print the new one this once.

    It has the rights, the threads and the lifetime of the old one, even if that was revoked.
    """
    key, secret, old_end = KeyStore(open_own_database(database)).rotate(name, overlap)
    old = f"works until {when(old_end)}" if overlap and old_end else "no longer works"
    app.out.note(("Rotated", "good"), f" {name}. The new key is not shown again.")
    app.out.note(f"The old key {old}.")
    app.out.data({"key": secret.value, **_fields(key), "old_key_expires_at": old_end})
    app.out.verbatim(secret.value)


@key_group.command("revoke", examples=["dago admin key revoke ci"])
@click.argument("name")
@database_option
def revoke_key(app: App, name: str, database: str | None) -> None:
    """Make every replica refuse a key from its next request on."""
    changed = KeyStore(open_own_database(database)).revoke(name)
    app.out.data({"name": name, "changed": changed})
    app.out.line(("Revoked" if changed else "Already revoked:", "good"), f" {one_line(name)}")


def _given(rights: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in rights.items() if value not in (None, ())}


def _warn_of_unknown_agents(app: App, database: Database, key: ApiKey) -> None:
    """It is no error, since a key may be made before the first deploy."""
    with database.read() as db:
        agents = access.agents_for(db, key.caller)
    known = {name for agent in agents for name in (agent.id, agent.document["name"])}
    for name in key.rights.agents:
        if name not in known:
            app.out.warn(one_line(f"No agent named {name} is deployed here yet."))


def _rights_text(key: ApiKey) -> str:
    rights = key.rights
    parts = {
        f"may call {', '.join(rights.agents)}": rights.agents,
        "may approve": rights.may_approve,
        "may see tool calls": rights.show_tools,
        f"may have {count(rights.max_runs or 0, 'run')} at once": rights.max_runs,
    }
    return "; ".join(text for text, has in parts.items() if has)


def _fields(key: ApiKey) -> dict[str, Any]:
    fields = asdict(key)
    rights = fields.pop("rights")
    return {**fields, **rights, "status": key.status}
