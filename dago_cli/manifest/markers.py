"""dago's entries in an agent's `extras`, which let a list show whose agent it is."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.core.agent import AgentSummary
from dago_cli.core.fields import (
    CREATE_NONCE,
    DEPLOYMENT_ID,
    DEPLOYMENT_KEY,
    ENVIRONMENT,
    MARKERS,
    REPOSITORY,
    Settings,
)
from dago_cli.core.identity import Identity, Mark


def markers_of(identity: Identity) -> dict[str, str]:
    markers = {
        DEPLOYMENT_ID: identity.deployment_id,
        DEPLOYMENT_KEY: identity.key,
        ENVIRONMENT: identity.environment,
        REPOSITORY: identity.repository,
    }
    return {key: value for key, value in markers.items() if value}


def read_mark(settings: Settings) -> Mark | None:
    keys = (DEPLOYMENT_ID, ENVIRONMENT, DEPLOYMENT_KEY, CREATE_NONCE, REPOSITORY)
    deployment_id, environment, key, nonce, repository = (settings.get(k) or None for k in keys)
    mark = Mark(deployment_id, environment, key, nonce, repository=repository)
    return mark if deployment_id or key else None


def without_markers(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key not in MARKERS}


def summarise(agent: AgentSummary) -> AgentSummary:
    return replace(agent, settings=without_markers(agent.settings), mark=read_mark(agent.settings))
