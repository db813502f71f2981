"""agent.ENV.json: a JSON Merge Patch (RFC 7396) over agent.json."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dago_cli.core.fields import Settings
from dago_cli.project.files import schemas
from dago_cli.project.files.agent import Document, check_agent, deployment_id, with_settings
from dago_cli.project.files.shapes import check_shape
from dago_cli.project.findings import Flaw

_OTHER_SPELLING = {"model": "runtime", "runtime": "model"}


def is_environment_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name) is not None


def overlay_file(env: str) -> str:
    return f"agent.{env}.json"


def apply_overlay(base: Document, overlay: Document, env: str) -> dict[str, Any]:
    """The agent.json of an environment."""
    inherited = _inherited(base, overlay, env)
    merged: dict[str, Any] = _merge(inherited, overlay)
    merged.setdefault("name", inherited["name"])
    return merged


def check_overlay(base: Document, overlay: Any, env: str) -> Iterator[Flaw]:
    """The flaws that the overlay adds to those of agent.json."""
    if not isinstance(overlay, dict):
        yield from check_shape(overlay, schemas.AGENT)
        return
    merged = apply_overlay(base, overlay, env)
    # Merging drops a null, so a misspelt key that is set to null shows only in the overlay.
    yield from check_shape(overlay | {"name": merged["name"]}, schemas.AGENT)
    known = set(check_agent(base))
    yield from (flaw for flaw in check_agent(merged) if flaw not in known)
    if deployment_id(merged) != deployment_id(base):
        yield Flaw(
            ("extras", schemas.DEPLOYMENT_ID),
            f"An overlay cannot change `extras.{schemas.DEPLOYMENT_ID}`.",
            "Leave the id to agent.json. Each environment gets its own agent from it.",
        )


def overlay_with(base: Document, overlay: Document, env: str, changes: Settings) -> dict[str, Any]:
    """The overlay that gives the environment these changes."""
    wanted = with_settings(apply_overlay(base, overlay, env), changes)
    wanted.setdefault("name", _inherited(base, overlay, env)["name"])
    # Twice, because clearing an overlay's model uncovers the other spelling in agent.json.
    for _ in range(2):
        overlay = _patch(_inherited(base, overlay, env), wanted, overlay)
    return dict(overlay)


def _inherited(base: Document, overlay: Document, env: str) -> dict[str, Any]:
    hidden = {"agent_id"} | {other for key, other in _OTHER_SPELLING.items() if key in overlay}
    kept = {key: value for key, value in base.items() if key not in hidden}
    return kept | {"name": f"{base.get('name')}-{env}"}


def _merge(target: Any, patch: Any) -> Any:
    if not isinstance(patch, Mapping):
        return patch
    result = dict(target) if isinstance(target, Mapping) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merge(result.get(key), value)
    return result


def _patch(base: Document, wanted: Document, earlier: Document) -> dict[str, Any]:
    """The patch from `base` to `wanted`. Keys that the earlier patch spelt out stay in it."""
    patch: dict[str, Any] = {}
    for key in {**earlier, **wanted, **base}:
        old, new, before = base.get(key), wanted.get(key), earlier.get(key)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            inner = _patch(old, new, before if isinstance(before, Mapping) else {})
            if inner or isinstance(before, Mapping):
                patch[key] = inner
        elif key in earlier or old != new or type(old) is not type(new):
            patch[key] = new
    return patch
