"""Reading a .mcp.json, with its variables still unexpanded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dago_cli.core.errors import DagoError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp_rules import header_name_fault, name_fault
from dago_cli.project.git import find_repository
from dago_cli.project.jsonfile import parse_json

FILE_NAME = ".mcp.json"
MAX_BYTES = 1024 * 1024

_HTTP_TYPES = ("http", "streamable-http", "streamable_http", "streamablehttp", "sse")
_KNOWN_KEYS = ("type", "transport", "url", "headers", "disabled", "description")
_SHAPE = 'The form is {"mcpServers": {"NAME": {"url": "https://...", "headers": {"KEY": "..."}}}}.'


@dataclass(frozen=True)
class ServerEntry:
    name: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class McpFile:
    """`skipped` names the entries that cannot be registered, and `notes` say why."""

    entries: tuple[ServerEntry, ...]
    skipped: frozenset[str]
    notes: tuple[str, ...]


def find_file(start: Path) -> Path:
    """The file itself, or for a folder the nearest .mcp.json within its repository."""
    if not start.is_dir():
        return start
    start = start.resolve()
    top = find_repository(start)
    for folder in (start, *start.parents):
        if (folder / FILE_NAME).is_file():
            return folder / FILE_NAME
        if folder == top:
            break
    raise DagoError(
        f"There is no {FILE_NAME} in {start} or above it{' in its repository' if top else ''}.",
        hint=f"Create one, or name a file: {suggest('mcp-servers sync FILE')}",
        code="not_found",
    )


def read_file(path: Path) -> McpFile:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise invalid_file(path.name, ["It is larger than 1 MiB."], hint=None)
    document = parse_json(path.name, content)
    servers = document.get("mcpServers") if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise invalid_file(path.name, ["It has no `mcpServers` object."], hint=_SHAPE)
    entries, skipped, notes, faults = [], set(), [], []
    for name, entry in servers.items():
        if reason := _reason_to_skip(entry):
            skipped.add(name)
            notes.append(f"Skipped {name}: {reason}.")
        elif fault := _fault(name, entry):
            faults.append(f"{name}: {fault}.")
        else:
            entries.append(ServerEntry(name, entry["url"], entry.get("headers") or {}))
            if ignored := [key for key in entry if key not in _KNOWN_KEYS]:
                notes.append(f"Ignored in {name}: {', '.join(ignored)}.")
    if faults:
        raise invalid_file(path.name, faults, hint=_SHAPE)
    return McpFile(tuple(entries), frozenset(skipped), tuple(notes))


def invalid_file(label: str, faults: list[str], *, hint: str | None) -> DagoError:
    message = f"{label} cannot be synced:" + "".join(f"\n  {fault}" for fault in faults)
    return DagoError(message, hint=hint, code="invalid_mcp_file")


def _kind(entry: dict[str, Any]) -> str:
    return str(entry.get("type") or entry.get("transport") or "http").strip().lower()


def _reason_to_skip(entry: object) -> str | None:
    if not isinstance(entry, dict):
        return None
    kind = _kind(entry)
    if kind == "stdio" or ("command" in entry and "url" not in entry):
        return "it is a stdio server, and a workspace reaches servers by URL"
    if kind in ("ws", "websocket"):
        return "it is a WebSocket server, and a workspace speaks HTTP"
    return "it is disabled" if entry.get("disabled") is True else None


def _fault(name: str, entry: Any) -> str | None:
    if fault := name_fault(name):
        return f"the name {fault}"
    if not (isinstance(entry, dict) and isinstance(entry.get("url"), str)):
        return "it needs a `url`, as a string"
    if _kind(entry) not in _HTTP_TYPES:
        return f"the type `{_kind(entry)}` is unknown; use `http`"
    # A misspelt key would otherwise read as "no headers", and remove the stored ones.
    if typo := next(
        (k for k in entry if k != "headers" and k.lower() in ("header", "headers")), ""
    ):
        return f"`{typo}` must be spelt `headers`"
    headers = {} if entry.get("headers") is None else entry["headers"]
    if not (isinstance(headers, dict) and all(isinstance(v, str) for v in headers.values())):
        return "`headers` must be an object whose values are strings"
    if fault := next(filter(None, map(header_name_fault, headers)), None):
        return f"a header's name {fault}"
    if len({key.lower() for key in headers}) < len(headers):
        return "a header is given twice, in different case"
    return None
