"""Values that must not be shown."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

MASK = "***"

_CREDENTIAL_NAME = re.compile("auth|cookie|credential|key|pass|secret|sig|token", re.IGNORECASE)

_api_keys: set[str] = set()
_revealed: ContextVar[str | None] = ContextVar("revealed", default=None)


@dataclass(frozen=True)
class Secret:
    """A string that stays out of reprs, tracebacks and f-strings. `value` is the real thing."""

    value: str = field(repr=False)

    def __str__(self) -> str:
        return MASK


def suggests_credential(name: str) -> bool:
    return _CREDENTIAL_NAME.search(name) is not None


def api_key(value: str) -> Secret:
    """A secret that is also masked in all output from now on, should a server echo it."""
    _api_keys.add(value)
    return Secret(value)


@contextmanager
def revealing(key: str | None) -> Iterator[None]:
    """Leave this key unmasked, for a command whose result is the key."""
    token = _revealed.set(key)
    try:
        yield
    finally:
        _revealed.reset(token)


def hide_api_keys(text: str) -> str:
    # Masking a very short key would garble ordinary words.
    return scrub(text, [key for key in _api_keys - {_revealed.get()} if len(key) >= 8])


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text
