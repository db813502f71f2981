"""Whether a server's URL may hold a key. Files that go into git name a server by its URL."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import urlsplit

from dago_cli.core.errors import DagoError
from dago_cli.core.urls import url_key
from dago_cli.mcp_servers.expand import url_secrets
from dago_cli.mcp_servers.mcp_file import find_file, read_file

_LIKE_A_KEY = re.compile(r"[A-Za-z0-9_=+%]{16,}|(?:[0-9a-f]+-){4}[0-9a-f]{12}")


def secret_in(url: str, name: str, folder: Path) -> str | None:
    """Why the URL, leaving aside its query, may be a secret. The answer does not quote it."""
    try:
        entries = read_file(find_file(folder)).entries
    except (DagoError, OSError):
        entries = ()
    for entry in entries:
        base = entry.url.partition("?")[0]
        start, names = url_key(base.partition("${")[0]), url_secrets(base)
        is_this = entry.name == name or (urlsplit(url).netloc in start and url.startswith(start))
        if names and is_this:
            return f".mcp.json fills it from {', '.join(names)}"
    runs = _LIKE_A_KEY.findall(urlsplit(url).path)
    is_random = any(re.search(r"\d", run) and re.search("[A-Za-z]", run) for run in runs)
    return "a part of its path looks like a key" if is_random else None


def announcement(file: str, name: str, reason: str) -> str:
    return (
        f"{file} holds the URL of {name}, and {reason}. "
        "If that is a secret, move it to a header before you commit."
    )
