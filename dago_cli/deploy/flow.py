"""One deploy from start to end: find, plan, check, write, confirm."""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from typing import NamedTuple

from dago_cli.core.agent import Health, RemoteAgent
from dago_cli.core.errors import DagoError, NotFoundError, RefusedError, WorkspaceError
from dago_cli.deploy import pacing
from dago_cli.deploy.create import Creator
from dago_cli.deploy.find import Finder, Found, Warn
from dago_cli.deploy.plan import Plan, check_safety
from dago_cli.deploy.preview import start_planner
from dago_cli.deploy.record import Origin, origin_of
from dago_cli.deploy.state import content_digest
from dago_cli.deploy.survey import Survey
from dago_cli.deploy.update import Applied, Updater
from dago_cli.project.model import Project
from dago_cli.system.tasks import Task
from dago_cli.workspace.agents import Agents

_LOOKS = 30


class Options(NamedTuple):
    overwrite: bool = False
    reset: bool = False
    health: bool = True
    review: Callable[[Plan], None] = lambda plan: None  # sees each plan before it is applied
    confirm: Callable[[str], bool] = lambda question: False


@dataclass(frozen=True)
class Deployed:
    applied: Applied
    url: str | None
    health: Health | None = None  # None: not asked for, or not available

    @property
    def agent_id(self) -> str:
        return self.applied.agent.id

    @property
    def revision(self) -> str:
        return self.applied.agent.revision

    @property
    def changed(self) -> bool:
        return self.applied.deploy_id is not None

    @property
    def plan(self) -> Plan:
        return self.applied.plan


# A deploy pauses wherever it needs a newer list of agents, so that many can share one.
# It yields how long it has been waiting: 0 for not at all, then 1, 2 and so on.
Steps = Generator[int, None, Deployed]


def deploy_project(project: Project, survey: Survey, options: Options, warn: Warn) -> Deployed:
    steps = deploy_steps(project, survey, options, warn)
    while True:
        try:
            waited = next(steps)
        except StopIteration as end:
            deployed: Deployed = end.value
            return deployed
        look_again(survey, waited)


def look_again(survey: Survey, waited: int) -> None:
    if waited:
        pacing.pause(waited)
    survey.look_again()


def deploy_steps(project: Project, survey: Survey, options: Options, warn: Warn) -> Steps:
    # A deploy may look several times; the cache gives each warning once.
    return (yield from _Run(project, survey, options, cache(warn)).steps())


class _Run:
    def __init__(self, project: Project, survey: Survey, options: Options, warn: Warn) -> None:
        if options.reset and project.agent_id:
            raise DagoError(
                "--reset makes a new agent, but agent.json names one in agent_id.",
                hint="Remove agent_id and change extras.dago_deployment_id first.",
                code="reset_refused",
            )
        self.project, self.options, self.warn = project, options, warn
        self.finder = finder = Finder(project, survey, warn)
        self.creator = Creator(finder)
        self.content = content_digest(project.spec)
        self.draft = start_planner(project, finder)
        self.provenance: Task[Origin] | None = None
        self.health: dict[str, Task[Health | None]] = {}  # by agent id
        self.updater = Updater(
            finder.agents, self.plan, self.origin, warn, options.overwrite, self.ask_health
        )
        self.read_ahead()

    def read_ahead(self) -> None:
        """The pin tells what will likely be needed, so that goes out with the first reads."""
        pin = self.finder.pin
        if pin.agent_id is None or self.finder.survey.workspace.target.is_local:
            return
        if pin.content == self.content:
            self.ask_health(pin.agent_id)
        else:
            self.updater.read_ahead(pin.agent_id)
            self.provenance = Task(self.prepare)

    def prepare(self) -> Origin:
        """The local work of a write, done while the first reads are waited for."""
        origin = origin_of(self.project, "deploy")
        import_module("filelock")  # for the pin
        return origin

    def origin(self) -> Origin:
        """Asked for just before a write, which outdates any health read so far."""
        self.health.clear()
        self.provenance = self.provenance or Task(lambda: origin_of(self.project, "deploy"))
        return self.provenance.result()

    def ask_health(self, agent_id: str) -> None:
        if self.options.health and agent_id not in self.health:
            self.health[agent_id] = Task(lambda: self.finder.agents.health(agent_id))

    def steps(self) -> Steps:
        waited = 0
        for _ in range(_LOOKS):
            pending = self.create_is_pending()
            found = self.finder.find(thorough=pending)
            if pending and not self.creator.settle(found):
                waited += 1
            elif found.agent is None:
                self.finder.review(found, reset=self.options.reset)
                answered = self.creator.send(self.plan(None), self.origin())
                waited = 0 if answered else waited + 1
            elif applied := self.apply(found, found.agent):
                return self.finish(applied)
            yield waited
        raise WorkspaceError(
            "Gave up: the agents that carry this project's identity keep changing.",
            hint="Run `dago doctor --online` to see them.",
        )

    def create_is_pending(self) -> bool:
        pin = self.finder.pin
        ours = pin.project_key == self.finder.identity.key
        return bool(pin.create_nonce) and ours and not self.project.agent_id

    def plan(self, agent: RemoteAgent | None) -> Plan:
        plan = self.draft(agent)
        self.options.review(plan)
        check_safety(plan, overwrite=self.options.overwrite)
        return plan

    def apply(self, found: Found, agent: RemoteAgent) -> Applied | None:
        """None if the agent vanished meanwhile."""
        self.finder.review(found)
        if created := self.creator.outcome(agent):
            return created
        if self.options.reset and not self.create_is_pending():
            raise DagoError(
                f"--reset needs a new id first: the agent {agent.id} carries the present one.",
                hint="Change extras.dago_deployment_id in agent.json, or deploy without --reset.",
                code="reset_refused",
            )
        if self.project.agent_id and self.finder.pin.approved_agent_id != agent.id:
            question = f"Deploy to {agent.name} ({agent.id}), which agent.json names as agent_id?"
            if not self.options.confirm(question):
                raise RefusedError(f"Not confirmed: {question}", code="confirmation_needed")
        try:
            return self.updater.apply(agent)
        except NotFoundError:
            return None

    def finish(self, applied: Applied) -> Deployed:
        agent, agents = applied.agent, self.finder.agents
        self.ask_health(agent.id)
        earlier = self.finder.pin.last_deployed_at
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.finder.pins.save(
            replace(
                self.finder.pins.blank,
                agent_id=agent.id,
                revision=agent.revision,
                last_deployed_at=now if applied.deploy_id else earlier or now,
                project_key=self.finder.identity.key,
                content=self.content,
                approved_agent_id=self.project.agent_id,
            )
        )
        asked = self.health.get(agent.id)
        health = read_health(agents, agent.id, self.warn, asked) if asked else None
        return Deployed(applied, agents.link(agent.id), health)


def read_health(
    agents: Agents, agent_id: str, warn: Warn, early: Task[Health | None] | None = None
) -> Health | None:
    """The deploy is done whatever this finds, so it only warns."""
    try:
        return early.result() if early else agents.health(agent_id)
    except DagoError as error:
        warn(f"Could not read the agent's health. {error.message}")
        return None
