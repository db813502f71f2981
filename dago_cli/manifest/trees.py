"""The `Trees` protocol, for services that keep an agent as settings and a tree of files."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from dago_cli.core.agent import AgentSummary, Health, Listing
from dago_cli.core.deploys import Commit
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges, Files, as_text, is_managed, select_files
from dago_cli.core.schedules import Schedule
from dago_cli.manifest.schedule_record import decode_schedules
from dago_cli.workspace.agents import Capabilities

SCHEDULES_PATH = "dago-schedules.json"


def file_entry(content: bytes) -> dict[str, str]:
    """A file as JSON."""
    if (text := as_text(content)) is not None:
        return {"type": "file", "content": text}
    return {"type": "file", "content": base64.b64encode(content).decode(), "encoding": "base64"}


def recorded_schedules(files: Files) -> tuple[Schedule, ...]:
    record = files.get(SCHEDULES_PATH)
    return () if record is None else decode_schedules(record)


@dataclass(frozen=True)
class Snapshot:
    """Every file of an agent. `links` are the paths of linked skills.

    `commit` is the hub commit that the files were read from, or None if the read did not say.
    `settings` are those of that commit, where the service keeps them.
    """

    files: Files = field(repr=False)
    links: frozenset[str] = frozenset()
    commit: str | None = None
    settings: Settings | None = field(default=None, compare=False)

    @property
    def managed(self) -> Files:
        paths = (p for p in self.files if is_managed(p) and not self.links_over([p]))
        return select_files(self.files, paths)

    @property
    def schedules(self) -> tuple[Schedule, ...]:
        return recorded_schedules(self.files)

    def links_over(self, paths: Iterable[str]) -> set[str]:
        """The linked skills that any of the paths belongs to."""
        return {
            link
            for path in paths
            for link in self.links
            if f"{path}/".startswith(f"{link.rstrip('/')}/")
        }


@dataclass(frozen=True, kw_only=True)
class RemoteAgent(AgentSummary):
    """An agent with its files. `revision` is the workspace's token and need not be a commit."""

    revision: str
    tree: Snapshot


class Trees(Protocol):
    """Reads and writes agents with dago's records still among their files.

    It is safe to call from several threads. A write that may or may not have been applied raises
    OutcomeUnknownError and is never resent.
    """

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def guards_files(self) -> bool:
        """True if files change through `commit`; False if they go with the settings in `update`."""

    def list(self, *, name: str | None = None, archived: bool = False) -> Listing: ...

    def summary(self, agent_id: str) -> AgentSummary: ...

    def get(self, agent_id: str) -> RemoteAgent:
        """Settings and files in one read. Raises NotFoundError."""

    def describe(self, agent_id: str, *, files: bool) -> Mapping[str, Any]: ...

    def create(self, settings: Settings, files: Files, *, idempotency_key: str) -> RemoteAgent:
        """Create an agent in one request, and return it as the workspace reports it."""

    def update(
        self, agent: RemoteAgent, settings: Settings, files: FileChanges | None = None
    ) -> RemoteAgent:
        """Change these settings (None clears one) and files in one write.

        Nested objects are replaced whole, so what else they hold is resent from `agent`.
        """

    def commit(self, agent_id: str, files: FileChanges, *, parent: str | None) -> str:
        """Change files on top of `parent` and return the new commit. Raises ConflictError."""

    def delete(self, agent_id: str, as_read: RemoteAgent | None = None) -> None:
        """With `as_read`, raises ConflictError if the agent is seen to have changed since."""

    def health(self, agent_id: str) -> Health | None: ...

    def snapshot(self, agent_id: str, commit: str | None = None) -> Snapshot:
        """The files at a commit, by default the latest. Raises NoHistoryError."""

    def commits(self, agent_id: str, *, limit: int) -> Sequence[Commit]:
        """Up to `limit` commits, newest first. Raises NoHistoryError."""

    def link(self, agent_id: str) -> str | None: ...
