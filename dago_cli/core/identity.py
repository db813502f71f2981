"""What makes a remote agent one project's."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple


class Mark(NamedTuple):
    """The identity that an agent carries. Older tools may have left only the `key`."""

    deployment_id: str | None
    environment: str | None = None
    key: str | None = None
    nonce: str | None = None  # of the request that created the agent
    listed: bool = True  # False: a list does not show it, so only reading the agent finds it
    repository: str | None = None


@dataclass(frozen=True)
class Identity:
    """One project in one environment and workspace."""

    deployment_id: str
    environment: str | None
    endpoint: str
    workspace_id: str | None = None
    repository: str | None = None  # its name in dago.toml, which marks the agent too

    @cached_property
    def key(self) -> str:
        """The Go dago's deployment key, by which it finds the agent."""
        scoped = ":".join(filter(None, (self.deployment_id, self.environment)))
        return go_hash({"endpoint": self.endpoint, "identity": scoped, "version": "1"})[:32]

    def matches(self, mark: Mark | None) -> bool:
        if mark is None:
            return False
        if not mark.deployment_id:
            return mark.key == self.key
        return (mark.deployment_id, mark.environment) == (self.deployment_id, self.environment)


def go_hash(document: Mapping[str, str]) -> str:
    """SHA-256 of the compact JSON as Go writes it: UTF-8, with HTML's characters escaped."""
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    for character in "<>&\u2028\u2029":
        text = text.replace(character, f"\\u{ord(character):04x}")
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
