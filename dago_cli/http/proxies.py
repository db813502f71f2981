"""Which proxy the shell's settings give to an address."""

from __future__ import annotations

from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

if TYPE_CHECKING:
    import httpx


def proxy_of(scheme: str) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def proxy_for(url: httpx.URL) -> str | None:
    proxy = proxy_of(url.scheme)
    return None if not proxy or _goes_direct(url) else proxy


def _goes_direct(url: httpx.URL) -> bool:
    # urllib knows hosts and domains, and the system's exceptions on macOS and Windows. An entry
    # may give a port, and may spell an IPv6 address with or without its brackets.
    if any(map(proxy_bypass, {url.netloc.decode(), url.host})):
        return True
    return any(_covers(entry.strip(), url) for entry in getproxies().get("no", "").split(","))


def _covers(entry: str, url: httpx.URL) -> bool:
    """The forms of NO_PROXY that httpx takes and urllib does not. A wrong one covers nothing."""
    with suppress(ValueError):
        if "://" not in entry:
            return entry == "*" or ip_address(url.host) in ip_network(entry, strict=False)
        pattern = urlsplit(entry)
        port = url.port or (443 if url.scheme == "https" else 80)
        return (
            pattern.scheme in ("all", url.scheme)
            and pattern.port in (None, port)
            and _host_fits(url.host, pattern.hostname or "*")
        )
    return False


def _host_fits(host: str, pattern: str) -> bool:
    """`*.a.com` is what lies under a.com, and `*a.com` is a.com as well."""
    if not pattern.startswith("*"):
        return host == pattern
    return pattern == "*" or host == pattern[1:] or host.endswith("." + pattern.lstrip("*."))
