"""Webhooks as the database holds them, and the deliveries that wait for each."""

from __future__ import annotations

import base64
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from dago_cli.core import mcp_rules
from dago_cli.core.errors import ConfigError, NotFoundError, UsageError
from dago_cli.core.secret import Secret
from dago_cli.service.store import audit
from dago_cli.service.store.database import Database, Row, as_text, timestamp
from dago_cli.service.store.sealing import KEY_NAME, OTHER_KEY_NAME, Sealer, is_sealed

Format = Literal["standard", "slack"]

_WEBHOOKS = """SELECT *, (SELECT count(*) FROM deliveries WHERE webhook_id = webhooks.id) AS waiting
    FROM webhooks"""


@dataclass(frozen=True, kw_only=True)
class Webhook:
    """What may be shown of a webhook. The rest of its URL can be a secret, as Slack's is.

    With no `events` it wants all. `error` says why its latest delivery failed, if it did.
    """

    id: str
    origin: str
    events: tuple[str, ...]
    format: Format
    enabled: bool
    waiting: int
    error: str | None
    created_at: datetime


@dataclass(frozen=True)
class Receiver:
    """All that is needed to post to a webhook."""

    url: str = field(repr=False)
    secret: Secret
    format: Format


class Delivery(NamedTuple):
    """One event on its way to one webhook.

    `event` is its JSON, and `tries` counts the one that is under way.
    """

    webhook_id: str
    event_id: str
    event: str
    tries: int


