"""What a provider tells the HTTP client about its API."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dago_cli.core.errors import ConfigError, NotFoundError
from dago_cli.core.hints import suggest
from dago_cli.core.target import Target
from dago_cli.http.client import httpx

if TYPE_CHECKING:
    from dago_cli.http.replies import HttpCall, HttpReply


@dataclass(frozen=True, eq=False, repr=False)
class Service:
    """One API's headers and limits. `key` is kept out of every error."""

    key: str
    headers: Mapping[str, str]
    requests_per_minute: int
    writes_per_minute: int | None = None  # a lower limit for all methods but GET
    # The statuses that mean "not now, and nothing was done", so that even a write is sent again.
    busy: frozenset[int] = frozenset({429})
    forbidden_hint: str = "Ask a workspace admin for the permission."  # what to do about a 403
    # The class of error for a JSON 404 that says these words.
    not_found: Callable[[str], type[NotFoundError]] = lambda said: NotFoundError
    # Sees each refusal first, and may raise the error that it spells. That is never retried.
    raise_own_error: Callable[[HttpCall, HttpReply], None] = lambda call, reply: None


def sendable_key(target: Target, *, variable: str) -> str:
    """The key, or ConfigError unless it can be sent safely. `variable` is where users set it."""
    try:
        url = httpx.URL(target.endpoint)
        valid = (
            url.scheme == "https" and url.host and not (url.userinfo or url.query or url.fragment)
        )
        url.host.encode("idna")  # as the resolver will
    except (httpx.InvalidURL, UnicodeError):
        valid = False
    if not valid:
        raise ConfigError(
            "The endpoint must be an https:// URL with a host, and no user, query or fragment.",
            hint="Set it like this: https://HOST",
        )
    if target.api_key is None or not target.api_key.value:
        raise ConfigError(
            f"There is no API key for {url.host}.",
            hint=f"Set {variable} or run `{suggest('auth login')}`. "
            "With no account, use `-w local`.",
        )
    for what, value in (("API key", target.api_key.value), ("workspace id", target.workspace_id)):
        if value and not (value.isascii() and value.isprintable() and value == value.strip()):
            raise ConfigError(
                f"The {what} holds a space, a line break or a character that is not ASCII.",
                hint="Copy it again, with nothing before or after it.",
            )
    return target.api_key.value
