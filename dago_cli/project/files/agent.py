"""What an agent.json means, in any of its spellings, and how to change one in its own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from dago_cli.core import fields
from dago_cli.core.documents import dig, section
from dago_cli.core.fields import Settings
from dago_cli.project.files import schemas
from dago_cli.project.files.shapes import check_shape
from dago_cli.project.findings import Flaw, closest

AGENT_FILE = "agent.json"
_SANDBOX_SECTIONS = ("sandbox", "sandbox_config")  # the later one wins
_TIMERS = ("idle_ttl_seconds", "delete_after_stop_seconds")
_WRITE, _UPDATE = fields.SHARED_USERS + "write", fields.SHARED_USERS + "update"

Document = Mapping[str, Any]


def check_agent(document: Any) -> Iterator[Flaw]:
    for flaw in check_shape(document, schemas.AGENT):
        if flaw.where == ("runtime", "backend_type"):
            yield Flaw(flaw.where, flaw.message, 'Write "backend": {"type": ...} at the top level.')
        else:
            yield flaw
    if not isinstance(document, dict):
        return
    yield from _only_one(document, "model", "runtime")
    yield from _no_room_for_prompt(document)
    backend = section(document, "backend")
    if backend.get("type") in schemas.STATE_TYPES:
        for name in _SANDBOX_SECTIONS:
            if backend.get(name) is not None:
                fix = f'Set `backend.type` to "sandbox", or `backend.{name}` to null.'
                yield Flaw(("backend", name), f"`backend.{name}` needs a sandbox backend.", fix)
    yield from _odd_timers(backend)
    for key in section(document, "extras"):
        if key in schemas.RESERVED_EXTRAS:
            yield Flaw(("extras", key), f"dago sets `extras.{key}` itself.", "Remove it.")
        elif key != schemas.DEPLOYMENT_ID and _resembles_id(key):
            fix = f"Did you mean `{schemas.DEPLOYMENT_ID}`?"
            yield Flaw(("extras", key), f"Unknown key `extras.{key}`.", fix)


def check_subagent(document: Any, folder: str) -> Iterator[Flaw]:
    yield from check_shape(document, schemas.SUBAGENT)
    if isinstance(document, dict):
        yield from _only_one(document, "model", "model_id")
        yield from _no_room_for_prompt(document)
        if document.get("name") not in (None, folder):
            message = f"`name` is not used: this subagent is `{folder}`, after its folder."
            yield Flaw(("name",), message, "Remove it, or rename the folder.", "warning")


def is_subagent_name(name: str) -> bool:
    return bool(re.fullmatch(r"[\w -]+", name) and name.strip())


def deployment_id(document: Document) -> str | None:
    value = dig(document, "extras", schemas.DEPLOYMENT_ID)
    return value.strip() or None if isinstance(value, str) else None


def settings_of(document: Document) -> dict[str, Any]:
    """The settings of a valid document, in today's spellings."""
    model = document.get("model") or dig(document, "runtime", "model", "model_id")
    kind = dig(document, "backend", "type")
    backend: dict[str, Any] = {"type": "state" if kind == "default" else kind}
    if kind not in schemas.STATE_TYPES:
        scope = schemas.SANDBOX_TYPES.get(str(kind))
        config = {"scope": scope}
        for name in _SANDBOX_SECTIONS:
            config |= {k: v for k, v in section(document, "backend", name).items() if v is not None}
        backend = {"type": "sandbox" if scope else kind, "sandbox_config": config}
    flat = fields.flatten({**document, "model": model and model.strip(), "backend": backend})
    if writers := dig(document, "permissions", "shared_users", "write"):
        flat[_UPDATE] = [*writers, *(user for user in flat.get(_UPDATE, ()) if user not in writers)]
    return {key: value for key, value in flat.items() if key not in fields.MARKERS}


def with_settings(document: Document, changes: Settings) -> dict[str, Any]:
    """The document with these settings changed, in the order and spellings that it uses."""
    result = dict(document)
    # The type goes first: it decides how the other backend settings are spelt.
    for key in sorted(changes.keys() - fields.MARKERS, key=_rank):
        value = changes[key]
        if key == "model" and result.get("runtime") is not None:
            result = fields.overlay(result, {"runtime.model.model_id": value})
        elif key.startswith("backend."):
            result = fields.overlay(result, _backend_edits(result, key, value))
        elif key == _UPDATE and "write" in section(result, "permissions", "shared_users"):
            result = fields.overlay(result, {_WRITE: value, _UPDATE: None})
        else:
            result = fields.overlay(result, {key: value})
    return result


def _backend_edits(document: Document, key: str, value: Any) -> dict[str, Any]:
    backend = section(document, "backend")
    kind = backend.get("type")
    if key == "backend.type":
        if settings_of(document).get(key) == value:
            return {}
        dropped = _SANDBOX_SECTIONS if value in schemas.STATE_TYPES else ()
        return {key: value} | {f"backend.{name}": None for name in dropped}
    if kind in schemas.STATE_TYPES:
        return {}
    leaf = key.removeprefix(fields.SANDBOX)
    holders = [name for name in _SANDBOX_SECTIONS if leaf in section(backend, name)]
    edits = {f"backend.{name}.{leaf}": value for name in holders}
    if leaf == "scope" and str(kind).endswith("_scoped_sandbox"):
        return edits | {"backend.type": f"{value or 'thread'}_scoped_sandbox"}
    older = "sandbox" in backend and "sandbox_config" not in backend
    return edits or {f"backend.{'sandbox' if older else 'sandbox_config'}.{leaf}": value}


def _no_room_for_prompt(document: Document) -> Iterator[Flaw]:
    reply, window = (dig(document, "model_settings", k) for k in ("max_tokens", "context_window"))
    if type(reply) is type(window) is int and reply >= window:
        message = "`max_tokens` fills the whole `context_window`, so no prompt would fit."
        yield Flaw(("model_settings", "max_tokens"), message, f"Try {window // 4}.")


def _odd_timers(backend: Document) -> Iterator[Flaw]:
    for name in _SANDBOX_SECTIONS:
        for key in _TIMERS:
            seconds = dig(backend, name, key)
            if type(seconds) is int and seconds > 0 and seconds % 60:
                message = f"`{key}` is {seconds}, and Fleet counts it in multiples of 60."
                fix = f"Write {seconds + -seconds % 60}, or another multiple of 60."
                yield Flaw(("backend", name, key), message, fix, "warning")


def _rank(key: str) -> tuple[int, str]:
    return fields.KNOWN.index(key) if key in fields.KNOWN else len(fields.KNOWN), key


def _resembles_id(key: str) -> bool:
    # A misspelt id would read as no id, and adopting would then make a second agent.
    lower = key.lower()
    is_near = lower.startswith("dago") and closest(lower[4:], ["_deployment_id"]) is not None
    return is_near and abs(len(key) - len(schemas.DEPLOYMENT_ID)) <= 2


def _only_one(document: Document, first: str, second: str) -> Iterator[Flaw]:
    if document.get(first) is not None and document.get(second) is not None:
        yield Flaw((second,), f"Both `{first}` and `{second}` are set.", f"Keep only `{first}`.")
