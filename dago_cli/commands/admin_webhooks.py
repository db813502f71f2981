from __future__ import annotations

from dataclasses import asdict
from typing import get_args

import click

from dago_cli.commands.admin_database import open_own_database
from dago_cli.commands.app import App, Group, yes_option
from dago_cli.commands.serve import database_option
from dago_cli.service.store.events import EVENT_TYPES
from dago_cli.service.store.sealing import Sealer
from dago_cli.service.store.webhooks import Format, Webhook, WebhookStore
from dago_cli.ui.prompts import can_ask, confirm
from dago_cli.ui.text import one_line


@click.group("webhook", cls=Group, examples=["dago admin webhook add https://example.com/dago"])
def webhook_group() -> None:
    """Have `dago serve` post its events to a URL."""


@webhook_group.command(
    "add", examples=["dago admin webhook add https://example.com/dago --event run.paused"]
)
@click.argument("url")
@click.option(
    "--event",
    "events",
    type=click.Choice(EVENT_TYPES),
    multiple=True,
    metavar="TYPE",
    help=f"Send only this event (default: all). Repeatable. One of {', '.join(EVENT_TYPES)}.",
)
@click.option(
    "--format",
    type=click.Choice(get_args(Format)),
    default="standard",
    metavar="FORMAT",
    help="standard, or slack for a line of text (default: standard).",
)
@database_option
def add(app: App, url: str, events: tuple[str, ...], format: Format, database: str | None) -> None:
    """Add a webhook, and print its signing secret this once."""
    sealer = Sealer.from_environment(required=bool(database))
    store = WebhookStore(open_own_database(database, create=True), sealer)
    webhook, secret = store.add(url, events, format)
    app.out.note(("Added", "good"), f" the webhook {webhook.id}. Its secret is not shown again.")
    app.out.data({"secret": secret.value, **asdict(webhook)})
    app.out.verbatim(secret.value)
    app.out.remark(f"Try it with `dago admin webhook test {webhook.id}`.")


@webhook_group.command("list", examples=["dago admin webhook list"])
@database_option
def list_webhooks(app: App, database: str | None) -> None:
    """List the webhooks, with how many events wait for each."""
    webhooks = _store(database).all()
    app.out.data({"webhooks": [asdict(webhook) for webhook in webhooks]})
    app.out.table(
        ["id", "receiver", "events", "status", "waiting"],
        [
            [w.id, w.origin, ", ".join(w.events) or "all", _status(w), str(w.waiting)]
            for w in webhooks
        ],
    )
    for webhook in webhooks:
        if webhook.error:
            app.out.warn(f"{webhook.id}: {webhook.error}")
    if not webhooks:
        app.out.remark("No webhooks yet. `dago admin webhook add URL` makes one.")


@webhook_group.command("test", examples=["dago admin webhook test wh_1a2b3c4d"])
@click.argument("webhook_id", metavar="ID")
@database_option
def test(app: App, webhook_id: str, database: str | None) -> None:
    """Post a test event from this machine.

    A webhook that is off is switched on again if it takes the event.
    """
    from dago_cli.service.webhooks import send_test

    send_test(_store(database), webhook_id)
    app.out.data({"id": webhook_id, "delivered": True})
    app.out.line(("Delivered", "good"), f" a test event to {webhook_id}.")


@webhook_group.command("remove", examples=["dago admin webhook remove wh_1a2b3c4d"])
@click.argument("webhook_id", metavar="ID")
@yes_option
@database_option
def remove(app: App, webhook_id: str, yes: bool, database: str | None) -> None:
    """Remove a webhook, and the events that wait for it."""
    store = _store(database)
    if can_ask():
        confirm(one_line(f"Remove {webhook_id}, with its secret and unsent events?"), yes=yes)
    store.remove(webhook_id)
    app.out.data({"id": webhook_id, "removed": True})
    app.out.line(("Removed", "good"), f" the webhook {webhook_id}.")


def _store(database: str | None) -> WebhookStore:
    return WebhookStore(open_own_database(database), Sealer.from_environment())


def _status(webhook: Webhook) -> str:
    if not webhook.enabled:
        return "off"
    return "failing" if webhook.error else "ok"
