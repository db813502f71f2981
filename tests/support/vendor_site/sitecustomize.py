"""Loaded into the `deepagents` CLI, which ignores SSL_CERT_FILE. It also keeps it on loopback."""

import os
import socket

import certifi

certifi.where = lambda: os.environ["SSL_CERT_FILE"]

_resolve = socket.getaddrinfo


def _loopback_only(host, *args, **kwargs):
    if host not in ("127.0.0.1", "localhost"):
        raise SystemExit(f"deepagents tried to reach {host}")  # no `except OSError` hides this
    return _resolve(host, *args, **kwargs)


socket.getaddrinfo = _loopback_only
