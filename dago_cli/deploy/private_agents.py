"""Agents that this key cannot list or read, and so would make a second time."""

from __future__ import annotations

from dago_cli.core.agent import AgentSummary, Observed, oldest_first
from dago_cli.core.errors import AuthError, RefusedError
from dago_cli.core.fields import Settings
from dago_cli.core.hints import suggest
from dago_cli.deploy.context import DeployContext
from dago_cli.project.files.overlays import overlay_file

_VISIBILITY = "permissions.visibility"


def find_private(context: DeployContext) -> Observed | None:
    """The project's agent among other people's private ones. Raises if this key cannot read it."""
    for summary in _candidates(context):
        agent = _read(context, summary)
        if agent and context.identity.matches(agent.mark):
            return agent
        if agent is None and summary.mark:
            raise RefusedError(
                f"This project is deployed already, as the private agent {summary.id}, which this "
                "key cannot read. Going on would make a second agent.",
                hint="Ask its owner to share it with you for writing, or to deploy with "
                f'{_VISIBILITY} set to "tenant". Then commit {_id_line(context, summary)}',
                code="private_agent",
            )
    return None


def unseen_refusal(context: DeployContext) -> RefusedError | None:
    """The refusal of a create, where the agent may exist already out of this key's sight."""
    name = context.ref.name
    if not context.survey.named(name).complete:
        cause = "This key cannot list all the agents that are shared with it"
    elif (
        _is_private(context, context.project.spec.settings)
        and not context.survey.private().complete
    ):
        cause = "This project's agent is private, and this key cannot list other people's"
    elif closed := [agent.id for agent in _candidates(context) if _read(context, agent) is None]:
        cause = f"The private agent {closed[0]} is named {name} too, and this key cannot read it"
    else:
        return None
    return RefusedError(
        f"{cause}. So dago cannot tell whether someone has deployed this project already.",
        hint=f"If someone has, have the agent shared with you, and put its id in "
        f"{id_file(context)} as agent_id. "
        f"If nobody has, `{suggest('deploy --reset')}` creates it.",
        code="may_exist",
    )


def warn_of_new_private(context: DeployContext, agent: AgentSummary) -> None:
    if _is_private(context, agent.settings):
        context.warn(
            "The agent is private, so a teammate's or CI's key does not see it and would make a "
            f"second. Share it with them, and commit {_id_line(context, agent)}"
        )


def id_file(context: DeployContext) -> str:
    """Where `agent_id` belongs: an environment does not inherit it."""
    return overlay_file(context.ref.env) if context.ref.env else "agent.json"


def _candidates(context: DeployContext) -> list[AgentSummary]:
    """Other people's agents that have the project's identity, or its name and no identity."""
    name, listing = context.ref.name, context.survey.private()
    agents = [*listing, *(() if listing.complete or not listing else context.survey.private(name))]
    return [
        agent
        for agent in oldest_first({agent.id: agent for agent in agents}.values())
        if context.identity.matches(agent.mark) or (agent.mark is None and agent.name == name)
    ]


def _is_private(context: DeployContext, settings: Settings) -> bool:
    return context.agents.capabilities.hides_private and settings.get(_VISIBILITY) == "user"


def _id_line(context: DeployContext, agent: AgentSummary) -> str:
    return f'this line in {id_file(context)}:\n    "agent_id": "{agent.id}"'


def _read(context: DeployContext, agent: AgentSummary) -> Observed | None:
    try:
        return context.observe(agent.id)
    except AuthError as error:
        if error.status != 403:
            raise
        return None
