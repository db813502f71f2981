"""Agents and commits, to and from the JSON of the `fleet` and `deepagents` APIs.

Nulls and unknown fields are expected everywhere. JSON that has no safe reading raises WireError.
"""

from __future__ import annotations

import base64
from collections.abc import Mapping
from typing import Any

from dago_cli.core import fields
from dago_cli.core.agent import AgentSummary, Health, ServerHealth
from dago_cli.core.deploys import Commit
from dago_cli.core.documents import Json, dig, objects, read_time
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges, Files, as_text
from dago_cli.core.hints import suggest
from dago_cli.manifest.trees import RemoteAgent, Snapshot, file_entry

_WRITERS = fields.SHARED_USERS + "update"


class WireError(WorkspaceError):
    code = "bad_reply"

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The workspace's reply cannot be used: {what}.",
            hint=f"Try again. If it goes on, run `{suggest('doctor --online')}`.",
        )


def read_settings(document: Json) -> dict[str, Any]:
    """The flat settings of an agent in any workspace's spelling."""
    model = (
        _text(document.get("model"))
        or dig(document, "model", "id")
        or dig(document, "runtime", "model", "model_id")
    )
    settings = fields.flatten({**document, "model": model})
    if writers := dig(document, "permissions", "shared_users", "write"):
        settings[_WRITERS] = writers
    if fields.effective(settings, "backend.type") == "state":  # there they mean nothing
        return {key: v for key, v in settings.items() if not key.startswith(fields.SANDBOX)}
    return settings


def read_summary(document: Any) -> AgentSummary:
    if not _text(dig(document, "id")):
        raise WireError("an agent has no id")
    return AgentSummary(
        id=document["id"],
        settings=read_settings(document),
        created_at=read_time(document.get("created_at")),
        updated_at=read_time(document.get("updated_at")),
        archived=bool(document.get("archived_at") or document.get("is_archived")),
        locked=bool(document.get("locked")),
        raw=document,
    )


def read_agent(document: Any, tree: Snapshot | None = None) -> RemoteAgent:
    """An agent with its files, which come from `tree` if the document has none."""
    summary = read_summary(document)
    return RemoteAgent(
        **vars(summary),
        revision=str(document.get("revision") or ""),
        tree=tree or read_tree(document.get("files")),
    )


def read_tree(entries: Any, commit: str | None = None) -> Snapshot:
    if not isinstance(entries, Mapping | None):
        raise WireError("`files` is not an object")
    files, links = {}, set()
    for path, entry in (entries or {}).items():
        if entry is None:
            continue
        if not isinstance(entry, Mapping):
            raise WireError(f"the entry of {path} is not an object")
        # Whatever is not a file points at another repository, and is not dago's to change.
        if (entry.get("type") or "file") == "file":
            files[path] = read_content(path, entry)
        else:
            links.add(path.rstrip("/"))
    return Snapshot(files, frozenset(links), commit)


def read_content(path: str, entry: Json) -> bytes:
    content, encoding = entry.get("content") or "", entry.get("encoding") or "utf-8"
    if not isinstance(content, str) or encoding not in ("utf-8", "base64"):
        raise WireError(f"the content of {path} is neither text nor base64")
    if encoding == "utf-8":
        return content.encode(errors="replace")
    try:
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError as error:
        raise WireError(f"the content of {path} is not valid base64") from error


def read_directory(document: Any) -> Snapshot:
    commit = _text(dig(document, "commit_hash"))
    if not isinstance(document, Mapping) or (commit is None and "files" not in document):
        raise WireError("it is not a directory of files")
    return read_tree(document.get("files"), commit)


def read_commit(document: Any) -> Commit:
    if not (commit := _text(dig(document, "commit_hash"))):
        raise WireError("a commit has no hash")
    return Commit(
        hash=commit,
        parent=_text(document.get("parent_commit_hash")),
        created_at=read_time(document.get("created_at")),
        author=_text(document.get("full_name")),
    )


def read_health(document: Any) -> Health | None:
    check = dig(document, "mcp_check")
    if not isinstance(check, Mapping):
        return None
    servers = tuple(
        ServerHealth(str(entry.get("url") or ""), bool(entry.get("ok")), _text(entry.get("error")))
        for entry in objects(check.get("servers"))
    )
    return Health(bool(check.get("ok")), servers)


def read_items(document: Any, key: str) -> list[Any]:
    """One page's items. Another kind of reply must not pass for an empty list."""
    if isinstance(document, Mapping) and document.keys() & {key, "next_cursor", "total"}:
        items = document.get(key)
        if isinstance(items, list | None):
            return items or []
    raise WireError(f"it has no list of `{key}`")


def _text(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def file_entries(files: FileChanges) -> dict[str, dict[str, str] | None]:
    """Entries by path, with null for a file to remove."""
    return {path: None if files[path] is None else file_entry(files[path] or b"") for path in files}


def create_body(settings: Settings, files: Files, api: str) -> dict[str, Any]:
    """The JSON that creates an agent.

    Only the prompt is a typed field, since the server would render others in its own way.
    """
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
