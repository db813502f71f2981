"""HTTP clients that follow the shell's proxy and CA settings, and why a connection failed.

Take httpx from here, since a plain import of it loads its command line too.
"""

from __future__ import annotations

import importlib
import os
import socket
import ssl
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from ipaddress import ip_address, ip_network
from types import ModuleType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from dago_cli.core.errors import ConfigError, UnreachableError
from dago_cli.core.urls import hide_url_secrets
from dago_cli.http.ahead import tls_context
from dago_cli.version import __version__

__all__ = ["connection_error", "httpx", "import_httpx", "is_lasting", "new_client"]


def import_httpx() -> ModuleType:
    """Import httpx, but put off its own command line, which loads rich, click and pygments."""
    if "httpx" in sys.modules:
        return importlib.import_module("httpx")

    def main(*args: Any, **kwargs: Any) -> Any:
        return importlib.import_module("httpx._main").main(*args, **kwargs)

    stand_in = ModuleType("httpx._main")
    vars(stand_in)["main"] = main
    sys.modules["httpx._main"] = stand_in
    try:
        return importlib.import_module("httpx")
    finally:
        sys.modules.pop("httpx._main", None)


if TYPE_CHECKING:
    import httpx
else:
    httpx = import_httpx()

# By default httpx reuses no connection while more than 20 are open, and `--all` opens more.
_LIMITS = httpx.Limits(max_connections=100, max_keepalive_connections=100)


def new_client(
    *,
    timeout: float | httpx.Timeout = 30,
    headers: Mapping[str, str] | None = None,
    transport: httpx.BaseTransport | None = None,
) -> httpx.Client:
    """An httpx client. Raises ConfigError if the CA or proxy settings cannot be used."""
    return httpx.Client(
        timeout=timeout,
        headers={"User-Agent": f"dago/{__version__}", **(headers or {})},
        transport=_ClosedWhenIdle(transport or _ShellTransport()),
        follow_redirects=False,  # a key goes only to the endpoint that it was given for
    )


class _ClosedWhenIdle(httpx.BaseTransport):
    """Puts off closing until no thread is inside a request.

    OpenSSL keeps the number of a socket closed under it, and writes into the next file opened.
    """

    def __init__(self, inner: httpx.BaseTransport) -> None:
        self._inner = inner
        self._users: set[object] = {self}  # the client, and each open request
        self._lock = threading.Lock()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        user = object()
        with self._lock:
            self._users.add(user)
        with ExitStack() as cleanup:
            cleanup.callback(self._leave, user)
            response = self._inner.handle_request(request)
            if not response.is_closed and isinstance(response.stream, httpx.SyncByteStream):
                cleanup.callback(response.stream.close)
                response.stream = _Body(response.stream, cleanup.pop_all())
        return response

    def close(self) -> None:
        self._leave(self)

    def _leave(self, user: object) -> None:
        with self._lock:
            self._users.discard(user)
            if not self._users:
                self._inner.close()


class _Body(httpx.SyncByteStream):
    def __init__(self, chunks: httpx.SyncByteStream, cleanup: ExitStack) -> None:
        self._chunks, self._cleanup = chunks, cleanup

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._chunks)

    def close(self) -> None:
        self._cleanup.close()


class _ShellTransport(httpx.BaseTransport):
    """Picks a proxy for each host.

    httpx's own choice fails on settings that no request needs, such as an IPv6 range in NO_PROXY
    or a SOCKS ALL_PROXY beside HTTPS_PROXY.
    """

    def __init__(self) -> None:
        self._tls = _tls_context()
        _transport(proxy_of("https"), self._tls)  # now, so that a bad proxy fails early
        self._ways: dict[object, httpx.BaseTransport] = {}
        self._lock = threading.Lock()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        host = request.url.scheme, request.url.netloc
        with self._lock:
            if host not in self._ways:
                self._ways[host] = _transport(proxy_for(request.url), self._tls)
        return self._ways[host].handle_request(request)

    def close(self) -> None:
        with self._lock:
            for way in self._ways.values():
                way.close()


