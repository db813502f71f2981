"""Finding the project's agent, from any machine."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dago_cli.core.agent import AgentSummary, Observed, oldest_first
from dago_cli.core.errors import DagoError, NotFoundError, RefusedError
from dago_cli.core.hints import suggest
from dago_cli.deploy.context import DeployContext, not_deployed
from dago_cli.deploy.private_agents import find_private, id_file
from dago_cli.deploy.survey import MOST_READ_ON_SPEC
from dago_cli.project.model import ProjectRef
from dago_cli.system.tasks import Task
from dago_cli.workspace.base import Workspace


class Found(NamedTuple):
    agent: Observed | None
    others: tuple[AgentSummary, ...] = ()  # they carry the identity too
    pinned: Observed | None = None  # what the pin names, whether or not it is ours
    unlisted: bool = False  # only the pin leads to the agent


def find(context: DeployContext, *, thorough: bool = False, read_only: bool = False) -> Found:
    """Try agent_id or the pin, then the name, then everything. The oldest carrier wins."""
    found = _find_listed(context, thorough=thorough, read_only=read_only)
    if found.agent is None and context.workspace.confirm_api():
        context.survey.look_again()
        found = _find_listed(context, thorough=thorough, read_only=read_only)
        if found.agent is None:
            context.workspace.confirm_api()  # raises if those lists came from the fallback too
    if found.agent:
        return found
    private = find_private(context)
    return Found(private, (), found.pinned, unlisted=private is not None)


def _find_listed(context: DeployContext, *, thorough: bool, read_only: bool) -> Found:
    ref, survey = context.ref, context.survey
    known_id = ref.agent_id or context.pins.pin.agent_id
    reading = Task(lambda: context.observe(known_id))
    listed: Sequence[AgentSummary] = survey.named(ref.name)
    known = reading.result()
    if ref.agent_id:
        _require_declared(context, known)
    thorough |= known is not None and known.name != ref.name
    if thorough or not _carriers(context, [*listed, *_some(known)]):
        listed = [*listed, *survey.everyone()]
    # The direct read is newer than any list, so it alone speaks for its agent.
    candidates = [agent for agent in listed if agent.id != known_id] + _some(known)
    candidates += _uncover(context, candidates, known_id, thorough=thorough, read_only=read_only)
    carriers = _carriers(context, candidates) or _archived_carriers(context)
    if ref.agent_id:
        return Found(known, tuple(a for a in carriers if a.id != known_id), known)
    for index, summary in enumerate(carriers):
        agent = known if summary.id == known_id else context.observe(summary.id)
        # A list that lags can show a mark that has since become another project's.
        if agent is not None and (context.identity.matches(agent.mark) or agent.mark is None):
            if not (thorough or agent is known) and _may_be_a_stray(agent):
                return _find_listed(context, thorough=True, read_only=read_only)
            unlisted = not (agent.archived or any(other.id == agent.id for other in listed))
            return Found(agent, tuple(carriers[index + 1 :]), known, unlisted)
    return Found(None, (), known)


def locate(context: DeployContext, *, thorough: bool = False) -> Observed | None:
    """Find, for a command that only reads. None means that a deploy would create the agent."""
    found = find(context, thorough=thorough, read_only=True)
    review(context, found)
    return found.agent


def require(context: DeployContext) -> Observed:
    found = _find_reading_all(context)
    if found.agent is None:
        _check_pin(context, found.pinned)
        raise not_deployed(context.ref)
    review(context, found)
    if refusal := archived_refusal(context, found.agent):
        context.warn(f"{refusal.message} {refusal.hint}")
    return found.agent


def require_agent(ref: ProjectRef, workspace: Workspace) -> Observed:
    """The project's agent, with no warnings."""
    return require(DeployContext(ref, workspace, lambda message: None))


def all_carriers(context: DeployContext) -> list[AgentSummary]:
    """Every agent with the project's identity, the one in use first."""
    found = _find_reading_all(context, thorough=True)
    return [*_some(found.agent), *found.others]


