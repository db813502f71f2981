"""What a sync would do to the registry."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from dago_cli.core.mcp import Headers, McpServer
from dago_cli.core.stdio import StdioCommand
from dago_cli.mcp_servers.changes import question_about
from dago_cli.mcp_servers.usage import ServerUsage
from dago_cli.workspace.registry import Registry


@dataclass(frozen=True, kw_only=True)
class Action:
    """One server that a sync creates, updates or deletes.

    `ends` is the server whose URL goes away, and `moved` that server at its new URL.

    `risks` are what the user has to agree to. `headers` are those that the server is given, and
    `apply` returns it unless it is deleted.
    """

    kind: Literal["create", "update", "delete"]
    name: str
    url: str  # safe to show
    changes: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    risks: tuple[str, ...] = ()
    ends: McpServer | None = None
    moved: McpServer | None = None
    to_oauth: bool = False
    client: tuple[str, ...] = ()  # as `ServerEntry.client`
    headers: Headers | None = None
    command: StdioCommand | None = None
    apply: Callable[[Registry], McpServer | None] = field(repr=False, compare=False)


@dataclass(frozen=True)
class SyncPlan:
    """What a sync would do to the registry.

    `kept` are registered, not in the file and not pruned. `hidden` have unreadable headers.
    """

    actions: tuple[Action, ...]
    unchanged: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    usage: ServerUsage = field(default_factory=ServerUsage)

    @property
    def ending(self) -> list[McpServer]:
        return [action.ends for action in self.actions if action.ends]

    @property
    def question(self) -> str | None:
        """What the user has to agree to, if anything."""
        return question_about([risk for action in self.actions for risk in action.risks])

    def as_json(self, *, applied: Collection[Action]) -> dict[str, Any]:
        """The plan, and which of its actions were carried out."""
        actions = [
            {
                "action": action.kind,
                "name": action.name,
                "url": action.url,
                "command": action.command.shown if action.command else None,
                "changes": action.changes,
                "variables": action.variables,
                "used_by": self.usage.as_json(action.ends) if action.ends else [],
                "applied": action in applied,
            }
            for action in self.actions
        ]
        return {
            "actions": actions,
            "unchanged": self.unchanged,
            "kept": self.kept,
            "headers_hidden": self.hidden,
            "notes": self.notes,
        }


def deletion(server: McpServer) -> Action:
    return Action(
        kind="delete",
        name=server.name,
        url=server.shown_url,
        risks=(f"delete {server.name}",),
        ends=server,
        apply=lambda registry: registry.delete(server),
    )
