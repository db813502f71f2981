"""Fetching a file with a bound on its size and on the time it takes."""

from __future__ import annotations

import logging
import time
import zlib
from contextlib import closing, suppress

from dago_cli.core.errors import DagoError
from dago_cli.core.urls import hide_url_secrets
from dago_cli.http.client import connection_error, httpx, new_client
from dago_cli.system.tasks import Task

MAX_REDIRECTS = 5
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
    headers = {"Accept-Encoding": "identity", "Cache-Control": "no-cache"}
    try:
        with (
            new_client(timeout=_SOCKET_SECONDS, headers=headers) as client,
            closing(_follow(client, url)) as response,
        ):
            _check_status(shown, response.status_code)
            # A host sends a file that it stores gzipped in that form, whatever is asked for.
            is_packed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip")
            unpacker = zlib.decompressobj(wbits=31)
            for chunk in response.iter_raw():
                # With a bound, so that a few bytes cannot unpack into gigabytes.
                room = limit + 1 - len(body)
                body.extend(unpacker.decompress(chunk, room) if is_packed else chunk)
                if len(body) > limit or unpacker.eof:
                    return
    except (httpx.ConnectError, httpx.ProxyError) as cause:
        raise connection_error(cause, str(cause.request.url)) from cause
    except (httpx.InvalidURL, UnicodeError) as cause:
        raise DagoError(f"{shown} is not a valid URL.", code="bad_url") from cause
    except (httpx.HTTPError, zlib.error) as cause:
        raise DagoError(
            f"The download of {shown} broke off: {str(cause) or type(cause).__name__}",
            hint="Try again later.",
            code="download_failed",
        ) from cause


def _follow(client: httpx.Client, url: str) -> httpx.Response:
    """The reply at the end of the redirects. Any host will do, since the content is signed."""
    request = client.build_request("GET", url)
    for _ in range(MAX_REDIRECTS + 1):
        response = client.send(request, stream=True)
        if response.next_request is None:
            return response
        response.close()
        request = response.next_request
        if request.url.scheme != "https":
            message = f"{hide_url_secrets(url)} redirects to an address that is not HTTPS."
            raise DagoError(message, code="redirect")
    message = f"{hide_url_secrets(url)} redirects more than {MAX_REDIRECTS} times."
    raise DagoError(message, hint="Use the address that serves the files.", code="redirect")


def _check_status(url: str, status: int) -> None:
    if status != 200:
        hint = "Check the manifest base and the channel's name." if status == 404 else None
        raise DagoError(f"{url} answered with HTTP {status}.", hint=hint, code="download_failed")