def review(context: DeployContext, found: Found, *, reset: bool = False) -> None:
    """Report duplicates, and refuse where a create would leave an earlier agent behind."""
    pin = context.pins.pin
    if found.agent is None:
        if not reset or pin.project_key == context.identity.key:
            _check_pin(context, found.pinned)
        _warn_if_list_is_short(context)
        warn_of_namesakes(context, None, is_new=True)
        if pin.agent_id and found.pinned is None and not reset:
            context.warn(f"The agent {pin.agent_id}, deployed from here, no longer exists.")
        return
    if found.agent.name != context.ref.name:
        warn_of_namesakes(context, found.agent, is_new=False)
    if found.unlisted:
        warn_unlisted(context, found.agent)
    for other in found.others:
        context.warn(
            f"The agent {other.id} is a duplicate: it carries this project's identity too, "
            f"and dago uses {found.agent.id}. Once nobody needs it or its threads, run:\n"
            f"    {suggest('agents delete', other.id)}"
        )


def archived_refusal(context: DeployContext, agent: AgentSummary) -> RefusedError | None:
    """The refusal to deploy to an agent that someone has archived, and could restore."""
    if not agent.archived or context.agents.capabilities.archives:
        return None
    return RefusedError(
        f"The agent {agent.id} is archived.",
        hint="Restore it in the workspace. For a new agent, change extras.dago_deployment_id and "
        f"run `{suggest('deploy --reset')}`.",
        code="archived",
    )


def warn_unlisted(context: DeployContext, agent: AgentSummary) -> None:
    context.warn(
        f"The workspace does not list the agent {agent.id} for this key, so another machine "
        f"would not find it and would make a second. Put its id in {id_file(context)} as agent_id."
    )


def warn_of_namesakes(context: DeployContext, own: AgentSummary | None, *, is_new: bool) -> None:
    """Say which other agents have the name that a create or a rename takes."""
    name = context.ref.name
    listed = [agent for agent in context.survey.named(name) if agent.name == name]
    others = [agent for agent in listed if own is None or agent.id != own.id]
    unmarked = context.survey.with_marks([agent for agent in others if agent.mark is None])
    for agent in [*unmarked, *(agent for agent in others if agent.mark)]:
        if context.identity.matches(agent.mark):
            continue  # a duplicate, which has a warning of its own
        advice = "Change `name` in agent.json to tell the two apart."
        if is_new and agent.mark is None:
            adopt = suggest("adopt", agent.id)
            advice = f"To take it over, in place of making a new one, run:\n    {adopt}"
        elif agent.mark and agent.mark.deployment_id not in (None, context.ref.deployment_id):
            advice += f" If it is this project's, put its id {agent.mark.deployment_id} back."
        context.warn(f"Another agent, {agent.id}, is already named {name}. {advice}")


def _find_reading_all(context: DeployContext, *, thorough: bool = False) -> Found:
    """Like `find`, but before saying that there is no agent, read each one with no listed mark."""
    found = find(context, thorough=thorough, read_only=True)
    if found.agent or not context.agents.capabilities.hides_marks:
        return found
    unmarked = [agent for agent in context.survey.everyone() if agent.mark is None]
    carriers = _carriers(context, context.survey.with_marks(unmarked))
    agent = context.observe(carriers[0].id) if carriers else None
    return Found(agent, tuple(carriers[1:]), found.pinned) if agent else found


def _carriers(context: DeployContext, agents: Iterable[AgentSummary]) -> list[AgentSummary]:
    """The agents that carry this identity, the one that every machine picks first."""
    distinct = {agent.id: agent for agent in agents if context.identity.matches(agent.mark)}
    return sorted(oldest_first(distinct.values()), key=lambda agent: agent.archived)


def _may_be_a_stray(agent: Observed) -> bool:
    """Whether this could be a duplicate that a killed deploy made and never withdrew.

    Where a list shows no marks, a deploy can miss the real agent if that was renamed, and create
    another. Such a duplicate has one deploy in its log, because a second would have searched
    every agent first.
    """
    return agent.mark is not None and not agent.mark.listed and len(agent.deploys) == 1


