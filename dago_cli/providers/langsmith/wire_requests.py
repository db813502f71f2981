"""Settings and files as the JSON of a request. `api` is `fleet` or `deepagents`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dago_cli.core import fields
from dago_cli.core.documents import Json, dig
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges, Files, as_text
from dago_cli.manifest.trees import file_entry
from dago_cli.providers.langsmith.wire import read_settings

_WRITERS = fields.SHARED_USERS + "update"


def file_entries(files: FileChanges) -> dict[str, dict[str, str] | None]:
    """Entries by path, with null for a file to remove."""
    return {path: None if files[path] is None else file_entry(files[path] or b"") for path in files}


def create_body(settings: Settings, files: Files, api: str) -> dict[str, Any]:
    """Only the prompt is typed: the server would render other typed fields in its own way."""
    if api == "fleet":
        visibility = "permissions.visibility"
        settings = {**settings, visibility: fields.effective(settings, visibility)}
        if _WRITERS in settings:  # both names, as `update` is deprecated and `write` is recent
            settings[fields.SHARED_USERS + "write"] = settings[_WRITERS]
    body = fields.overlay({}, {_spelt(key, api): value for key, value in settings.items()})
    others = dict(files)
    # An empty typed field counts as absent, and would make no file.
    if (prompt := as_text(files.get("AGENTS.md", b""))) and prompt.strip():
        body["system_prompt"] = prompt
        del others["AGENTS.md"]
    if others:
        body["files"] = file_entries(others)
    return body


def patch_body(current: Json, changes: Settings, api: str) -> dict[str, Any]:
    """The top-level fields that the changes touch, each whole, with the rest from `current`."""
    before = read_settings(current)
    spelt: dict[str, Any] = {}
    for key, value in changes.items():
        if _same(fields.effective(before, key), fields.effective(changes, key)):
            continue
        spelt[_spelt(key, api)] = value = _cleared(key) if value is None else value
        if key == _WRITERS and dig(current, "permissions", "shared_users", "write") is not None:
            spelt[fields.SHARED_USERS + "write"] = value
    touched = sorted({key.partition(".")[0] for key in spelt})
    kept = {name: current.get(name) for name in touched}
    kept = {name: old if name == "extras" else _without_nulls(old) for name, old in kept.items()}
    merged = fields.overlay(kept, spelt)
    body = {name: merged.get(name, {}) for name in touched}
    if "backend" in body and body["backend"].setdefault("type", "state") == "state":
        body["backend"].pop("sandbox_config", None)
        body["backend"].pop("computer_environment", None)
    return body


def _spelt(key: str, api: str) -> str:
    if key != "model":
        return key
    return "model.id" if api == "fleet" else "runtime.model.model_id"


def _cleared(key: str) -> Any:
    """What to send to clear a setting. None leaves it out of an object that is replaced whole."""
    if key in ("name", "description", "model"):
        return ""
    return [] if key.startswith(fields.SHARED_USERS) else fields.DEFAULTS.get(key)


def _same(old: Any, new: Any) -> bool:
    return repr(old) == repr(new)  # `==` would take 1 for true


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {key: _without_nulls(item) for key, item in value.items() if item is not None}
