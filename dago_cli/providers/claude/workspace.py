"""An open Claude workspace."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.target import Target
from dago_cli.providers.claude.agents import ClaudeAgents
from dago_cli.providers.claude.api import Api
from dago_cli.providers.claude.client import Client
from dago_cli.providers.claude.schedules import ClaudeSchedules
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    import httpx

    from dago_cli.workspace.agents import History
    from dago_cli.workspace.operations import Threads, Usage
    from dago_cli.workspace.registry import Registry
    from dago_cli.workspace.runs import Runs


class ClaudeWorkspace(Workspace):
    def __init__(self, target: Target, transport: httpx.BaseTransport | None) -> None:
        self.target = target
        self.client = Client(Api(target, transport))

    @property
    def api(self) -> str:
        return "claude"

    @cached_property
    def agents(self) -> ClaudeAgents:
        return ClaudeAgents(self.client)

    @property
    def history(self) -> History:
        from dago_cli.providers.claude.history import ClaudeHistory

        return ClaudeHistory(self.client)

    @property
    def registry(self) -> Registry:
        from dago_cli.providers.claude.vault import Vault

        return Vault(self.client.api)

    @property
    def runs(self) -> Runs:
        from dago_cli.providers.claude.runs import ClaudeRuns

        return ClaudeRuns(self.client.api)

    @property
    def threads(self) -> Threads:
        from dago_cli.providers.claude.threads import ClaudeThreads

        return ClaudeThreads(self.client.api, self.client.versions)

    @property
    def usage(self) -> Usage:
        from dago_cli.providers.claude.threads import ClaudeUsage

        return ClaudeUsage(self.client.api, self.client.versions)

    @property
    def schedules(self) -> ClaudeSchedules:
        return ClaudeSchedules(self.client)

    def thread_note(self, thread_id: str) -> str | None:
        """The ids of its environment and vault, which a session started elsewhere needs."""
        from dago_cli.providers.claude.runs import read_session

        try:
            session = read_session(self.client.api, thread_id)
        except WorkspaceError:
            return None  # the run has ended well, whatever this read gives
        vaults = ", ".join(session.get("vault_ids") or ["none"])
        return f"Environment: {session.get('environment_id')}\nVault: {vaults}"

    def close(self) -> None:
        self.client.api.close()
