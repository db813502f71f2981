"""The reads of one command, each made once however many projects ask for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dago_cli.core.agent import AgentSpec, AgentSummary, Health, Listing, Observed, Observer
from dago_cli.core.errors import NotFoundError
from dago_cli.project.load.discover import folders_by_id
from dago_cli.project.model import ProjectRef
from dago_cli.system.tasks import Task, each
from dago_cli.workspace.base import Workspace

if TYPE_CHECKING:
    from dago_cli.core.mcp import McpServer

T = TypeVar("T")

# A command that only reads cannot learn from a create whether marks are hidden. It reads this many
# unmarked agents to find out.
MOST_READ_ON_SPEC = 50


class Survey:
    """A cache of one command's reads of a workspace.

    With `many`, one whole list answers every question about a name.
    """

    def __init__(self, workspace: Workspace, *, many: bool = False) -> None:
        self.workspace = workspace
        self.projects: set[tuple[str | None, str | None]] = set()  # by their id and environment
        self._many = many
        self._lock = threading.Condition()
        self._lists: dict[object, Task[Any]] = {}  # kept until the next `look_again`
        self._observed: set[str] = set()  # the ids of the agents that were read since the last one
        self._lasting: dict[object, Task[Any]] = {}  # kept for the whole command
        self.found_hidden_mark = False
        self._deploying = self._waiting = self._round = 0

    def everyone(self, *, archived: bool = False) -> Listing:
        return self._listing(None, archived).result()

    def named(self, name: str, *, archived: bool = False) -> Listing:
        """A list that holds every agent of this name, and perhaps others."""
        shares = self._many or self.workspace.agents.capabilities.lists_whole
        if shares and (everyone := self.everyone(archived=archived)).complete:
            return everyone
        return self._listing(name, archived).result()

    def private(self, name: str | None = None) -> Listing:
        """Other people's agents. The request is audited, so one answer serves the command."""
        read = partial(self.workspace.private_agents, name)
        return self._once(self._lasting, ("private", name), read).result()

    def list_ahead(self) -> None:
        """Start listing the agents, since the list's pages come one after another."""
        self._listing(None, False)

    def observe(self, agent_id: str | None, expected: AgentSpec | None = None) -> Observed | None:
        """The agent as it is now, if it exists."""
        try:
            agent = self._observer(agent_id)(agent_id, expected) if agent_id else None
        except NotFoundError:
            return None
        if agent and agent.mark and not agent.mark.listed:
            self.found_hidden_mark = True
        return agent

    def health(self, agent_id: str) -> Health | None:
        """The health of an agent that this command has not changed. Many may share one read."""
        agents = self.workspace.agents
        if self._many and agents.capabilities.lists_digests:
            healths = self._once(self._lists, "health", self._healths).result()
            if agent_id in healths:
                return healths[agent_id]
        return agents.health(agent_id)

    def with_marks(self, unmarked: Sequence[AgentSummary]) -> list[AgentSummary]:
        """The agents with the marks that their list did not show. Each costs a read."""

        def read(agent: AgentSummary) -> AgentSummary:
            observed = self.observe(agent.id)
            return replace(agent, mark=observed.mark if observed else None)

        return each(lambda a: self._once(self._lasting, a.id, partial(read, a)).result(), unmarked)

    def showing_marks(self, agents: Sequence[AgentSummary]) -> list[AgentSummary]:
        """Where a list may have dropped all marks, its last agents are read for theirs."""
        if any(a.mark for a in agents) or not self.workspace.agents.capabilities.hides_marks:
            return list(agents)
        return [*agents[:-MOST_READ_ON_SPEC], *self.with_marks(agents[-MOST_READ_ON_SPEC:])]

    def servers(self) -> Sequence[McpServer]:
        return self._once(self._lasting, "servers", lambda: self.workspace.registry.list()).result()

    def copies_of(self, ref: ProjectRef) -> list[Path]:
        """The other folders of the project's repository that have its id."""
        repository = ref.repository
        if repository is None or ref.deployment_id is None:
            return []
        folders = self._once(self._lasting, repository, lambda: folders_by_id(repository)).result()
        return [folder for folder in folders.get(ref.deployment_id, ()) if folder != ref.root]

    @contextmanager
    def deploying(self) -> Iterator[None]:
        """A block around one deploy, so that `look_again` knows how many there are."""
        with self._lock:
            self._deploying += 1
        try:
            yield
        finally:
            with self._lock:
                self._deploying -= 1
                self._next_round()

    def look_again(self) -> None:
        """Forget the lists, so that the next question reads them anew.

        It first waits until every running deploy has asked for this or ended. Many creates are
        then followed by one new list, and not by one each.
        """
        with self._lock:
            self._waiting += 1
            mine = self._round
            self._next_round()
            self._lock.wait_for(lambda: self._round != mine)

    def _healths(self) -> Mapping[str, Health | None]:
        """Only of this command's agents, since the others' MCP servers may be slow to answer."""
        listing = self.everyone()
        ours = [
            agent.id
            for agent in listing
            if agent.mark and (agent.mark.deployment_id, agent.mark.environment) in self.projects
        ]
        return listing.health(ours) if listing.health else {}

    def _observer(self, agent_id: str) -> Observer:
        """Where a list holds enough of each agent, the first read of each is answered from it.

        A second read means that the agent may have changed, so that one goes to the workspace.
        """
        agents = self.workspace.agents
        with self._lock:
            is_first = agent_id not in self._observed
            self._observed.add(agent_id)
        rules = agents.capabilities
        is_listed = rules.lists_whole or (rules.lists_digests and self._many)
        listed = self.everyone().observe if is_first and is_listed else None
        return listed or agents.observe

    def _next_round(self) -> None:
        if self._waiting and self._waiting >= self._deploying:
            self._lists.clear()
            self._observed.clear()
            self._waiting, self._round = 0, self._round + 1
            self._lock.notify_all()

    def _listing(self, name: str | None, archived: bool) -> Task[Listing]:
        read = partial(self.workspace.agents.list, name=name, archived=archived)
        return self._once(self._lists, (name, archived), read)

    def _once(self, made: dict[object, Task[Any]], key: object, read: Callable[[], T]) -> Task[T]:
        with self._lock:
            if key not in made:
                made[key] = Task(read)
            return made[key]
