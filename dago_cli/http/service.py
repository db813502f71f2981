"""An API as the HTTP client sees it: its rules, a call to it, and a reply."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from dago_cli.core.errors import ConfigError, NotFoundError
from dago_cli.core.hints import suggest
from dago_cli.core.secret import scrub
from dago_cli.core.target import Target
from dago_cli.core.urls import hide_url_secrets
from dago_cli.http.client import httpx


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


@dataclass(frozen=True, eq=False, repr=False)
class HttpCall:
    """A request, as far as errors need to know it."""

    method: str
    url: str
    idempotent: bool
    secrets: tuple[str, ...]
    service: Service

    def __str__(self) -> str:
        return f"{self.method} {urlsplit(self.url).path}"

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc

    def quote(self, text: str) -> str:
        """A server's words, short and without secrets, even those that it escaped."""
        escaped = [json.dumps(s, ensure_ascii=a)[1:-1] for s in self.secrets for a in (True, False)]
        text = " ".join(scrub(text, [*self.secrets, *escaped])[:4000].split())
        text = hide_url_secrets(text)
        return text[:400] + "..." if len(text) > 400 else text.rstrip(".")


@dataclass(frozen=True, eq=False, repr=False)
class HttpReply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def is_html(self) -> bool:
        return self.body[:200].lstrip().startswith(b"<")

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks for, given as a number or as a date."""
        value = self.headers.get("retry-after", "").strip()
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
            return float(value)
        try:
            moment = parsedate_to_datetime(value)
        except (ValueError, OverflowError):
            return None
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return max(0.0, (moment - datetime.now(UTC)).total_seconds())

    def json(self) -> Any:
        """Raises ValueError if the body is not JSON."""
        try:
            return json.loads(self.body)
        except RecursionError as error:
            raise ValueError("nested too deeply") from error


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
