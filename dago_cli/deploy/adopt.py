"""Giving a project an id, and binding it to an agent that already exists."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, RemoteAgent
from dago_cli.core.errors import RefusedError
from dago_cli.deploy import state
from dago_cli.deploy.find import Finder, Warn, read_if_there
from dago_cli.deploy.identity import Identity, guard_workspace, is_marked
from dago_cli.deploy.manifest import read_manifest
from dago_cli.deploy.pins import PinFile, all_pins
from dago_cli.deploy.plan import Plan, make_plan
from dago_cli.deploy.preview import refuse_copies
from dago_cli.deploy.pull import plan_merge
from dago_cli.deploy.pulled import baseline, read_pulled
from dago_cli.deploy.record import origin_of
from dago_cli.deploy.survey import Survey
from dago_cli.deploy.update import Updater
from dago_cli.ops.lookup import find_agent
from dago_cli.project.model import Project
from dago_cli.project.seen import Seen
from dago_cli.project.write import new_deployment_id, set_deployment_id
from dago_cli.workspace.base import Workspace


@dataclass(frozen=True)
class Adopted:
    deployment_id: str
    id_written: bool
    agent: RemoteAgent | None = None
    bound: bool = False  # False: there was no agent, or it was bound already


def adopt(
    project: Project,
    wanted: str | None,
    open_workspace: Callable[[], Workspace],
    *,
    confirm: Callable[[Plan], None],
    warn: Warn,
) -> Adopted:
    """`confirm` sees what the next deploy would change, and raises to leave all as it is."""
    on_disk = Seen(project.root, ["agent.json"])
    is_new = project.deployment_id is None
    deployment_id = project.deployment_id or new_deployment_id()
    adopted = Adopted(deployment_id, is_new)
    # With no agent in sight this needs neither a key nor the network.
    pinned_here = any(pin and pin.project_root == str(project.root) for _, pin in all_pins())
    if wanted or project.agent_id or pinned_here:
        workspace = open_workspace()
        if agent := _choose(project, wanted, workspace, warn):
            finder = Finder(replace(project, deployment_id=deployment_id), Survey(workspace), warn)
            return _bind(project, adopted, agent, finder, confirm, on_disk)
    if is_new:
        set_deployment_id(project.root, deployment_id, on_disk)
    return adopted


def _choose(
    project: Project, wanted: str | None, workspace: Workspace, warn: Warn
) -> RemoteAgent | None:
    guard_workspace(project, workspace.target)
    agents = workspace.agents
    if wanted:
        return agents.get(find_agent(agents, wanted).id)
    if project.agent_id:
        return agents.get(project.agent_id)
    pin = PinFile(project, workspace.target, warn).pin
    if pin.project_key and project.deployment_id is None:
        return None  # the id was removed on purpose, to get a new one
    agent = read_if_there(agents, pin.agent_id)
    if pin.agent_id and agent is None:
        warn(f"The agent {pin.agent_id}, deployed from here, no longer exists.")
    return agent


def _bind(
    project: Project,
    adopted: Adopted,
    agent: RemoteAgent,
    finder: Finder,
    confirm: Callable[[Plan], None],
    on_disk: Seen,
) -> Adopted:
    identity, survey = finder.identity, finder.survey
    _require_free(agent, identity)
    _require_unbound(project, agent, finder)
    refuse_copies(project, survey.copies_of(project))
    preview = make_plan(project.spec, identity, agent, {}, survey.rules)
    needed = not identity.is_on(agent) or preview.manifest is None
    if not (project.agent_id or agent.archived or _is_listed(agent, survey)):
        finder.warn_unlisted(agent)
    if needed:
        confirm(preview)
        # The id goes first: an agent that carried an id which no project has would be lost.
        if adopted.id_written:
            set_deployment_id(project.root, adopted.deployment_id, on_disk)
    # So does the pin: if the markers never arrive, it stops a deploy from making a second agent.
    if needed or finder.pin.agent_id != agent.id:
        blank = finder.pins.blank
        finder.pins.save(
            replace(blank, agent_id=agent.id, revision=agent.revision, project_key=identity.key)
        )
    if needed:
        agent = (
            Updater(
                finder.agents,
                lambda now: _plan_adoption(project, now, finder),
                lambda: origin_of(project, "adopt"),
                finder.warn,
            )
            .apply(agent)
            .agent
        )
    return replace(adopted, agent=agent, bound=needed)


def _is_listed(agent: RemoteAgent, survey: Survey) -> bool:
    return any(other.id == agent.id for other in survey.named(agent.name))


def _plan_adoption(project: Project, agent: RemoteAgent, finder: Finder) -> Plan:
    """Record the agent as it stands, and change nothing in it but the markers."""
    identity = finder.identity
    _require_free(agent, identity)
    settings = {key: agent.settings[key] for key in project.spec.settings if key in agent.settings}
    manifest = read_manifest(agent.tree)
    ours = (identity.deployment_id, identity.environment)
    markers: dict[str, str | None] = {fields.ENVIRONMENT: None, **identity.markers}
    plan = Plan(
        identity=identity,
        spec=AgentSpec(settings, state.managed_files(agent.tree)),
        agent=agent,
        manifest=manifest,
        settings=(),
        files=(),
        markers={key: mark for key, mark in markers.items() if agent.settings.get(key) != mark},
        notes=("The agent is bound to this project.",),
    )
    if manifest and (manifest.deployment_id, manifest.environment) == ours:
        # It only lost its markers. Keeping the last deploy's record keeps later edits as drift.
        return replace(plan, keeps_record=True, unmerged=manifest.unmerged)
    # The record lets a deploy replace what differs. A pull must still be able to take it.
    seen = baseline(agent, manifest, read_pulled(project.root))
    merge = plan_merge(project.spec, agent, seen)
    differing = (k for k in settings if settings[k] != project.spec.settings[k] and seen is None)
    return replace(plan, unmerged=tuple(dict.fromkeys([*differing, *merge.settings, *merge.files])))


def _require_free(agent: RemoteAgent, identity: Identity) -> None:
    if is_marked(agent) and not identity.is_on(agent):
        raise RefusedError(
            f"The agent {agent.id} ({agent.name}) is bound to another project or environment.",
            hint=f"To work on that project here, run `dago pull {agent.id} --dir NEW_FOLDER`.",
            code="bound_elsewhere",
        )


def _require_unbound(project: Project, agent: RemoteAgent, finder: Finder) -> None:
    rival = project.agent_id if project.agent_id != agent.id else None
    if rival is None and project.deployment_id and not finder.identity.is_on(agent):
        survey = finder.survey
        listed = [*survey.everyone(), *survey.named(project.name), *survey.everyone(archived=True)]
        rival = next((other.id for other in finder.identity.carriers(listed)), None)
    if rival:
        raise RefusedError(
            f"This project is already bound to the agent {rival}.",
            hint=f"To bind it to {agent.id} instead, first remove extras.dago_deployment_id and "
            "any agent_id from agent.json.",
            code="already_bound",
        )
