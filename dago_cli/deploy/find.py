"""Finding the project's agent, from any machine."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from dago_cli.core import fields
from dago_cli.core.agent import AgentSummary, RemoteAgent
from dago_cli.core.errors import DagoError, NotFoundError, RefusedError
from dago_cli.deploy.identity import Identity, identify, is_marked
from dago_cli.deploy.manifest import read_manifest
from dago_cli.deploy.pins import Pin, PinFile
from dago_cli.deploy.survey import Survey
from dago_cli.project.model import ProjectRef
from dago_cli.project.overlays import overlay_file
from dago_cli.system.tasks import Task, each
from dago_cli.workspace.agents import Agents
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.listing import is_complete

Warn = Callable[[str], None]


class Found(NamedTuple):
    agent: RemoteAgent | None
    others: tuple[AgentSummary, ...] = ()  # they carry the identity too
    pinned: RemoteAgent | None = None  # what the pin names, whether or not it is ours
    unlisted: bool = False  # only the pin leads to the agent


class Finder:
    """One project's search in one workspace."""

    def __init__(self, ref: ProjectRef, survey: Survey, warn: Warn) -> None:
        self.ref = ref
        self.survey = survey
        self.warn = warn
        self.identity: Identity = identify(ref, survey.workspace.target)
        self.pins = PinFile(ref, survey.workspace.target, warn)

    @property
    def agents(self) -> Agents:
        return self.survey.workspace.agents

    @property
    def pin(self) -> Pin:
        return self.pins.pin

    def find(self, *, thorough: bool = False) -> Found:
        """Try agent_id or the pin, then the name, then everything. The oldest carrier wins."""
        known_id = self.ref.agent_id or self.pin.agent_id
        reading = Task(lambda: read_if_there(self.agents, known_id))
        # The pinned agent counts even without its markers: it is listed, whoever's it is.
        candidates = [
            agent
            for agent in self.survey.named(self.ref.name)
            if agent.id == known_id or self.identity.is_on(agent)
        ]
        known = reading.result()
        if self.ref.agent_id:
            self._require_declared(known)
        renamed = known is not None and known.name != self.ref.name
        if thorough or renamed or not self.identity.carriers([*candidates, *_listed(known)]):
            candidates += self.survey.everyone()
        listed = {agent.id for agent in candidates}
        # The direct read is newer than any list, so it alone speaks for its agent.
        candidates = [agent for agent in candidates if agent.id != known_id] + _listed(known)
        carriers = self.identity.carriers(candidates) or self._archived_carriers()
        if self.ref.agent_id:
            return Found(known, tuple(a for a in carriers if a.id != known_id), known)
        for index, summary in enumerate(carriers):
            agent = known if summary.id == known_id else read_if_there(self.agents, summary.id)
            # A list that lags can show markers that have since become another project's.
            if agent is not None and (self.identity.is_on(agent) or not is_marked(agent)):
                unlisted = agent.id not in listed and not agent.archived
                return Found(agent, tuple(carriers[index + 1 :]), known, unlisted)
        return Found(None, (), known)

    def locate(self, *, thorough: bool = False) -> RemoteAgent | None:
        """Find, and say what is amiss. None means that it is safe to create the agent."""
        found = self.find(thorough=thorough)
        self.review(found)
        return found.agent

    def require(self) -> RemoteAgent:
        found = self.find()
        if found.agent is None:
            self._check_pin(found.pinned)
            env = self.identity.flag
            raise NotFoundError(
                f"{self.ref.name} is not deployed to this workspace.",
                hint=f"Run `dago deploy{env}` first, or choose another workspace with -w.",
                code="not_deployed",
            )
        self.review(found)
        return found.agent

    def review(self, found: Found, *, reset: bool = False) -> None:
        """Report duplicates, and refuse where a create would leave an earlier agent behind."""
        if found.agent is None:
            if not reset or self.pin.project_key == self.identity.key:
                self._check_pin(found.pinned)
            self._check_namesakes()
            if self.pin.agent_id and found.pinned is None and not reset:
                self.warn(f"The agent {self.pin.agent_id}, deployed from here, no longer exists.")
            return
        if found.agent.archived:
            self.warn(f"The agent {found.agent.id} is archived. Restore it in LangSmith to use it.")
        if found.unlisted:
            self.warn_unlisted(found.agent)
        name = self.survey.workspace.target.name
        for other in found.others:
            self.warn(
                f"The agent {other.id} is a duplicate: it carries this project's identity too, "
                f"and dago uses {found.agent.id}. Once nobody needs it or its threads, run:\n"
                f"    dago agents delete {other.id}{f' -w {name}' if name else ''}"
            )

    def warn_unlisted(self, agent: AgentSummary) -> None:
        file = overlay_file(self.ref.env) if self.ref.env else "agent.json"
        self.warn(
            f"The workspace does not list the agent {agent.id} for this key, so another machine "
            f"would not find it and would make a second. Put its id in {file} as agent_id."
        )

    def _archived_carriers(self) -> list[AgentSummary]:
        archived = self.survey.everyone(archived=True)
        if not is_complete(archived):
            archived = [*archived, *self.survey.named(self.ref.name, archived=True)]
        return self.identity.carriers(archived)

    def _require_declared(self, agent: RemoteAgent | None) -> None:
        declared = self.ref.agent_id
        if agent is None:
            raise NotFoundError(
                f"agent.json names the agent {declared}, which is not in this workspace.",
                hint="Check the workspace, or remove agent_id to find or create the agent anew.",
            )
        if not self.identity.is_on(agent):
            raise RefusedError(
                f"agent.json names the agent {declared} ({agent.name}), "
                "which does not carry this project's identity.",
                hint="It belongs to another project, so correct or remove agent_id."
                if is_marked(agent)
                else f"Run `dago adopt{self.identity.flag}` to bind it to this project.",
                code="not_adopted",
            )

    def _check_pin(self, pinned: RemoteAgent | None) -> None:
        key = self.pin.project_key
        if (key and key != self.identity.key) or (pinned and is_marked(pinned)):
            was = pinned.settings.get(fields.DEPLOYMENT_ID) if pinned else self.pin.project_identity
            raise DagoError(
                "extras.dago_deployment_id has changed since this folder was last deployed, "
                "and no agent carries the new one.",
                hint=f"Put the old id{f', {was},' if was else ''} back to keep the agent, "
                f"or run `dago deploy{self.identity.flag} --reset` to make a new one.",
                code="identity_changed",
            )
        if pinned:
            raise _unbound(pinned, self.identity, "This folder was last deployed to")

    def _check_namesakes(self) -> None:
        everyone = self.survey.everyone()
        if not is_complete(everyone):
            self.warn(
                "This workspace has more agents than it will list. If this one exists under "
                "another name, dago cannot see it: put its id in agent.json as agent_id."
            )
        listed = {agent.id: agent for agent in [*everyone, *self.survey.named(self.ref.name)]}
        namesakes = [a.id for a in listed.values() if a.name == self.ref.name and not is_marked(a)]
        ours = (self.identity.deployment_id, self.identity.environment)
        for agent in filter(None, each(lambda id_: read_if_there(self.agents, id_), namesakes)):
            manifest = read_manifest(agent.tree)
            if manifest and (manifest.deployment_id, manifest.environment) == ours:
                raise _unbound(agent, self.identity, "This project was deployed to")
            self.warn(
                f"Another agent is already named {agent.name}. To take it over, in place of "
                f"making a new one, run:\n    dago adopt {agent.id}{self.identity.flag}"
            )


def require_agent(ref: ProjectRef, workspace: Workspace) -> RemoteAgent:
    return Finder(ref, Survey(workspace), lambda message: None).require()


def carriers(ref: ProjectRef, workspace: Workspace) -> list[AgentSummary]:
    """Every agent with the project's identity, the one in use first."""
    found = Finder(ref, Survey(workspace), lambda message: None).find(thorough=True)
    return [*_listed(found.agent), *found.others]


def read_if_there(agents: Agents, agent_id: str | None) -> RemoteAgent | None:
    try:
        return agents.get(agent_id) if agent_id else None
    except NotFoundError:
        return None


def _listed(agent: AgentSummary | None) -> list[AgentSummary]:
    return [agent] if agent else []


def _unbound(agent: RemoteAgent, identity: Identity, history: str) -> RefusedError:
    return RefusedError(
        f"{history} the agent {agent.id} ({agent.name}), which does not carry the project's "
        "identity. Going on would make a second agent.",
        hint=f"To keep that agent, run:\n    dago adopt {agent.id}{identity.flag}",
        code="not_adopted",
    )