def _transport(proxy: str | None, tls: ssl.SSLContext) -> httpx.BaseTransport:
    from dago_cli.http.network import Network  # it loads httpcore

    try:
        transport = httpx.HTTPTransport(verify=tls, proxy=proxy, limits=_LIMITS)
    except (ValueError, ImportError, httpx.InvalidURL) as error:
        # The cause is left out, because it quotes the proxy's URL and so maybe a password.
        socks = isinstance(error, ImportError)
        raise ConfigError(
            "A SOCKS proxy is set, and the package that speaks SOCKS is not installed."
            if socks
            else "The proxy settings of this shell are not valid.",
            hint="Install `socksio` beside dago, or set HTTPS_PROXY to an HTTP proxy."
            if socks
            else "Check HTTPS_PROXY and ALL_PROXY. A proxy is written as http://HOST:PORT.",
            code="proxy",
        ) from None
    if proxy is None:
        transport._pool._network_backend = Network()  # httpx does not pass this option on
    return transport


def _tls_context() -> ssl.SSLContext:
    try:
        return tls_context()
    except OSError as error:
        reason = (
            "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        )
        raise ConfigError(
            f"SSL_CERT_FILE ({os.environ.get('SSL_CERT_FILE')}) cannot be used: {reason}.",
            hint="Point SSL_CERT_FILE at a PEM file of CA certificates, or unset it.",
            code="tls",
        ) from error


def connection_error(error: Exception, url: str) -> UnreachableError:
    """Name the layer that failed, as the code `tls`, `proxy`, `dns` or `unreachable`."""
    address = httpx.URL(url)
    host = address.netloc.decode()
    causes = list(_causes(error))
    reason = hide_url_secrets(str(error)).rstrip(".") or type(error).__name__
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return UnreachableError(
                f"The TLS certificate of {host} was not accepted: "
                f"{getattr(cause, 'verify_message', reason).rstrip('.')}.",
                hint="If a private CA or a company proxy signed it, set SSL_CERT_FILE to a PEM "
                "file that holds that CA. Otherwise check the host name and this machine's clock.",
                code="tls",
            )
    if any(isinstance(cause, ssl.SSLError) for cause in causes):
        return UnreachableError(
            f"The TLS handshake with {host} failed: {reason}.",
            hint="Check that this host and port speak HTTPS, and that HTTPS_PROXY, if it is set, "
            "starts with the scheme that the proxy speaks (usually http://).",
            code="tls",
        )
    if isinstance(error, httpx.ProxyError) or proxy_for(address):
        return UnreachableError(
            f"Could not reach {host} through the proxy: {reason}.",
            hint="Check the address, user and password in HTTPS_PROXY. "
            f"To go direct, add {address.host} to NO_PROXY.",
            code="proxy",
        )
    if any(isinstance(cause, socket.gaierror) for cause in causes):
        return UnreachableError(
            f"DNS could not find {address.host}: {reason}.",
            hint="Check the host name and your network or VPN. Behind a proxy, set HTTPS_PROXY.",
            code="dns",
        )
    return UnreachableError(
        f"Could not connect to {host}: {reason}.",
        hint="Check the address and that the server is running. Behind a proxy, set HTTPS_PROXY.",
    )


def is_lasting(error: Exception) -> bool:
    """Whether a failed connection would surely fail in the same way a moment later."""
    if isinstance(error, httpx.ProxyError):
        return str(error).startswith("4")  # the proxy's status, such as 407
    for cause in _causes(error):
        if isinstance(cause, socket.gaierror):
            return cause.errno != socket.EAI_AGAIN
        if isinstance(cause, ssl.SSLError):
            return cause.errno == ssl.SSL_ERROR_SSL  # not a connection cut during the handshake
    return False


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def proxy_of(scheme: str) -> str | None:
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def proxy_for(url: httpx.URL) -> str | None:
    """The proxy that the shell's settings give to this address, if any."""
    proxy = proxy_of(url.scheme)
    return None if not proxy or _goes_direct(url) else proxy


def _goes_direct(url: httpx.URL) -> bool:
    # urllib knows hosts and domains, and the system's exceptions on macOS and Windows. An entry
    # may give a port, and may spell an IPv6 address with or without its brackets.
    if any(map(proxy_bypass, {url.netloc.decode(), url.host})):
        return True
    return any(_covers(entry.strip(), url) for entry in getproxies().get("no", "").split(","))


def _covers(entry: str, url: httpx.URL) -> bool:
    """Whether an entry of NO_PROXY covers the URL, in the forms that urllib does not take.

    A malformed entry covers nothing.
    """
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
