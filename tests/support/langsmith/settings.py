"""Between an agent's stored settings and each API's spelling of them."""

from __future__ import annotations

import uuid
from typing import Any

from dago_cli.core import fields
from dago_cli.core.documents import Json
from dago_cli.service.store.agent_rows import Record
from dago_cli.service.store.agents import LOCAL_USER
from tests.support.langsmith.bodies import invalid

_FIXED_ON_FLEET = ("permissions.identity", "backend.type", fields.SCOPE)
_SANDBOX_ID = fields.SANDBOX + "sandbox_id"
_SETTINGS = (
    "name",
    "description",
    "extras",
    "configurable",
    "backend",
    "permissions",
)
_IN_ONE_API = ("model", "display", "options", "runtime")


def requested_document(body: Json, api: str, current: Json | None) -> dict[str, Any]:
    """The settings after a checked create or PATCH body. What is sent replaces what was there."""
    sent = {key: body[key] for key in (*_SETTINGS, *_IN_ONE_API) if key in body}
    if "runtime" in sent:
        sent["model"] = sent.pop("runtime").get("model", {}).get("model_id")
    elif "model" in sent:
        sent["model"] = sent["model"].get("id")
    if api == "fleet":
        sent = _on_fleet(sent, current)
    return {key: value for key, value in {**(current or {}), **sent}.items() if value}


def summary(record: Record, api: str) -> dict[str, Any]:
    """The agent without its files, with defaults filled in."""
    settings = fields.flatten(record.document)
    unset = {key: value for key, value in fields.DEFAULTS.items() if key not in settings}
    document = fields.overlay(
        record.document, unset | ({} if api == "fleet" else {_SANDBOX_ID: None})
    )
    is_owner = record.owner == LOCAL_USER
    access = "write" if is_owner else document["permissions"]["tenant_access_level"]
    view = {
        "id": record.id,
        "name": document["name"],
        "description": document.get("description", ""),
        "owner_id": record.owner,
        "is_owner": is_owner,
        "created_at": record.created_at,
        "updated_at": record.updated_at,
        **{key: document.get(key) for key in ("permissions", "backend", "extras")},
    }
    model = document.get("model")
    if api == "deepagents":
        runtime = {"model": {"model_id": model}} if model else {}
        return view | {"runtime": runtime, "access_level": access.upper()}
    if "update" in (users := document["permissions"].get("shared_users", {})):
        users["write"] = users["update"]
    return view | {
        "model": {"id": model} if model else None,
        "access_level": access,
        "archived_at": record.archived_at,
        "locked": bool(document.get("locked")),
        **{key: document.get(key, {}) for key in ("display", "options")},
    }


def _on_fleet(sent: Json, current: Json | None) -> dict[str, Any]:
    """Fleet's defaults and rules for the settings that were sent."""
    result = dict(sent)
    if (current is None or "model" in sent) and not sent.get("model"):
        raise invalid("model.id is required.", status=422, code="model_required")
    if current is None or "permissions" in sent:
        result["permissions"] = _fleet_permissions(sent.get("permissions", {}))
    if "backend" in sent:
        result["backend"] = _fleet_backend(sent["backend"])
    if current is not None:
        before, after = fields.flatten(current), fields.flatten({**current, **result})
        for key in _FIXED_ON_FLEET:
            if fields.effective(before, key) != fields.effective(after, key):
                message = f"{key} is fixed when the agent is created."
                raise invalid(message, status=422, code="immutable_field")
    return result


def _fleet_permissions(sent: Json) -> Json:
    permissions = {"visibility": "user", **sent}
    users = dict(sent.get("shared_users", {}))
    if "write" in users:  # the newer name of `update`
        users["update"] = list(dict.fromkeys([*users.get("update", ()), *users.pop("write")]))
    return permissions | {"shared_users": users} if users else permissions


def _fleet_backend(sent: Json) -> Json:
    config = sent.get("sandbox_config", {})
    if sent.get("type") == "computer_environment":
        if config.keys() != {"scope"}:
            raise invalid("A computer environment takes only sandbox_config.scope.", status=422)
        return sent
    if "computer_environment" in sent:
        raise invalid("backend.computer_environment needs that backend.type.", status=422)
    if sent.get("type") != "sandbox":
        if "sandbox_config" in sent:
            raise invalid("backend.sandbox_config needs backend.type sandbox.", status=422)
        return sent
    if "scope" not in config:
        raise invalid("backend.sandbox_config.scope is required for a sandbox.", status=422)
    if config["scope"] == "agent" and not config.get("sandbox_id"):
        return {**sent, "sandbox_config": {**config, "sandbox_id": str(uuid.uuid4())}}
    return sent
