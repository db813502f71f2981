"""What every workspace can do with agents."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from dago_cli.core.agent import AgentSummary, Commit, Health, RemoteAgent, Snapshot
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges, Files


class Agents(Protocol):
    """Safe to call from several threads.

    A write that may or may not have been applied raises OutcomeUnknownError and is never resent.
    """

    @property
    def guards_files(self) -> bool:
        """True if files change through `commit`; False if they go with the settings in `update`."""

    @property
    def fixed_settings(self) -> frozenset[str]:
        """The settings that cannot change once the agent exists."""

    @property
    def required_settings(self) -> frozenset[str]:
        """The settings that an agent cannot be without."""

    def list(self, *, name: str | None = None, archived: bool = False) -> Sequence[AgentSummary]:
        """The active agents, or the archived ones. `name` is a case-blind substring."""

    def get(self, agent_id: str) -> RemoteAgent:
        """Settings and files in one read. Raises NotFoundError."""

    def describe(self, agent_id: str, *, files: bool) -> Mapping[str, Any]:
        """The workspace's own JSON for the agent, for showing it."""

    def create(self, settings: Settings, files: Files, *, idempotency_key: str) -> RemoteAgent:
        """Create an agent in one request, and return it as the workspace reports it."""

    def update(
        self, agent: RemoteAgent, settings: Settings, files: FileChanges | None = None
    ) -> RemoteAgent:
        """Change these settings (None clears one) and files in one unguarded write.

        Nested objects are replaced whole, so what else they hold is resent from `agent`.
        """

    def commit(self, agent_id: str, files: FileChanges, *, parent: str | None) -> str:
        """Change files on top of `parent` and return the new commit. Raises StaleCommitError."""

    def delete(self, agent_id: str) -> None:
        """Delete the agent, if it exists."""

    def health(self, agent_id: str) -> Health | None:
        """None if the workspace does not report health."""

    def snapshot(self, agent_id: str, commit: str | None = None) -> Snapshot:
        """The files at a commit, by default the latest. Raises NoHistoryError."""

    def commits(self, agent_id: str, *, limit: int) -> Sequence[Commit]:
        """Up to `limit` commits, newest first. Raises NoHistoryError."""

    def link(self, agent_id: str) -> str | None:
        """The agent's web page, if it has one."""
