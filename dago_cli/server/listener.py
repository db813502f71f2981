"""Listening, with uvicorn on a thread of its own."""

from __future__ import annotations

import asyncio
import errno
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import uvicorn
from anyio import to_thread

from dago_cli.core.errors import ConfigError, DagoError

LOOPBACK = "127.0.0.1"
# A handler, or a stream that waits for its next event, takes one. The default is 40.
MAX_THREADS = 2000


class Listener:
    """Serves inside a `with` block.

    `key_pair` is a PEM file with the certificate, and with its key unless `private_key` has that.
    Without it the listener speaks plain HTTP. Open requests get `grace` seconds at the end.
    """

    def __init__(
        self,
        application: Callable[..., Any],
        *,
        port: int,
        key_pair: Path | None,
        host: str = LOOPBACK,
        private_key: Path | None = None,
        grace: int = 1,
    ) -> None:
        config = uvicorn.Config(
            application,
            interface="asgi3",
            ws="none",
            lifespan="off",
            ssl_certfile=key_pair,
            ssl_keyfile=private_key,
            ssl_keyfile_password="none",  # else OpenSSL asks on the terminal
            proxy_headers=False,
            server_header=False,
            log_config=None,
            log_level="critical",
            access_log=False,
            # Longer than clients keep a connection, so that no write meets one that is closing.
            timeout_keep_alive=120,
            timeout_graceful_shutdown=grace,
        )
        try:
            config.load()
        except OSError as cause:
            raise ConfigError(
                f"The certificate {key_pair} and its key cannot be used: {cause.strerror}.",
                hint="Both must be PEM and belong together, and the key must have no passphrase.",
            ) from cause
        self.server, self._grace = uvicorn.Server(config), grace
        self._socket = _bound(host, port)
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        scheme, name = "https" if key_pair else "http", f"[{host}]" if ":" in host else host
        self.endpoint = f"{scheme}://{name}:{self._socket.getsockname()[1]}"

    def __enter__(self) -> Self:
        self._thread.start()
        while not self.server.started:
            self._require_running()
            time.sleep(0.005)
        return self

    def __exit__(self, *_: object) -> None:
        self.server.should_exit = True
        self._thread.join(self._grace + 2)
        self._socket.close()

    def wait(self) -> None:
        """Block until a signal interrupts."""
        while True:
            self._require_running()
            time.sleep(0.2)

    async def _serve(self) -> None:
        to_thread.current_default_thread_limiter().total_tokens = MAX_THREADS
        await self.server.serve([self._socket])

    def _require_running(self) -> None:
        if not self._thread.is_alive():
            raise DagoError("The web server stopped by itself.", code="internal")


def _bound(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as cause:
        reasons = {errno.EADDRINUSE: "it is already in use", errno.EACCES: "permission is denied"}
        if cause.errno not in reasons:
            raise DagoError(
                f"Cannot listen on {host}: {cause.strerror}.",
                hint="--host takes an address of this machine, or 0.0.0.0 for all of them.",
                code="port_unavailable",
            ) from cause
        raise DagoError(
            f"Cannot listen on port {port}: {reasons[cause.errno]}.",
            hint="Choose another with --port, or let the system pick one:\n    dago serve --port 0",
            code="port_unavailable",
        ) from cause
    # Connections inherit this. Without it a reply's body waits 40 ms behind its headers.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
