"""Fetching a file with a bound on its size and on the time it takes."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Event

from dago_cli.core.errors import DagoError
from dago_cli.core.urls import hide_url_secrets
from dago_cli.http.client import connection_error, httpx, new_client
from dago_cli.system.tasks import Task

STALL_SECONDS = 15.0
SLOWEST_BYTES_PER_SECOND = 4096


def download(url: str, limit: int) -> bytes:
    """The body, cut short once it passes `limit` bytes, as its length then shows."""
    logging.getLogger(__name__).debug("GET %s", hide_url_secrets(url))
    arrivals: SimpleQueue[bytes | None] = SimpleQueue()
    abandoned = Event()

    def receive() -> None:
        try:
            for chunk in _chunks(url, limit):
                if abandoned.is_set():
                    return
                arrivals.put(chunk)
        finally:
            arrivals.put(None)

    # On a thread, since a socket's timeout cannot stop a server that drips its headers.
    task = Task(receive)
    body = bytearray()
    started = heard = time.monotonic()
    try:
        while True:
            with suppress(Empty):
                if (chunk := arrivals.get(timeout=0.1)) is None:
                    task.result()
                    return bytes(body)
                body += chunk
                heard = time.monotonic()
            due = min(heard, started + len(body) / SLOWEST_BYTES_PER_SECOND) + STALL_SECONDS
            if time.monotonic() > due:
                raise DagoError(
                    f"The download of {hide_url_secrets(url)} stalled after {len(body)} bytes.",
                    hint="Try again later.",
                    code="stalled",
                )
    finally:
        abandoned.set()


def _chunks(url: str, limit: int) -> Iterator[bytes]:
    shown = hide_url_secrets(url)
    # Read raw and uncompressed, so that a few bytes cannot unpack into gigabytes.
    headers = {"Accept-Encoding": "identity", "Cache-Control": "no-cache"}
    try:
        with (
            new_client(timeout=2 * STALL_SECONDS) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            _check_status(shown, response.status_code)
            for chunk in response.iter_raw():
                yield chunk
                if (limit := limit - len(chunk)) < 0:
                    return
    except (httpx.ConnectError, httpx.ProxyError) as cause:
        raise connection_error(cause, url) from cause
    except (httpx.InvalidURL, UnicodeError) as cause:
        raise DagoError(f"{shown} is not a valid URL.", code="bad_url") from cause
    except httpx.HTTPError as cause:
        raise DagoError(
            f"The download of {shown} broke off: {str(cause) or type(cause).__name__}",
            hint="Try again later.",
            code="download_failed",
        ) from cause


def _check_status(url: str, status: int) -> None:
    if 300 <= status < 400:
        raise DagoError(
            f"{url} answered with a redirect (HTTP {status}), and updates follow none.",
            hint="Use the address that serves the files itself.",
            code="redirect",
        )
    if status != 200:
        hint = "Check the manifest base and the channel's name." if status == 404 else None
        raise DagoError(f"{url} answered with HTTP {status}.", hint=hint, code="download_failed")
