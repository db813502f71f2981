"""Carrying out the plan of a sync."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from dago_cli.core.errors import WorkspaceError
from dago_cli.core.mcp import McpServer
from dago_cli.mcp_servers.oauth import lacks_oauth
from dago_cli.mcp_servers.sync import Action, SyncPlan
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.registry import Registry


@dataclass
class Syncing:
    """Its fields say how far it got, after an error too. `given` have just been given headers."""

    plan: SyncPlan
    applied: list[Action] = field(default_factory=list)
    given: list[McpServer] = field(default_factory=list)

    def run(self, registry: Registry, on_skip: Warn) -> None:
        """An OAuth server is skipped where the workspace has no OAuth."""
        for action in self.plan.actions:
            try:
                server = action.apply(registry)
            except WorkspaceError as error:
                if not (action.to_oauth and lacks_oauth(error)):
                    raise
                on_skip(note := f"Skipped {action.name}: {error.message}")
                self.plan = replace(self.plan, notes=(*self.plan.notes, note))
                continue
            self.applied.append(action)
            if server and action.headers:
                self.given.append(replace(server, headers=action.headers))