@dataclass(frozen=True)
class WebhookStore:
    """The webhooks in the database. Each method is atomic."""

    database: Database
    sealer: Sealer

    def add(self, url: str, events: Sequence[str], format: Format) -> tuple[Webhook, Secret]:
        """Gives the webhook, and the secret that signs its events."""
        if fault := mcp_rules.url_fault(url):
            raise UsageError(f"The webhook's URL {fault}.")
        if fault := mcp_rules.host_fault(url, ()):
            raise UsageError(f"The webhook's host {fault}.")
        webhook_id, origin = f"wh_{secrets.token_hex(4)}", mcp_rules.origin(url)
        secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        wanted, sealed = " ".join(dict.fromkeys(events)), self.sealer.seal([url, secret])
        with self.database.write() as db:
            db.execute(
                "INSERT INTO webhooks (id, origin, events, format, sealed, created_at)"
                " VALUES (?, ?, ?, ?, ?, ?)",
                (webhook_id, origin, wanted, format, sealed, timestamp(db)),
            )
            audit.record(db, None, "add-webhook", webhook_id, origin)
            row = db.execute(f"{_WEBHOOKS} WHERE id = ?", (webhook_id,)).fetchone()
        return _webhook(row), Secret(secret)

    def all(self) -> list[Webhook]:
        with self.database.read() as db:
            return list(map(_webhook, db.execute(f"{_WEBHOOKS} ORDER BY created_at")))

    def remove(self, webhook_id: str) -> None:
        with self.database.write() as db:
            origin = self._row(webhook_id)["origin"]
            db.execute("DELETE FROM webhooks WHERE id = ?", (webhook_id,))
            db.execute("DELETE FROM deliveries WHERE webhook_id = ?", (webhook_id,))
            audit.record(db, None, "remove-webhook", webhook_id, origin)
        self.database.scrub()

    def receiver(self, webhook_id: str) -> Receiver:
        row = self._row(webhook_id)
        if (opened := self.sealer.open(row["sealed"])) is None:
            raise _unreadable(webhook_id)
        url, secret = opened
        return Receiver(url, Secret(secret), row["format"])

    def set_state(self, webhook_id: str, *, enabled: bool, error: str | None) -> None:
        with self.database.write() as db:
            query = "UPDATE webhooks SET enabled = ?, error = ? WHERE id = ?"
            db.execute(query, (int(enabled), error, webhook_id))
            if not enabled:
                db.execute("DELETE FROM deliveries WHERE webhook_id = ?", (webhook_id,))

    def due(self, most: int) -> dict[str, int]:
        """How many deliveries are due, counted up to `most`, for each webhook that has some."""
        some = "SELECT 1 FROM deliveries WHERE webhook_id = webhooks.id AND due_at <= ? LIMIT ?"
        query = f"SELECT id, (SELECT count(*) FROM ({some}) AS due) FROM webhooks WHERE enabled = 1"
        with self.database.read() as db:
            rows = db.execute(query, (as_text(), most)).fetchall()
        return {webhook_id: number for webhook_id, number in rows if number}

    def take(self, webhook_id: str, seconds: float) -> Delivery | None:
        """The delivery that has been due longest. It is due again if not settled in `seconds`."""
        with self.database.write(exclusive=False) as db:
            while row := db.execute(
                "SELECT event_id, event, tries FROM deliveries"
                " WHERE webhook_id = ? AND due_at <= ? ORDER BY due_at LIMIT 1",
                (webhook_id, as_text()),
            ).fetchone():
                event_id, event, tries = row
                taken = db.execute(
                    "UPDATE deliveries SET tries = tries + 1, due_at = ?"
                    " WHERE webhook_id = ? AND event_id = ? AND tries = ?",
                    (_after(seconds), webhook_id, event_id, tries),
                )
                if taken.rowcount:  # or else another sender was quicker
                    return Delivery(webhook_id, event_id, event, tries + 1)
        return None

    def settle(self, delivery: Delivery, error: str | None, retry_in: float | None) -> None:
        """Record how a try went. Without `retry_in` the delivery is over."""
        its_row, key = "webhook_id = ? AND event_id = ?", (delivery.webhook_id, delivery.event_id)
        with self.database.write(exclusive=False) as db:
            db.execute(
                "UPDATE webhooks SET error = ?"
                " WHERE id = ? AND enabled = 1 AND coalesce(error, '') <> ?",
                (error, delivery.webhook_id, error or ""),
            )
            if retry_in is None:
                db.execute(f"DELETE FROM deliveries WHERE {its_row}", key)
            else:
                query = f"UPDATE deliveries SET due_at = ? WHERE {its_row}"
                db.execute(query, (_after(retry_in), *key))

    def seal_plain(self) -> None:
        """Encrypt the webhooks that were stored before there was a key."""
        with self.database.write() as db:
            for webhook_id, stored in db.execute("SELECT id, sealed FROM webhooks").fetchall():
                if not is_sealed(stored):
                    self._seal(webhook_id, json.loads(stored))
        self.database.scrub()

    def reseal(self, *, drop_unreadable: bool) -> list[str]:
        """Encrypt all webhooks anew. Gives the ids of those that no key opened, which are gone."""
        dropped = []
        with self.database.write() as db:
            for webhook_id, stored in db.execute("SELECT id, sealed FROM webhooks").fetchall():
                if opened := self.sealer.open(stored):
                    self._seal(webhook_id, opened)
                elif drop_unreadable:
                    self.remove(webhook_id)
                    dropped.append(webhook_id)
                else:
                    raise _unreadable(webhook_id)
        return dropped

    def _seal(self, webhook_id: str, url_and_secret: list[str]) -> None:
        with self.database.write() as db:
            query = "UPDATE webhooks SET sealed = ? WHERE id = ?"
            db.execute(query, (self.sealer.seal(url_and_secret), webhook_id))

    def _row(self, webhook_id: str) -> Row:
        with self.database.read() as db:
            query = "SELECT * FROM webhooks WHERE id = ?"
            row: Row | None = db.execute(query, (webhook_id,)).fetchone()
        if row is None:
            # What was given may be the URL, and so is not repeated.
            hint = "`dago admin webhook list` shows their ids."
            raise NotFoundError("There is no webhook with that id.", hint=hint)
        return row


def _after(seconds: float) -> str:
    return as_text(datetime.now(UTC) + timedelta(seconds=seconds))


def _webhook(row: Row) -> Webhook:
    return Webhook(
        id=row["id"],
        origin=row["origin"],
        events=tuple(row["events"].split()),
        format=row["format"],
        enabled=bool(row["enabled"]),
        waiting=row["waiting"],
        error=row["error"],
        created_at=datetime.fromisoformat(row["created_at"]),
    )


def _unreadable(webhook_id: str) -> ConfigError:
    return ConfigError(
        f"The webhook {webhook_id} is encrypted, and {KEY_NAME} does not open it.",
        hint=f"Put the key that it was stored with in {KEY_NAME} or {OTHER_KEY_NAME}. If that is"
        " lost, remove the webhook and add it again.",
        code="wrong_secret_key",
    )
