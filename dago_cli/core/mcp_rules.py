"""Which names, URLs and headers an MCP server may have.

Each function returns what is wrong, or None. No answer quotes its input, which may be a secret.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Collection, Iterable
from urllib.parse import urlsplit

from dago_cli.core.urls import is_masked
from dago_cli.core.words import has_control_character

MAX_NAME = 255
MAX_URL = 2048
MAX_HEADER_VALUE = 16 * 1024

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]{1,255}")


def name_fault(name: str) -> str | None:
    if not name.strip():
        return "is empty"
    if len(name) > MAX_NAME:
        return f"is longer than {MAX_NAME} characters"
    return "holds a control character" if has_control_character(name) else None


def url_fault(url: str) -> str | None:
    if len(url) > MAX_URL:
        return f"is longer than {MAX_URL:,} characters"
    if not url.lower().startswith(("https://", "http://")):
        return "must start with https://"
    # Parsers disagree on where the host ends when a backslash is near it.
    if not url.isprintable() or " " in url or "\\" in url:
        return "holds a space, a backslash or a control character"
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        return "has a malformed host or port"
    if not host:
        return "has no host"
    if "@" in parts.netloc:
        return "holds a user name or password, which belongs in a header"
    if is_masked(url):
        return "holds *** where its secret belongs"
    if "#" in url:
        return "holds a fragment (#), which a server never sees"
    if parts.scheme == "http" and not is_loopback(host):
        return "must start with https:// (plain HTTP is allowed on loopback only)"
    return None


def host_fault(url: str, allowed: Collection[str], addresses: Iterable[str] = ()) -> str | None:
    """Why dago's own workspace may not connect to a URL, whose host resolves to `addresses`.

    `allowed` holds hosts and `*.domain` patterns. If it is empty, any host is allowed.
    """
    host = (urlsplit(url).hostname or "").rstrip(".")
    if any(map(_is_link_local, (host, *addresses))):
        return "is a link-local address, where clouds keep a machine's credentials"
    patterns = [pattern.lower().strip("[]").rstrip(".") for pattern in allowed]
    suffixes = tuple(pattern[1:] for pattern in patterns if pattern.startswith("*."))
    if patterns and host not in patterns and not host.endswith(suffixes):
        return "is not one that `dago serve --mcp-allow` names"
    return None


def header_name_fault(key: str) -> str | None:
    return None if _HEADER_NAME.fullmatch(key) else "may hold only letters, digits and hyphens"


def header_value_fault(value: str) -> str | None:
    if len(value) > MAX_HEADER_VALUE:
        return f"is longer than {MAX_HEADER_VALUE:,} characters"
    if not (value.isascii() and value.replace("\t", " ").isprintable()):
        return "holds a line break, a control character or a character outside ASCII"
    return None


def origin(url: str) -> str:
    """Scheme, host and port: who receives what is sent to the URL. Empty if it is malformed."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return ""
    host = f"[{host}]" if ":" in host else host
    usual = port in (None, {"https": 443, "http": 80}.get(parts.scheme))
    return f"{parts.scheme}://{host}" + ("" if usual else f":{port}")


def _is_link_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_link_local


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
