"""Encrypting the secrets that the database holds."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dago_cli.core.errors import ConfigError
from dago_cli.core.secret import Secret, api_key

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet

KEY_NAME = "DAGO_SECRET_KEY"
OTHER_KEY_NAME = "DAGO_OTHER_SECRET_KEY"
SHORTEST_KEY = 32
VERSION = 1

HOW_TO_MAKE = "Make one with `openssl rand -hex 32`, and give the same to every replica."


class Sealer:
    """The first key encrypts, and any decrypts. With no key, values are stored as they are."""

    def __init__(self, keys: Sequence[Secret]) -> None:
        self._keys = keys

    @classmethod
    def from_environment(cls, *, required: bool = False) -> Sealer:
        keys = {name: text for name in (KEY_NAME, OTHER_KEY_NAME) if (text := os.environ.get(name))}
        if KEY_NAME not in keys and (required or keys):
            message = f"{KEY_NAME} is not set. It encrypts the secrets of MCP servers and webhooks."
            raise ConfigError(message, hint=HOW_TO_MAKE)
        for name, text in keys.items():
            if len(text) < SHORTEST_KEY:
                message = f"{name} must have at least {SHORTEST_KEY} characters."
                raise ConfigError(message, hint=HOW_TO_MAKE)
        return cls([api_key(text) for text in keys.values()])

    def seal(self, items: list[Any]) -> str:
        text = json.dumps(items)
        if not (self._keys and items):
            return text
        token = self._cipher().encrypt(text.encode()).decode()
        return json.dumps({"version": VERSION, "fernet": token})

    def open(self, stored: str) -> list[Any] | None:
        """None if no key fits."""
        value = json.loads(stored)
        if isinstance(value, list):
            return value
        if not self._keys or value["version"] != VERSION:
            return None
        from cryptography.fernet import InvalidToken

        try:
            return list(json.loads(self._cipher().decrypt(value["fernet"])))
        except InvalidToken:
            return None

    def _cipher(self) -> MultiFernet:
        from cryptography.fernet import Fernet, MultiFernet

        digests = (hashlib.sha256(os.fsencode(key.value)).digest() for key in self._keys)
        return MultiFernet([Fernet(base64.urlsafe_b64encode(digest)) for digest in digests])


def is_sealed(stored: str) -> bool:
    return stored.startswith("{")
