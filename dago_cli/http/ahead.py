"""Connections that are opened early, while httpx loads and the project is read.

Only the handshakes take place, so no key is sent. Nothing here may import httpx.
"""

from __future__ import annotations

import os
import socket
import ssl
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from urllib.parse import urlsplit
from urllib.request import getproxies

from dago_cli.system.tasks import Task

CONNECTIONS = 4  # a deploy starts with up to this many reads side by side
CONNECT_SECONDS = 10.0
CLOSE_SECONDS = 0.5
IDLE_SECONDS = 5.0  # as long as httpx trusts a connection that is not in use

_early: dict[tuple[str, int], _Connections] = {}


@contextmanager
def connecting(endpoint: str) -> Iterator[None]:
    """Inside, the first requests to this endpoint find their connections made or under way."""
    parts = urlsplit(endpoint)
    address = (parts.hostname or "", parts.port or 443)
    if address in _early or getproxies().keys() & {"https", "all"}:
        yield
        return
    _early[address] = _Connections(address)
    try:
        yield
    finally:
        # Python can crash if it exits while a thread works in OpenSSL. A handshake that takes
        # longer than this only waits for the network.
        connections = _early.pop(address)
        with suppress(OSError):
            connections.tls.result()
        with suppress(TimeoutError):
            Task(connections.close).result(CLOSE_SECONDS)


def early_connection(host: str, port: int) -> ssl.SSLSocket | None:
    """A connection that nobody has used. If there is none, the caller makes its own."""
    connections = _early.get((host, port))
    is_fresh = connections and monotonic() - connections.started < IDLE_SECONDS
    return connections.take() if connections and is_fresh else None


def tls_context() -> ssl.SSLContext:
    """Trust as the shell sets it. Loading that is slow, so early connections share theirs."""
    loading = [connections.tls for connections in list(_early.values())]
    return loading[0].result() if loading else _load_trust()


def _load_trust() -> ssl.SSLContext:
    if file := os.environ.get("SSL_CERT_FILE"):
        return ssl.create_default_context(cafile=file)
    if folder := os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context(capath=folder)
    import certifi

    return ssl.create_default_context(cafile=certifi.where())


class _Connections:
    def __init__(self, address: tuple[str, int]) -> None:
        self._address = address
        self.started = monotonic()
        self.tls = Task(_load_trust)
        self._unused = deque(Task(self._connect) for _ in range(CONNECTIONS))

    def take(self) -> ssl.SSLSocket | None:
        # After a failure the request connects for itself, and so learns the cause.
        with suppress(IndexError, OSError):
            return self._unused.popleft().result()
        return None

    def close(self) -> None:
        while self._unused:
            if connection := self.take():
                connection.close()

    def _connect(self) -> ssl.SSLSocket:
        # Wrapping moves the connection out of `plain`, which is closed only on a failure.
        with socket.create_connection(self._address, CONNECT_SECONDS) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return self.tls.result().wrap_socket(plain, server_hostname=self._address[0])
