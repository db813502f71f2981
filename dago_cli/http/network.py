"""The network under httpx, which uses the connections of `ahead` before it makes its own."""

from __future__ import annotations

from typing import Any

from httpcore import NetworkStream, SyncBackend
from httpcore._backends.sync import SyncStream

from dago_cli.http.ahead import early_connection


class Network(SyncBackend):
    def connect_tcp(self, host: str, port: int, *args: Any, **kwargs: Any) -> NetworkStream:
        if connection := early_connection(host, port):
            return _Secured(connection)
        return super().connect_tcp(host, port, *args, **kwargs)


class _Secured(SyncStream):
    """A connection whose TLS handshake is already made."""

    def start_tls(self, *args: Any, **kwargs: Any) -> NetworkStream:
        return self
