"""An agent's settings as one flat map, so that each can be compared and changed alone.

The keys are `name`, `description`, `model`, and dotted paths such as `backend.type`,
`backend.sandbox_config.scope`, `permissions.shared_users.read` and `extras.KEY`.
A setting that is not set is absent. In a map of changes, None clears it.
"""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from dago_cli.core import limits, model_settings
from dago_cli.core.documents import dig, section

Settings = Mapping[str, Any]

EXTRAS = "extras."
# Sentences about what an agent holds that no folder can. A project never has these.
SERVICE = "service."
SANDBOX = "backend.sandbox_config."
SCOPE = SANDBOX + "scope"
SHARED_USERS = "permissions.shared_users."

KNOWN = (
    "name",
    "description",
    "model",
    *(model_settings.PREFIX + key for key in model_settings.ModelSettings._fields),
    *(limits.PREFIX + name for name in limits.NAMES),
    "backend.type",
    SCOPE,
    SANDBOX + "snapshot_id",
    SANDBOX + "policy_ids",
    SANDBOX + "idle_ttl_seconds",
    SANDBOX + "delete_after_stop_seconds",
    "permissions.identity",
    "permissions.visibility",
    "permissions.tenant_access_level",
    SHARED_USERS + "read",
    SHARED_USERS + "run",
    SHARED_USERS + "update",
)

# What a workspace means when the setting is absent, and so what clearing it gives.
DEFAULTS: Settings = {
    "backend.type": "state",
    "permissions.identity": "personal",
    "permissions.visibility": "tenant",
    "permissions.tenant_access_level": "read",
}

# dago's own bookkeeping in `extras`. These are never part of an AgentSpec.
DEPLOYMENT_ID = EXTRAS + "dago_deployment_id"
ENVIRONMENT = EXTRAS + "dago_environment"
DEPLOYMENT_KEY = EXTRAS + "dago_deployment_key"
CREATE_NONCE = EXTRAS + "dago_create_nonce"
REPOSITORY = EXTRAS + "dago_repository"
STAMP = EXTRAS + "dago_deploy"
MARKERS = frozenset({DEPLOYMENT_ID, ENVIRONMENT, DEPLOYMENT_KEY, CREATE_NONCE, REPOSITORY, STAMP})


def flatten(document: Mapping[str, Any]) -> dict[str, Any]:
    """Read the settings of a document shaped like agent.json, with `model` as a string."""
    flat: dict[str, Any] = {}
    for key in KNOWN:
        if (value := dig(document, *_parts(key))) not in (None, "", []):
            flat[key] = value
    extras = section(document, "extras")
    return flat | {EXTRAS + key: value for key, value in extras.items() if value is not None}


def overlay(document: Mapping[str, Any], changes: Settings) -> dict[str, Any]:
    """Apply changes to a copy of such a document, keeping the fields that dago does not know."""
    result = deepcopy(dict(document))
    for key, value in changes.items():
        *parents, leaf = _parts(key)
        _assign(result, parents, leaf, value)
    return result


def effective(settings: Settings, key: str) -> Any:
    """The value in force, in a form in which equal meanings compare equal."""
    value = settings.get(key)
    if value is None:
        return DEFAULTS.get(key)
    if key.startswith(SHARED_USERS) and isinstance(value, list):
        return sorted(value, key=str)
    return value


def _parts(key: str) -> list[str]:
    # A key of `extras` may itself hold dots.
    return key.split(".", 1) if key.startswith(EXTRAS) else key.split(".")


def _assign(node: dict[str, Any], parents: list[str], leaf: str, value: Any) -> None:
    if not parents:
        if value is None:
            node.pop(leaf, None)
        else:
            node[leaf] = value
        return
    child = node.get(parents[0])
    node[parents[0]] = child = child if isinstance(child, dict) else {}
    _assign(child, parents[1:], leaf, value)
    if not child:
        del node[parents[0]]
