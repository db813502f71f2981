"""The headers that say who is asking."""

from __future__ import annotations

from dago_cli.core.errors import ConfigError
from dago_cli.core.hints import suggest
from dago_cli.core.target import Target
from dago_cli.http.client import httpx


def request_headers(target: Target) -> dict[str, str]:
    """Raises ConfigError unless the key can be sent, and sent safely."""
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
            hint="Set it like this: https://api.smith.langchain.com",
        )
    if target.api_key is None or not target.api_key.value:
        raise ConfigError(
            f"There is no API key for {url.host}.",
            hint=f"Set LANGSMITH_API_KEY or run `{suggest('auth login')}`. "
            "With no account, use `-w local`.",
        )
    for what, value in (("API key", target.api_key.value), ("workspace id", target.workspace_id)):
        if value and not (value.isascii() and value.isprintable() and value == value.strip()):
            raise ConfigError(
                f"The {what} holds a space, a line break or a character that is not ASCII.",
                hint="Copy it again, with nothing before or after it.",
            )
    tenant = {"X-Tenant-Id": target.workspace_id} if target.workspace_id else {}
    return {"Accept": "application/json", "X-Api-Key": target.api_key.value, **tenant}
