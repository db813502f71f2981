"""Giving a project an id, and binding it to an agent that already exists."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dago_cli.core.agent import AgentSpec, Observed
from dago_cli.core.errors import RefusedError
from dago_cli.core.hints import suggest
from dago_cli.deploy.apply import apply_loop
from dago_cli.deploy.context import DeployContext, env_is_missing, guard_workspace
from dago_cli.deploy.find import all_carriers, warn_unlisted
from dago_cli.deploy.lost_id import committed_id, unless_taken
from dago_cli.deploy.pins import Pin, PinFile, all_pins
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.planner import plan_for, refuse_copies
from dago_cli.deploy.pull import plan_merge
from dago_cli.deploy.pulled import baseline
from dago_cli.deploy.survey import Survey
from dago_cli.deploy.write import Writer, origin_of
from dago_cli.ops.lookup import find_agent
from dago_cli.project.model import Project
from dago_cli.project.write.folder import new_deployment_id, set_deployment_id
from dago_cli.project.write.snapshot import FileSnapshot
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace


@dataclass(frozen=True)
class Adopted:
    deployment_id: str
    id_written: bool
    agent: Observed | None = None
    bound: bool = False  # False: there was no agent, or it was bound already


def adopt(
    project: Project,
    wanted: str | None,
    open_workspace: Callable[[], Workspace],
    *,
    confirm: Callable[[Plan], None],
    take_back: Callable[[str], bool],
    warn: Warn,
) -> Adopted:
    """Give the project an id if it has none, and bind it to the agent that is wanted or pinned.

    `confirm` sees what the next deploy would change, and raises to leave all as it is.
    `take_back` is offered the id that the project has lost, and says whether to use it again.
    """
    if refusal := env_is_missing(project):
        raise refusal
    on_disk = FileSnapshot(project.root, ["agent.json"])
    pins = [pin for _, pin in all_pins() if pin and pin.project_root == str(project.root)]
    # With no agent in sight this needs neither a key nor the network.
    workspace = open_workspace() if wanted or project.agent_id or pins else None
    agent = _choose(project, wanted, workspace, warn) if workspace else None
    deployment_id, is_new = project.deployment_id, project.deployment_id is None
    if deployment_id is None:
        lost = _lost_id(project, agent, workspace, pins)
        deployment_id = lost if lost and take_back(lost) else new_deployment_id()
    adopted = Adopted(deployment_id, is_new)
    if workspace and agent:
        context = DeployContext(replace(project, deployment_id=deployment_id), workspace, warn)
        return _bind(context, adopted, agent, confirm, on_disk)
    if is_new:
        set_deployment_id(on_disk, deployment_id)
    return adopted


def _lost_id(
    project: Project, chosen: Observed | None, workspace: Workspace | None, pins: Sequence[Pin]
) -> str | None:
    """The id that git, or an agent deployed from this folder, has for the project.

    Choosing an agent that does not carry it is a wish for a new id.
    """
    lost = committed_id(project)
    if lost is None and workspace:
        here = (pin for pin in pins if pin.endpoint == workspace.target.endpoint)
        pinned = (Survey(workspace).observe(pin.agent_id) for pin in here if pin.project_key)
        lost = unless_taken(project, map(_id_of, pinned))
    return lost if chosen is None or _id_of(chosen) == lost else None


def _id_of(agent: Observed | None) -> str | None:
    return agent.mark.deployment_id if agent and agent.mark else None


def _choose(
    project: Project, wanted: str | None, workspace: Workspace, warn: Warn
) -> Observed | None:
    guard_workspace(project, workspace.target)
    agents = workspace.agents
    if wanted:
        return agents.observe(find_agent(agents, wanted).id)
    if project.agent_id:
        return agents.observe(project.agent_id)
    pin = PinFile(project, workspace.target, warn).pin
    if pin.project_key and project.deployment_id is None:
        return None  # the project has lost its id, and that alone leads to the agent again
    agent = Survey(workspace).observe(pin.agent_id)
    if pin.agent_id and agent is None:
        warn(f"The agent {pin.agent_id}, deployed from here, no longer exists.")
    return agent


def _bind(
    context: DeployContext,
    adopted: Adopted,
    agent: Observed,
    confirm: Callable[[Plan], None],
    on_disk: FileSnapshot,
) -> Adopted:
    project, identity = context.project, context.identity
    _require_free(context, agent)
    _require_unbound(context, agent, has_new_id=adopted.id_written)
    refuse_copies(context)
    needed = not (identity.matches(agent.mark) and agent.deploys)
    listed = project.agent_id or agent.archived or _is_listed(context, agent)
    if not listed:
        warn_unlisted(context, agent)
    if needed:
        confirm(plan_for(context, project.spec, agent))
    # The id goes first: an agent that carried an id which no project has would be lost.
    if adopted.id_written:
        set_deployment_id(on_disk, adopted.deployment_id)
    # So does the pin: if the mark never arrives, it stops a deploy from making a second agent.
    if needed or context.pins.pin.agent_id != agent.id:
        pin = context.pins.blank._replace(agent_id=agent.id, revision=agent.revision)
        context.pins.save(pin._replace(project_key=identity.key))
    return replace(adopted, agent=_mark(context, agent) if needed else agent, bound=needed)


def _mark(context: DeployContext, agent: Observed) -> Observed:
    origin = origin_of(context.ref, "adopt")
    applied = apply_loop(
        Writer(context),
        agent,
        observe=lambda: context.agents.observe(agent.id),
        make_plan=lambda now: _plan_adoption(context, now),
        origin=lambda: origin,
    )
    return applied.agent


def _is_listed(context: DeployContext, agent: Observed) -> bool:
    return any(other.id == agent.id for other in context.survey.named(agent.name))


def _plan_adoption(context: DeployContext, agent: Observed) -> Plan:
    """Record the agent as it stands, and change nothing in it but the mark."""
    _require_free(context, agent)
    ours = context.agents.lower(context.project.spec, agent).spec
    settings = {key: agent.settings[key] for key in ours.settings if key in agent.settings}
    # The agent's content becomes the baseline, so a deploy may replace what differs from the
    # project. Marking that as unmerged lets a pull still bring it in.
    seen = baseline(agent, context.pulled)
    merge = plan_merge(ours, agent, seen)
    is_unknown = seen is None or not (seen.files or seen.settings)
    differing = (key for key in settings if settings[key] != ours.settings[key] and is_unknown)
    return Plan(
        identity=context.identity,
        spec=AgentSpec(settings, agent.files, schedules=agent.schedules),
        agent=agent,
        notes=("The agent is bound to this project.",),
        unmerged=tuple(dict.fromkeys([*differing, *merge.settings, *merge.files])),
    )


def _require_free(context: DeployContext, agent: Observed) -> None:
    if agent.mark is None or context.identity.matches(agent.mark):
        return
    problem = f"The agent {agent.id} ({agent.name}) is bound to another project or environment"
    if not agent.mark.listed:
        # A copy made in the workspace has the original's record, and is nobody's.
        context.warn(f"{problem}, unless it is a copy. Adopting it takes it from that project.")
        return
    pull = suggest("pull", agent.id, folder="NEW_FOLDER", env=None)
    hint = f"To work on that project here, run `{pull}`."
    if (theirs := _id_of(agent)) not in (None, context.identity.deployment_id):
        hint += f" If this is that project, set extras.dago_deployment_id to {theirs} again."
    raise RefusedError(f"{problem}.", hint=hint, code="bound_elsewhere")


def _require_unbound(context: DeployContext, agent: Observed, *, has_new_id: bool) -> None:
    rival = context.ref.agent_id if context.ref.agent_id != agent.id else None
    is_bound = agent.mark and agent.mark.listed and context.identity.matches(agent.mark)
    if not (rival or has_new_id or is_bound):
        search = DeployContext(replace(context.ref, agent_id=None), context.survey, context.warn)
        rival = next((other.id for other in all_carriers(search)), None)
    if rival and rival != agent.id:
        raise RefusedError(
            f"This project is already bound to the agent {rival}.",
            hint=f"To bind it to {agent.id} instead, first remove extras.dago_deployment_id and "
            "any agent_id from agent.json.",
            code="already_bound",
        )
