"""An agent as a project wants it, and as a workspace holds it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, Protocol, TypeVar

from dago_cli.core.deploys import Deploy
from dago_cli.core.fields import Settings
from dago_cli.core.files import Files, digest_json
from dago_cli.core.identity import Mark
from dago_cli.core.model_settings import PREFIX, ModelSettings
from dago_cli.core.oauth import Login
from dago_cli.core.rollouts import Rollout
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.core.state import State, file_digests, remote_digests, setting_digest, setting_digests
from dago_cli.core.subagents import parse_subagent, subagent_names
from dago_cli.core.urls import hide_url_secrets

_NO_TIME = datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class AgentSpec:
    """The settings and managed files that an agent should have, files under their remote paths."""

    settings: Settings
    files: Files = field(repr=False)
    schedules: tuple[Schedule, ...] = field(default=(), kw_only=True)  # in the order of their names
    # Set where this is what the agent held at a revision, which a service can restore exactly.
    revision: str | None = field(default=None, kw_only=True, compare=False)

    @property
    def digest(self) -> str:
        settings = setting_digests(self.settings, self.settings)
        return digest_json([file_digests(self.files), settings, *map(astuple, self.schedules)])


def model_settings_by_file(spec: AgentSpec) -> dict[str, ModelSettings]:
    """What the agent and each subagent set themselves, by the path of their agent.json."""
    found = {"agent.json": ModelSettings.read(spec.settings, PREFIX)}
    for name in subagent_names(spec.files):
        text = spec.files[f"subagents/{name}/AGENTS.md"].decode(errors="replace")
        found[f"subagents/{name}/agent.json"] = parse_subagent(text).model_settings
    return found


@dataclass(frozen=True, kw_only=True)
class AgentSummary:
    """An agent as a list shows it. `raw` is the workspace's own JSON, for showing it."""

    id: str
    settings: Settings
    mark: Mark | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None
    archived: bool = False
    locked: bool = False  # an admin of the workspace has stopped it from running
    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def name(self) -> str:
        return str(self.settings.get("name", ""))


Agent = TypeVar("Agent", bound=AgentSummary)


def oldest_first(agents: Iterable[Agent]) -> list[Agent]:
    return sorted(agents, key=lambda agent: (agent.created_at or _NO_TIME, agent.id))


Observer = Callable[[str, AgentSpec | None], "Observed"]

Healths = Callable[[Sequence[str]], Mapping[str, "Health | None"]]


class Listing(tuple[AgentSummary, ...]):
    """A list of agents. `complete` is False if the workspace may hold some that it left out."""

    complete: bool
    observe: Observer | None  # as `Agents.observe`, but from this list, where it has whole agents
    health: Healths | None  # as `Agents.health`, with one read for several agents

    def __new__(
        cls,
        agents: Iterable[AgentSummary] = (),
        complete: bool = True,
        observe: Observer | None = None,
        health: Healths | None = None,
    ) -> Listing:
        self = super().__new__(cls, agents)
        self.complete, self.observe, self.health = complete, observe, health
        return self


class Token(Protocol):
    """What a provider keeps from a read, in order to write on top of it."""

    @property
    def fingerprint(self) -> str:
        """A digest of all that a plan rests on, and of nothing else. Saved plans hold it."""


@dataclass(frozen=True, kw_only=True)
class Observed(AgentSummary):
    """All that a plan needs to know of an agent. dago's own records are not among `settings`."""

    revision: str  # the workspace's own, which changes with every write
    files: Files = field(repr=False)  # only those that dago manages
    token: Token = field(repr=False, compare=False)
    baseline: State | None = None  # what dago last left there; empty if the record of it is lost
    deploys: Sequence[Deploy] = ()  # newest first; at least the latest ten
    unmerged: tuple[str, ...] = ()  # files and settings in the baseline that no project has seen
    schedules: tuple[Schedule, ...] = ()  # as dago last deployed them, whatever is live
    # Gives what `Schedules.list` would, where one read serves many agents.
    live_schedules: Callable[[], Sequence[LiveSchedule]] | None = field(default=None, compare=False)
    chosen: frozenset[str] = frozenset()  # settings that the service fills in by itself
    notes: tuple[str, ...] = ()  # why dago's records need writing, even if nothing else does
    verbatim: bool = False  # the service never touches up a file by itself
    edit_id: str | None = None  # the revision of an outside edit, where the service names those
    rollouts: tuple[Rollout, ...] = ()  # the one that runs, and the latest that were aborted

    @property
    def running(self) -> Rollout | None:
        return next((rollout for rollout in self.rollouts if rollout.state == "running"), None)

    @property
    def latest(self) -> Deploy | None:
        return self.deploys[0] if self.deploys else None

    @property
    def latest_id(self) -> str | None:
        return self.deploys[0].id if self.deploys else None

    @property
    def live_revision(self) -> str:
        """The revision that commands show: the id of the latest edit or deploy."""
        return self.edit_id or self.latest_id or self.revision

    def has(self, deploy_id: str) -> bool:
        return any(deploy.id == deploy_id for deploy in self.deploys)

    def digests(self, base: State) -> Mapping[str, str | None]:
        """The digests of its files, to be compared with that state."""
        return file_digests(self.files) if self.verbatim else remote_digests(self.files, base)

    def was_edited(self, key: str, base: State) -> bool:
        """Whether someone changed this setting since the agent was in that state."""
        if key not in base.settings and key in self.chosen:
            return False
        return setting_digest(self.settings, key) != base.setting(key)


class ServerHealth(NamedTuple):
    url: str
    ok: bool
    error: str | None = None
    login: Login | None = None


@dataclass(frozen=True)
class Health:
    """Whether an agent can run."""

    ok: bool
    servers: tuple[ServerHealth, ...] = ()
    problems: tuple[str, ...] = ()  # what else stops it, such as its model or its backend
    hints: tuple[str, ...] = ()  # what only this machine lacks, which is no failure
    # It is apart from `ok`, which a deploy's checks need, so that it never blocks the cure.
    day_spent: bool = False

    @property
    def faults(self) -> list[str]:
        """The problems, and one sentence for each server that is not well."""
        return [*self.problems] + [
            hide_url_secrets(f"{server.url} - {server.error or 'it failed its check'}")
            for server in self.servers
            if not server.ok
        ]
