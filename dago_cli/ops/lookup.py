"""Finding the workspace or the agent that a person named."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

from dago_cli.core.agent import AgentSummary, oldest_first
from dago_cli.core.errors import DagoError, NotFoundError, UsageError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.workspace.agents import Agents, Warn

if TYPE_CHECKING:
    from dago_cli.config.resolve import Resolver
    from dago_cli.core.target import Target
    from dago_cli.project.model import ProjectRef

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_COULD_BE_ID = re.compile(r"[\w-]+", re.ASCII)


def find_workspace(
    resolver: Resolver, name: str | None, project: ProjectRef | None, warn: Warn
) -> Target:
    """The workspace with this name, or else that of the project's environment, or the default."""
    if name is None and project:
        name = project.workspace
    return resolver.target(name, project.root if project else Path.cwd(), warn=warn)


def find_agent(agents: Agents, text: str) -> AgentSummary:
    """The agent with this id, or else the only one with exactly this name.

    An archived agent is found by name only when no active one has that name.
    """
    if not text.strip():
        hint = f"`{suggest('agents list')}` shows both."
        raise UsageError("The agent's id or name is empty.", hint=hint)
    require_text(text)
    if _COULD_BE_ID.fullmatch(text) and (agent := _by_id(agents, text)):
        return agent
    similar: list[AgentSummary] = []
    for archived in (False, True):
        listed = agents.list(name=text, archived=archived)
        named = oldest_first(agent for agent in listed if agent.name == text)
        if len(named) > 1:
            raise DagoError(
                f"{len(named)} agents are named {text!r}.",
                hint="Name one by its id:\n" + "\n".join(f"    {agent.id}" for agent in named),
                code="ambiguous",
                details={"agent_ids": [agent.id for agent in named]},
            )
        if not listed.complete:
            raise DagoError(
                f"The workspace would not list every agent whose name holds {text!r}.",
                hint="Name the agent by its id.",
                code="ambiguous",
            )
        if named:
            return named[0]
        similar += listed
    names = ", ".join(repr(name) for name in sorted({agent.name for agent in similar})[:5])
    raise NotFoundError(
        f"No agent has the id or name {text!r}.",
        hint=f"Similar names: {names}."
        if names
        else f"`{suggest('agents list')}` shows the agents.",
    )


def require_text(name: str) -> None:
    """Refuse an argument that held bytes of another encoding, which no workspace can look for."""
    try:
        name.encode()
    except UnicodeEncodeError as error:
        raise UsageError(
            f"The name {name!r} is not valid text.", hint="Check the terminal's encoding."
        ) from error


def _by_id(agents: Agents, text: str) -> AgentSummary | None:
    try:
        return agents.summary(text)
    except NotFoundError:
        return None
    except WorkspaceError as error:
        # A server may refuse a name as a malformed id, or as one that the key cannot read.
        if error.status in (400, 403, 422) and not _UUID.fullmatch(text):
            return None
        raise


def agent_names(agents: Agents, known: AgentSummary | None) -> dict[str, str]:
    """Names by id: of the one agent that is known, or else of all."""
    return {agent.id: agent.name for agent in ([known] if known else agents.list())}
