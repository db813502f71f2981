"""Agents that only their owner's key lists, and that any other key would make again."""

from __future__ import annotations

from dago_cli.core.agent import AgentSummary, Observed, oldest_first
from dago_cli.core.errors import AuthError, RefusedError
from dago_cli.core.fields import Settings
from dago_cli.deploy.site import Site
from dago_cli.project.model import Project
from dago_cli.project.overlays import overlay_file

_VISIBILITY = "permissions.visibility"


def find_private(site: Site) -> Observed | None:
    """The project's agent among other people's private ones. Raises if this key cannot read it."""
    name, listing = site.ref.name, site.survey.private()
    agents = [*listing, *(() if listing.complete or not listing else site.survey.private(name))]
    for summary in oldest_first({agent.id: agent for agent in agents}.values()):
        is_marked = site.identity.matches(summary.mark)
        if not (is_marked or (summary.mark is None and summary.name == name)):
            continue
        agent = _read(site, summary)
        if agent and site.identity.matches(agent.mark):
            return agent
        if agent is None and is_marked:
            raise RefusedError(
                f"This project is deployed already, as the private agent {summary.id}, which this "
                "key cannot read. Going on would make a second agent.",
                hint="Ask its owner to share it with you for writing, or to deploy with "
                f'{_VISIBILITY} set to "tenant". Then commit {_id_line(site, summary)}',
                code="private_agent",
            )
        if agent is None:
            site.warn(
                f"Someone else's private agent {summary.id} is named {name} too, and this key "
                "cannot tell whether it is this project's. If it is, ask its owner to share it."
            )
    return None


def warn_if_unchecked(site: Site) -> None:
    """Before a create."""
    is_private = isinstance(site.ref, Project) and _is_private(site, site.ref.spec.settings)
    if is_private and not site.survey.private().complete:
        site.warn(
            "This project's agent is private, and this key cannot list other people's. If someone "
            f"has deployed it already, a deploy makes a second: put its id in {id_file(site)} "
            "as agent_id."
        )


def warn_of_new_private(site: Site, agent: AgentSummary) -> None:
    if _is_private(site, agent.settings):
        site.warn(
            "The agent is private, so a teammate's or CI's key does not see it and would make a "
            f"second. Share it with them, and commit {_id_line(site, agent)}"
        )


def id_file(site: Site) -> str:
    """Where `agent_id` belongs: an environment does not inherit it."""
    return overlay_file(site.ref.env) if site.ref.env else "agent.json"


def _is_private(site: Site, settings: Settings) -> bool:
    return site.agents.capabilities.hides_private and settings.get(_VISIBILITY) == "user"


def _id_line(site: Site, agent: AgentSummary) -> str:
    return f'this line in {id_file(site)}:\n    "agent_id": "{agent.id}"'


def _read(site: Site, agent: AgentSummary) -> Observed | None:
    try:
        return site.observe(agent.id)
    except AuthError as error:
        if error.status != 403:
            raise
        return None
