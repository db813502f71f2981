"""What every workspace can do with agents, and what some can tell of their past."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from dago_cli.core.agent import AgentSpec, AgentSummary, Health, Listing, Observed
from dago_cli.core.change import Change, EarlierVersion, Lowered
from dago_cli.core.deploys import Deploy, HistoryEntry

Warn = Callable[[str], None]


class Capabilities(NamedTuple):
    """The rules of one service, for the code that must not know which service it is."""

    required: frozenset[str] = frozenset({"name"})  # settings that an agent cannot be without
    fixed: frozenset[str] = frozenset()  # settings that cannot change once the agent exists
    deletes_threads: bool = False  # retiring an agent takes its threads too
    archives: bool = False  # retiring an agent archives it for good, and deletes nothing
    hides_marks: bool = False  # a list may leave out the mark of an agent that has one
    hides_private: bool = False  # a private agent is listed only for its owner's key
    subagents_inherit: bool = True  # one without a tools.json has the agent's tools
    lists_whole: bool = False  # a list has all of every agent, and cannot be narrowed by name
    lists_digests: bool = False  # a list has enough to plan with, so many deploys share one
    lists_tools: bool = True  # False: dago asks a server itself, and only when told to
    calls_unregistered: bool = False  # it calls any server, and registering only adds a token
    starts_commands: bool = True  # False: it reaches MCP servers by URL only
    needs_registering: Callable[[str], bool] = lambda url: True  # False for a built-in server


class Agents(Protocol):
    """A workspace's agents.

    Safe to call from several threads.

    A write that changed nothing because the agent had moved on raises ConflictError. One that may
    or may not have been applied raises OutcomeUnknownError. The caller observes again after both.
    """

    @property
    def capabilities(self) -> Capabilities: ...

    def lower(self, spec: AgentSpec, agent: Observed | None) -> Lowered:
        """What the agent, or a new one, would hold for this spec. It makes no request."""

    def list(self, *, name: str | None = None, archived: bool = False) -> Listing:
        """The active agents, or the archived ones. `name` is a case-blind substring."""

    def summary(self, agent_id: str) -> AgentSummary:
        """One agent, as a list would show it. Raises NotFoundError."""

    def describe(self, agent_id: str, *, files: bool) -> Mapping[str, Any]:
        """The workspace's own JSON for the agent, for showing it."""

    def observe(self, agent_id: str, expected: AgentSpec | None = None) -> Observed:
        """Raises NotFoundError. Content known to equal `expected` need not be downloaded."""

    def create(self, change: Change, nonce: str) -> Observed:
        """Ask once for a new agent whose mark has this nonce. `confirm` checks the result."""

    def apply(self, change: Change, warn: Warn) -> Observed:
        """Write the change on top of `change.before`, and confirm it."""

    def confirm(self, agent: Observed, change: Change, warn: Warn) -> Observed:
        """Finish a change that has reached the agent, and raise if any of it did not stick."""

    def record(self, agent: Observed, deploy: Deploy) -> Observed:
        """Replace the latest entry of the log with this one. It makes no entry in the history."""

    def withdraw(self, agent_id: str, created: Observed | None) -> bool:
        """Retire a duplicate, unless someone has changed it since its create. True if it is gone.

        `created` is the reply to that create, if one came.
        """

    def retire(self, agent_id: str) -> None:
        """Delete or archive the agent, if it exists."""

    def health(self, agent_id: str) -> Health | None:
        """None if the workspace does not report health."""

    def link(self, agent_id: str) -> str | None:
        """The agent's web page, if it has one."""


class History(Protocol):
    """An agent's past versions.

    Each method raises WorkspaceError where the service does not answer.
    """

    def entries(self, agent: Observed, *, limit: int | None = None) -> Sequence[HistoryEntry]:
        """Deploys and outside edits, newest first: all that can be read, or at least `limit`."""

    def of_deploy(self, agent: Observed, deploy: Deploy) -> EarlierVersion:
        """What the agent held after this deploy."""

    def at(self, agent: Observed, revision: str) -> EarlierVersion | None:
        """What it held at a revision from `entries`. None if the text names no single one."""