def _uncover(
    context: DeployContext,
    agents: Sequence[AgentSummary],
    known_id: str | None,
    *,
    thorough: bool,
    read_only: bool,
) -> list[AgentSummary]:
    """Read the agents that may carry the identity although their list shows no mark.

    Namesakes are read unless a listed mark has answered. All the others are read only once a
    carrier proves that this workspace hides marks, or by a command that only reads.
    """
    carriers = _carriers(context, agents)
    if carriers and all(agent.mark and agent.mark.listed for agent in carriers):
        return []
    unmarked = [*{a.id: a for a in agents if a.mark is None and a.id != known_id}.values()]
    namesakes = context.survey.with_marks([a for a in unmarked if a.name == context.ref.name])
    if carriers or _carriers(context, namesakes):
        wanted = thorough
    else:
        wanted = read_only and context.agents.capabilities.hides_marks
    if not wanted:
        return namesakes
    if read_only:
        unmarked = oldest_first(unmarked)[-MOST_READ_ON_SPEC:]
    return namesakes + context.survey.with_marks(unmarked)


def _archived_carriers(context: DeployContext) -> list[AgentSummary]:
    archived: Sequence[AgentSummary] = (listing := context.survey.everyone(archived=True))
    if not listing.complete:
        archived = [*archived, *context.survey.named(context.ref.name, archived=True)]
    namesakes = [a for a in archived if a.mark is None and a.name == context.ref.name]
    if not any(agent.mark for agent in context.survey.everyone()):
        archived = context.survey.showing_marks(oldest_first(archived))
    return _carriers(context, [*archived, *context.survey.with_marks(namesakes)])


def _require_declared(context: DeployContext, agent: Observed | None) -> None:
    declared = context.ref.agent_id
    if agent is None:
        may_hide = context.agents.capabilities.hides_private
        raise NotFoundError(
            f"agent.json names the agent {declared}, which is not in this workspace.",
            hint=("If it is someone's private agent, ask them to share it. " if may_hide else "")
            + "Check the workspace, or remove agent_id to find or create the agent anew.",
        )
    if not context.identity.matches(agent.mark):
        raise RefusedError(
            f"agent.json names the agent {declared} ({agent.name}), "
            "which does not carry this project's identity.",
            hint="It belongs to another project, so correct or remove agent_id."
            if agent.mark and agent.mark.listed
            else f"Run `{suggest('adopt')}` to bind it to this project.",
            code="not_adopted",
        )


def _check_pin(context: DeployContext, pinned: Observed | None) -> None:
    pin = context.pins.pin
    is_anothers = pinned and pinned.mark and pinned.mark.listed
    if (pin.project_key and pin.project_key != context.identity.key) or is_anothers:
        was = pinned.mark.deployment_id if pinned and pinned.mark else pin.project_identity
        raise DagoError(
            "extras.dago_deployment_id has changed since this folder was last deployed, "
            "and no agent carries the new one.",
            hint=f"Put the old id{f', {was},' if was else ''} back to keep the agent, "
            f"or run `{suggest('deploy --reset')}` to make a new one.",
            code="identity_changed",
        )
    if pinned:
        raise RefusedError(
            f"This folder was last deployed to the agent {pinned.id} ({pinned.name}), which does "
            "not carry the project's identity. Going on would make a second agent.",
            hint=f"To keep that agent, run:\n    {suggest('adopt', pinned.id)}",
            code="not_adopted",
        )


def _warn_if_list_is_short(context: DeployContext) -> None:
    if not context.survey.everyone().complete:
        context.warn(
            "This workspace has more agents than it will list. If this one exists under "
            "another name, dago cannot see it: put its id in agent.json as agent_id."
        )


def _some(agent: AgentSummary | None) -> list[AgentSummary]:
    return [agent] if agent else []
