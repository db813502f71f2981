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
    Settings,
)
from dago_cli.core.identity import Identity, Mark


def markers_of(identity: Identity) -> dict[str, str]:
    markers = {DEPLOYMENT_ID: identity.deployment_id, DEPLOYMENT_KEY: identity.key}
    return markers | ({ENVIRONMENT: identity.environment} if identity.environment else {})


def read_mark(settings: Settings) -> Mark | None:
    keys = (DEPLOYMENT_ID, ENVIRONMENT, DEPLOYMENT_KEY, CREATE_NONCE)
    deployment_id, environment, key, nonce = (settings.get(key) or None for key in keys)
    return Mark(deployment_id, environment, key, nonce) if deployment_id or key else None


def without_markers(settings: Settings) -> Settings:
    return {key: value for key, value in settings.items() if key not in MARKERS}


def summarise(agent: AgentSummary) -> AgentSummary:
    return replace(agent, settings=without_markers(agent.settings), mark=read_mark(agent.settings))
