"""Fetching a file with a bound on its size and on the time it takes."""

from __future__ import annotations

import logging
import time
from contextlib import suppress

from dago_cli.core.errors import DagoError
from dago_cli.core.urls import hide_url_secrets
from dago_cli.http.client import connection_error, httpx, new_client
from dago_cli.system.tasks import Task

STALL_SECONDS = 15.0
SLOWEST_BYTES_PER_SECOND = 4096
_SOCKET_SECONDS = 60.0  # only ends the thread of a download that was given up


def download(url: str, limit: int) -> bytes:
    """The body, cut short once it passes `limit` bytes, as its length then shows."""
    logging.getLogger(__name__).debug("GET %s", hide_url_secrets(url))
    body = bytearray()
    # On a thread, since a socket's timeout cannot stop a server that drips its headers.
    task = Task(lambda: _receive(url, limit, body))
    size = 0
    started = heard = time.monotonic()
    while time.monotonic() < min(heard, started + size / SLOWEST_BYTES_PER_SECOND) + STALL_SECONDS:
        with suppress(TimeoutError):
            task.result(0.1)
            return bytes(body)
        if len(body) > size:
            size, heard = len(body), time.monotonic()
    raise DagoError(
        f"The download of {hide_url_secrets(url)} stalled after {size} bytes.",
        hint="Try again later.",
        code="stalled",
    )


def _receive(url: str, limit: int, body: bytearray) -> None:
    shown = hide_url_secrets(url)
    # Read raw and uncompressed, so that a few bytes cannot unpack into gigabytes.
    headers = {"Accept-Encoding": "identity", "Cache-Control": "no-cache"}
    try:
        with (
            new_client(timeout=_SOCKET_SECONDS) as client,
            client.stream("GET", url, headers=headers) as response,
        ):
            _check_status(shown, response.status_code)
            for chunk in response.iter_raw():
                body.extend(chunk)
                if len(body) > limit:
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
