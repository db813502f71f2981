"""Checking and comparing config values.

Each check takes the text and a label for it, and returns the clean value. No error repeats the
text, since a wrong value is often a key pasted into the wrong place.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import get_args
from urllib.parse import urlsplit

from dago_cli.core.errors import ConfigError
from dago_cli.core.secret import Secret, api_key
from dago_cli.core.target import LOCAL, Api
from dago_cli.core.vendors import READY_MADE, SERVICES, keys_in

_VISIBLE_ASCII = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Sourced:
    """A config value and, in words for people, where it came from."""

    value: str = field(repr=False)
    source: str


def looks_secret(text: str) -> bool:
    return bool(keys_in(text)) or "PRIVATE KEY" in text


def check_url(text: str, label: str) -> str:
    if fault := _url_fault(text):
        raise ConfigError(
            f"{label} {fault}.",
            hint="Give it as https://HOST, with a port and a path if it has them.",
        )
    return "https" + text[len("https") :].rstrip("/")


def _url_fault(text: str) -> str | None:
    if not text.lower().startswith("https://"):
        return "must start with https://"
    if "?" in text or "#" in text:
        return "may not have a query or a fragment"
    if not _VISIBLE_ASCII.fullmatch(text) or re.search(r"[\\\"'<>{}]", text):
        return "holds a space, a quote or another character that a URL cannot have"
    try:
        parts = urlsplit(text)
        if "@" in parts.netloc:
            return "may not have a user name or password"
        if not parts.hostname or parts.port == 0:
            raise ValueError
        if not all(0 < len(part) < 64 for part in parts.hostname.removesuffix(".").split(".")):
            raise ValueError
    except ValueError:
        return "has no valid host and port"
    return None


def same_endpoint(one: str, other: str) -> bool:
    """Whether two spellings name one service. Text that is no endpoint matches nothing."""
    return not (_url_fault(one) or _url_fault(other)) and _service(one) == _service(other)


def _service(endpoint: str) -> tuple[str | None, int, str]:
    parts = urlsplit(endpoint)
    base = parts.path.rstrip("/").removesuffix("/v1").removesuffix("/api")
    return parts.hostname, parts.port or 443, base


def check_key(text: str, label: str) -> Secret:
    if "${" in text:
        raise ConfigError(
            f"{label} holds ${{...}}, which is not expanded there.",
            hint="Put the key itself there, or export the variable in your shell.",
        )
    if not _VISIBLE_ASCII.fullmatch(text):
        raise ConfigError(
            f"{label} holds a space, a line break or another character that no API key has.",
            hint="Copy the key again, on one line and without typographic quotes.",
        )
    return api_key(text)


def check_workspace_id(text: str, label: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,127}", text, re.ASCII) or looks_secret(text):
        raise ConfigError(
            f"{label} is not a workspace id.",
            hint="Copy the id, and not the name, from the workspace's settings page.",
        )
    return text


def check_api(text: str, label: str) -> Api:
    choices: tuple[Api, ...] = get_args(Api)
    for choice in choices:
        if text.lower() == choice:
            return choice
    hint = f"Use {', '.join(choices[:-1])} or {choices[-1]}."
    raise ConfigError(f"{label} names no API.", hint=hint)


def check_provider(text: str, label: str) -> str:
    if text.lower() not in SERVICES:
        raise ConfigError(f"{label} names no provider.", hint=f"Use one of {', '.join(SERVICES)}.")
    return text.lower()


def check_default_provider(text: str, label: str) -> str:
    provider = check_provider(text, label)
    if provider in READY_MADE:
        raise ConfigError(
            f"{label} names a provider that has a workspace of its own.",
            hint=f"Pass -w {provider}, or set DAGO_WORKSPACE={provider}.",
        )
    return provider


def check_variable_name(text: str, label: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII) or looks_secret(text):
        raise ConfigError(
            f"{label} is not the name of a variable.",
            hint="Give the name alone, such as STAGING_API_KEY, without $ and without the key.",
        )
    return text


def check_workspace_name(text: str, label: str = "The workspace's name") -> str:
    if text.lower() == LOCAL:
        raise ConfigError(
            "The name `local` is reserved for this machine's workspace, which needs no set-up.",
            hint="Use it with `-w local`, or choose another name.",
        )
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", text, re.ASCII) or looks_secret(text):
        raise ConfigError(
            f"{label} is not valid.",
            hint="A name is up to 64 letters, digits, `-` and `_`, such as staging.",
        )
    return text


def check_path(text: str, label: str) -> str:
    if not text or not text.isprintable() or "-----BEGIN" in text:
        raise ConfigError(f"{label} is not a path.", hint="Give the path of the key's file.")
    return text
