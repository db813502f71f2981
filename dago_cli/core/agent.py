"""An agent as a project wants it, and as a workspace holds it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from dago_cli.core.fields import Settings
from dago_cli.core.files import Files
from dago_cli.core.urls import hide_url_secrets


@dataclass(frozen=True)
class AgentSpec:
    """The settings and managed files that an agent should have, files under their remote paths."""

    settings: Settings
    files: Files = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class AgentSummary:
    """An agent without its files. `raw` is the workspace's own JSON, for showing it."""

    id: str
    settings: Settings
    created_at: datetime | None = None
    updated_at: datetime | None = None
    archived: bool = False
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def name(self) -> str:
        return str(self.settings.get("name", ""))


@dataclass(frozen=True)
class Snapshot:
    """Every file of an agent. `links` are the paths of linked skills.

    `commit` is the hub commit that the files were read from, or None if the read did not say.
    """

    files: Files = field(repr=False)
    links: frozenset[str] = frozenset()
    commit: str | None = None


@dataclass(frozen=True, kw_only=True)
class RemoteAgent(AgentSummary):
    """An agent with its files. `revision` is the workspace's token and need not be a commit."""

    revision: str
    tree: Snapshot


class Commit(NamedTuple):
    hash: str
    parent: str | None
    created_at: datetime | None
    author: str | None


class ServerHealth(NamedTuple):
    url: str
    ok: bool
    error: str | None = None


@dataclass(frozen=True)
class Health:
    ok: bool
    servers: tuple[ServerHealth, ...] = ()

    @property
    def faults(self) -> list[str]:
        """One sentence for each server that is not well."""
        return [
            hide_url_secrets(f"{server.url} - {server.error or 'it failed its check'}")
            for server in self.servers
            if not server.ok
        ]
