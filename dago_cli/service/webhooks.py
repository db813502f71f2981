"""Posting one event to a webhook, signed as Standard Webhooks has it."""

from __future__ import annotations

import asyncio
import base64
import hmac
import html
import json
import time
from collections.abc import Collection
from functools import cache
from ssl import SSLContext
from typing import Any
from urllib.parse import urlsplit

import httpx

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp_rules import host_fault
from dago_cli.service.store.database import as_text
from dago_cli.service.store.events import new_event_id
from dago_cli.service.store.webhooks import Receiver, WebhookStore
from dago_cli.version import __version__

TIME_LIMIT = 15.0
TEST_EVENT = "webhook.test"


class DeliveryError(WorkspaceError):
    """A webhook did not take an event. The message quotes neither its URL nor its reply."""

    code = "delivery_failed"


def send_test(store: WebhookStore, webhook_id: str) -> None:
    """Post a test event from this process. A webhook that takes it is switched on."""
    event = {"type": TEST_EVENT, "timestamp": as_text(), "data": {"webhook_id": webhook_id}}
    asyncio.run(post(store.receiver(webhook_id), new_event_id(), json.dumps(event)))
    store.set_state(webhook_id, enabled=True, error=None)


async def post(
    receiver: Receiver, event_id: str, event: str, allowed_hosts: Collection[str] = ()
) -> None:
    """Raises DeliveryError unless the receiver answers with a 2xx in time."""
    body = _slack_message(json.loads(event)) if receiver.format == "slack" else event
    headers = _headers(receiver, event_id, body)
    try:
        async with asyncio.timeout(TIME_LIMIT):
            await _require_allowed(receiver.url, allowed_hosts)
            status = await _status_of_post(receiver.url, headers, body)
    except TimeoutError:
        raise DeliveryError(f"The receiver gave no answer within {TIME_LIMIT:g} s.") from None
    except httpx.ConnectError as error:
        raise DeliveryError(f"The receiver cannot be reached: {error}") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise DeliveryError(f"The request failed with {type(error).__name__}.") from None
    if not 200 <= status < 300:
        raise DeliveryError(f"The receiver answered HTTP {status}.", status=status)


def _headers(receiver: Receiver, event_id: str, body: str) -> dict[str, str]:
    key, now = base64.b64decode(receiver.secret.value.removeprefix("whsec_")), int(time.time())
    signature = hmac.digest(key, f"{event_id}.{now}.{body}".encode(), "sha256")
    return {
        "content-type": "application/json",
        "user-agent": f"dago/{__version__}",
        "webhook-id": event_id,
        "webhook-timestamp": str(now),
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }


async def _require_allowed(url: str, allowed_hosts: Collection[str]) -> None:
    fault = host_fault(url, allowed_hosts) or host_fault(url, (), await _addresses(url))
    if fault:
        raise DeliveryError(f"The receiver's host {fault}.")


async def _addresses(url: str) -> list[str]:
    """Empty for a name that does not resolve here, which a proxy may still know."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(urlsplit(url).hostname, None)
    except OSError:
        return []
    return [str(address[0]) for *_, address in found]


async def _status_of_post(url: str, headers: dict[str, str], body: str) -> int:
    """No redirect is followed, and the reply's body is never read."""
    # Plain HTTP means loopback, which is not for a proxy to see.
    secure = url.lower().startswith("https:")
    async with (
        httpx.AsyncClient(verify=_certificates(), timeout=None, trust_env=secure) as client,
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        return response.status_code


@cache
def _certificates() -> SSLContext:
    return httpx.create_ssl_context()


def _slack_message(event: dict[str, Any]) -> str:
    """Slack reads `<`, `>` and `&` as links and mentions even where its markup is off."""
    line = " ".join(_sentence(event["type"], event["data"]).split())
    text = html.escape(line, quote=False)
    return json.dumps({"text": text, "mrkdwn": False, "parse": "none", "unfurl_links": False})


def _sentence(kind: str, data: dict[str, Any]) -> str:
    """What happened, and the command that shows more."""
    if kind == TEST_EVENT:
        return "This is a test of dago's webhook."
    agent = data["agent"] or data["agent_id"]
    if kind == "agent.limit_reached":
        usage = suggest("usage", agent=data["agent_id"])
        return f"{agent} has spent its {data['limit']} and takes no more runs today. See: {usage}"
    if kind.startswith("rollout."):
        outcome, history = kind.removeprefix("rollout."), suggest("history", agent=data["agent_id"])
        reason = f" {data['reason']}" if data.get("reason") else ""
        return f"The rollout of {agent} was {outcome}.{reason} See: {history}"
    if kind == "run.paused":
        news = f"waits for approval to call {', '.join(dict.fromkeys(data['tools']))}"
    elif kind == "run.failed":
        news = f"failed a run ({data['code']})"
    else:
        news = "completed a run"
    return f"{agent} {news}. See: {suggest('threads show', data['thread_id'])}"
