"""Delivering queued events under `dago serve`. Every replica takes from the same table."""

from __future__ import annotations

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Collection
from http import HTTPStatus

from dago_cli.core.errors import ConfigError, NotFoundError
from dago_cli.service.error_causes import cause_of
from dago_cli.service.store.webhooks import Delivery, WebhookStore
from dago_cli.service.webhooks import TIME_LIMIT, DeliveryError, post

SENDERS = 8  # for each webhook, on each replica
# The seconds before each further try. They double up to a quarter of an hour, and fill a day.
WAITS = (*(2**power for power in range(10)), *[900] * 95)


class Deliveries:
    """Posts the queued events.

    Each webhook has threads of its own, so a slow receiver holds up only itself.
    """

    def __init__(
        self,
        store: WebhookStore,
        allowed_hosts: Collection[str],
        log: Callable[..., None],
        stopped: threading.Event,
    ) -> None:
        self._store, self._allowed_hosts = store, allowed_hosts
        self._log, self._stopped = log, stopped
        self._senders: defaultdict[str, list[threading.Thread]] = defaultdict(list)

    def send_due(self) -> None:
        """Call it every second. It starts senders, and waits for none."""
        for webhook_id, number in self._store.due(SENDERS).items():
            senders = self._senders[webhook_id]
            senders[:] = [sender for sender in senders if sender.is_alive()]
            for _ in range(min(number, SENDERS - len(senders))):
                sender = threading.Thread(
                    target=self._send_all, args=[webhook_id], name="dago-webhook", daemon=True
                )
                sender.start()
                senders.append(sender)

    def _send_all(self, webhook_id: str) -> None:
        try:
            with asyncio.Runner() as runner:
                # What a killed replica was sending falls due again once its time is up.
                while not self._stopped.is_set() and (
                    delivery := self._store.take(webhook_id, TIME_LIMIT + 2)
                ):
                    self._send(runner, delivery)
        except NotFoundError:  # the webhook was removed meanwhile
            pass
        except Exception as error:
            self._log("upkeep-failed", error=type(error).__name__, cause=cause_of(error))

    def _send(self, runner: asyncio.Runner, delivery: Delivery) -> None:
        try:
            receiver = self._store.receiver(delivery.webhook_id)
            runner.run(post(receiver, delivery.event_id, delivery.event, self._allowed_hosts))
        except (DeliveryError, ConfigError) as error:
            self._failed(delivery, error)
        else:
            self._store.settle(delivery, None, None)

    def _failed(self, delivery: Delivery, error: DeliveryError | ConfigError) -> None:
        retry_in = None
        if isinstance(error, DeliveryError) and error.status == HTTPStatus.GONE:
            self._store.set_state(delivery.webhook_id, enabled=False, error=error.message)
        else:
            retry_in = WAITS[delivery.tries - 1] if delivery.tries <= len(WAITS) else None
            self._store.settle(delivery, error.message, retry_in)
        self._log(
            "webhook-failed",
            webhook=delivery.webhook_id,
            event_id=delivery.event_id,
            reason=error.message,
            retry_in=retry_in,
        )
