"""One project in one workspace: what every step of a deploy is given."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path

from dago_cli.core.agent import Health, Observed
from dago_cli.core.errors import DagoError, NotFoundError, RefusedError
from dago_cli.core.hints import suggest
from dago_cli.core.identity import Identity
from dago_cli.core.target import Target
from dago_cli.deploy.lost_id import missing_id
from dago_cli.deploy.pins import PinFile
from dago_cli.deploy.pulled import Pulled, read_pulled
from dago_cli.deploy.survey import Survey
from dago_cli.project.files.environments import env_hint, environment_names
from dago_cli.project.model import Environment, Project, ProjectRef
from dago_cli.providers.table import id_variable
from dago_cli.system.paths import shown_path
from dago_cli.system.tasks import Task
from dago_cli.workspace.agents import Agents, Warn
from dago_cli.workspace.base import Workspace

BREAK_GLASS = "In an emergency, `--break-glass REASON` deploys without this."


class DeployContext:
    """One project in one workspace, with its identity, its pin and the reads made so far.

    Making one raises if the project has no id, or may not use this workspace.
    """

    def __init__(
        self,
        ref: ProjectRef,
        where: Workspace | Survey,
        warn: Warn,
        *,
        earlier: DeployContext | DagoError | None = None,
    ) -> None:
        self.ref = ref
        self.survey = where if isinstance(where, Survey) else Survey(where)
        self.workspace = self.survey.workspace
        self.warn: Warn = cache(warn)  # a deploy may look several times, and warns once
        self.identity = identify(ref, self.workspace.target)
        self.survey.projects.add((self.identity.deployment_id, self.identity.environment))
        self._earlier = earlier
        self._health: dict[str, Task[Health | None]] = {}
        self._read_health = self.survey.health

    @classmethod
    def of_agent(cls, agent: Observed, workspace: Workspace, warn: Warn) -> DeployContext:
        """The context of an agent that dago deployed, where there is no checkout of its project."""
        if not (agent.mark and agent.mark.deployment_id):
            raise DagoError(
                f"The agent {agent.id} ({agent.name}) was not deployed by dago.",
                hint=f"In its project's folder, run `{suggest('adopt', agent.id)}`.",
                code="not_deployed",
            )
        env = Environment(agent.mark.environment) if agent.mark.environment else None
        ref = ProjectRef(
            root=Path(), name=agent.name, deployment_id=agent.mark.deployment_id, environment=env
        )
        context = cls(ref, workspace, warn)
        context.pulled = {}
        return context

    @property
    def project(self) -> Project:
        """The project with its files, which only some steps need."""
        assert isinstance(self.ref, Project)
        return self.ref

    @property
    def agents(self) -> Agents:
        return self.workspace.agents

    @cached_property
    def folder(self) -> str:
        """The project's folder, as the user would type it."""
        return shown_path(self.ref.root)

    @cached_property
    def pins(self) -> PinFile:
        return PinFile(self.ref, self.workspace.target, self.warn)

    @cached_property
    def pulled(self) -> Pulled:
        return read_pulled(self.ref.root)

    def earlier(self) -> DeployContext:
        """The same project in the environment that this one comes after."""
        assert self._earlier is not None
        if isinstance(self._earlier, DagoError):
            raise self._earlier
        return self._earlier

    def observe(self, agent_id: str | None) -> Observed | None:
        expected = self.ref.spec if isinstance(self.ref, Project) else None
        return self.survey.observe(agent_id, expected)

    def ask_health(self, agent_id: str) -> None:
        """Start reading the agent's health, for a later call of `health`."""
        if agent_id not in self._health:
            self._health[agent_id] = Task(partial(self._read_health, agent_id))

    def forget_health(self) -> None:
        """The agent is about to change, so what was read of it, alone or with others, is stale."""
        self._health.clear()
        self._read_health = self.agents.health

    def health(self, agent: Observed) -> Health | None:
        self.ask_health(agent.id)
        reported = health_of(self._health[agent.id], self.warn)
        return complete_health(reported, agent, self.workspace, self.ref.root)


def health_of(asked: Task[Health | None], warn: Warn) -> Health | None:
    """The health that was asked for, or None.

    The command has done its work whatever this finds, so a failure is only a warning.
    """
    try:
        return asked.result()
    except DagoError as error:
        warn(f"Could not read the agent's health. {error.message}")
        return None


def identify(ref: ProjectRef, target: Target) -> Identity:
    if ref.deployment_id is None:
        raise missing_id(ref)
    guard_workspace(ref, target)
    place = (target.endpoint, target.workspace_id)
    return Identity(ref.deployment_id, ref.env, *place, ref.policy.repository)


def env_is_missing(ref: ProjectRef) -> RefusedError | None:
    if ref.env or not ref.policy.require_env:
        return None
    return RefusedError(
        "dago.toml sets require_env, and no environment was named.",
        hint=env_hint(ref),
        code="env_required",
    )


def excluded_refusal(ref: ProjectRef) -> RefusedError | None:
    if not ref.excluded:
        return None
    place = f"out of {ref.env}" if ref.env else "from deploying without --env"
    return RefusedError(
        f'"deploy": false keeps this project {place}.',
        hint=f'To deploy it, set "deploy": true in agent{f".{ref.env}" if ref.env else ""}.json.',
        code="excluded",
    )


def not_deployed(ref: ProjectRef) -> NotFoundError:
    """The error for a project that has no agent here.

    Without --env, the agent that was meant is likely to be an environment's.
    """
    message = f"{ref.name} is not deployed to this workspace."
    hint = f"Run `{suggest('deploy')}` first, or choose another workspace with -w."
    if ref.env is None and (ref.policy.require_env or environment_names(ref)):
        message = f"No environment was named, and {ref.name} has no agent here without one."
        hint = env_hint(ref)
    return NotFoundError(message, hint=hint, code="not_deployed")


def guard_workspace(ref: ProjectRef, target: Target) -> None:
    expected = ref.environment.workspace_id if ref.environment else None
    if expected is None or expected.lower() == (target.workspace_id or "").lower():
        return
    actual = f"this is {target.workspace_id}" if target.workspace_id else "no workspace id is set"
    variable = id_variable(target)
    fix = f", or set {variable} to its id"
    if variable is None:
        actual, fix = f"this is the {target.name} one", ""
    elif target.name not in (None, target.provider):  # its id comes from the config alone
        key = f"workspaces.{target.name}.workspace_id"
        fix = f", or run `{suggest('config set', key, expected)}`"
    raise RefusedError(
        f"dago.toml keeps the environment {ref.env} to workspace {expected}, but {actual}.",
        hint=f"Choose that workspace with -w{fix}.",
        code="wrong_workspace",
    )


def complete_health(
    reported: Health | None, agent: Observed, workspace: Workspace, folder: Path
) -> Health | None:
    """The reported health, plus a misspelt provider and hints for this machine.

    LangSmith does not report a misspelt provider.
    """
    from dago_cli.runtime.models.providers import misspelt_provider

    # A service may know more providers than dago does, so only a near miss counts.
    typo = misspelt_provider(str(agent.settings.get("model") or ""))
    if typo and not (reported and reported.problems):
        return Health(False, reported.servers if reported else (), (f"{typo.message} {typo.hint}",))
    if reported is None:
        return None
    return replace(reported, hints=workspace.missing_here(agent.id, folder))
