"""A list of agents that knows whether it is whole."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Self

from dago_cli.core.agent import AgentSummary

_NO_TIME = datetime.max.replace(tzinfo=UTC)


class AgentList(tuple[AgentSummary, ...]):
    """`complete` is False if the workspace may hold agents that it would not list."""

    complete: bool

    def __new__(cls, agents: Iterable[AgentSummary] = (), complete: bool = True) -> Self:
        self = super().__new__(cls, agents)
        self.complete = complete
        return self


def is_complete(agents: Iterable[AgentSummary]) -> bool:
    return not isinstance(agents, AgentList) or agents.complete


def oldest_first(agents: Iterable[AgentSummary]) -> list[AgentSummary]:
    return sorted(agents, key=lambda agent: (agent.created_at or _NO_TIME, agent.id))
