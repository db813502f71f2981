"""The loopback listener that a browser comes back to after a sign-in."""

from __future__ import annotations

import queue
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Self
from urllib.parse import parse_qs

from dago_cli.core.errors import DagoError

_PAGE = b"dago has the answer. You can close this tab and go back to the terminal.\n"


class CallbackListener:
    """Takes the address that belongs to one sign-in, from the browser or from a user who pastes it.

    Any page or program can reach a loopback port, so every other request is turned away.
    """

    def __init__(self, port: int) -> None:
        self._state: str | None = None
        self._addresses: queue.SimpleQueue[str] = queue.SimpleQueue()
        listener = self

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                if not listener.is_callback(self.path):
                    self.send_error(404)
                    return
                try:
                    self.send_response(200)
                    self.send_header("Content-Type", "text/plain")
                    self.end_headers()
                    self.wfile.write(_PAGE)
                finally:
                    listener.take(f"http://127.0.0.1:{listener.port}{self.path}")

            def log_message(self, *_: object) -> None:
                """The address holds the authorization code."""

        try:
            self._server = _Server(("127.0.0.1", port), Handler)
        except OSError as cause:
            raise DagoError(
                f"The sign-in cannot listen on port {port}: {cause.strerror}.",
                hint="Stop what uses it, or give another --port.",
                code="oauth_failed",
            ) from cause
        self.port: int = self._server.server_address[1]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def expect(self, sign_in_url: str) -> None:
        self._state = _state_in(sign_in_url)

    def is_callback(self, address: str) -> bool:
        """The sign-in's own URL has the same state, and is easily pasted by mistake."""
        same = self._state is not None and _state_in(address) == self._state
        return same and "code_challenge=" not in address

    def take(self, address: str) -> None:
        self._addresses.put(address)

    def wait(self, seconds: float) -> str | None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(queue.Empty):  # On Windows a long wait cannot be interrupted.
                return self._addresses.get(timeout=0.2)
        return None


class _Server(ThreadingTCPServer):
    daemon_threads = True
    # Elsewhere this lets a fixed port be used twice in a row. On Windows it would share the port.
    allow_reuse_address = sys.platform != "win32"

    def handle_error(self, *_: object) -> None:
        """A browser that hangs up early is no reason for a traceback."""


def _state_in(address: str) -> str | None:
    states = parse_qs(address.rpartition("?")[2]).get("state")
    return states[0] if states else None
