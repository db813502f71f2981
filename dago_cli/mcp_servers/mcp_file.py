"""Reading a .mcp.json, with its variables still unexpanded."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dago_cli.core.documents import dig
from dago_cli.core.errors import DagoError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp_rules import header_name_fault, name_fault, url_fault
from dago_cli.core.stdio import stdio_url
from dago_cli.core.urls import url_key
from dago_cli.project.files.mcp import (
    COMMAND_KEYS,
    URL_KEYS,
    CommandEntry,
    is_command,
    read_command,
    read_servers,
    url_of,
)
from dago_cli.project.git.repository import find_repository

FILE_NAME = ".mcp.json"
MAX_BYTES = 1024 * 1024

_HTTP_TYPES = ("http", "streamable-http", "streamable_http", "streamablehttp", "sse")
_CLIENT_KEYS = {"oauth.clientId": "--client-id", "oauth.callbackPort": "--port"}
_KNOWN_KEYS = (
    *URL_KEYS,
    "type",
    "transport",
    "headers",
    "headersHelper",
    "disabled",
    "enabled",
    "description",
)
_FROM_EDITOR = re.compile(
    r"\$\{(?:(?:input:|command:|config:|user_config\.)(?!-)[\w.-]+|workspaceFolder\w*|userHome)\}"
)
_SHAPE = 'The form is {"mcpServers": {"NAME": {"url": "https://...", "headers": {"KEY": "..."}}}}.'


@dataclass(frozen=True)
class ServerEntry:
    """One server in a .mcp.json.

    `has_helper` means that a command, which dago does not run, gives more headers. `client` has
    the options with which `connect` signs in as the OAuth client that the entry names.
    """

    name: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    oauth: bool = False
    has_helper: bool = False
    client: tuple[str, ...] = ()


@dataclass(frozen=True)
class McpFile:
    """The servers in a .mcp.json.

    `skipped` has the names and URLs of entries that cannot be registered. `notes` say why.
    """

    entries: tuple[ServerEntry, ...]
    skipped: frozenset[str] = field(repr=False)
    notes: tuple[str, ...]
    commands: tuple[CommandEntry, ...] = ()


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
    servers = read_servers(path.name, content)
    if servers is None:
        cause = "It has no `mcpServers` or `servers` object, and no server at its top."
        raise invalid_file(path.name, [cause], hint=_SHAPE)
    entries, commands, skipped, notes, faults = [], [], set(), [], []
    for name, entry in servers.items():
        command = read_command(name, entry) if is_command(entry) else None
        if reason := _reason_to_skip(entry) or (isinstance(command, str) and command):
            skipped |= {name, url_key(str(url_of(entry) or stdio_url(name)))}
            notes.append(f"Skipped {name}: {reason}.")
        elif fault := name_fault(name):
            faults.append(f"{name}: the name {fault}.")
        elif isinstance(command, CommandEntry):
            commands.append(command)
            known = (*COMMAND_KEYS, "type", "disabled", "enabled", "description")
            if ignored := [key for key in entry if key not in known]:
                notes.append(f"Ignored in {name}: {', '.join(ignored)}.")
        elif fault := _fault(entry):
            faults.append(f"{name}: {fault}.")
        else:
            oauth = _is_oauth(entry)
            headers = {} if oauth else entry.get("headers") or {}
            has_helper = bool(entry.get("headersHelper"))
            client = _client_options(entry)
            entries.append(ServerEntry(name, url_of(entry), headers, oauth, has_helper, client))
            if ignored := _ignored(entry):
                notes.append(f"Ignored in {name}: {', '.join(ignored)}.")
    if faults:
        raise invalid_file(path.name, faults, hint=_SHAPE)
    return McpFile(tuple(entries), frozenset(skipped), tuple(notes), tuple(commands))


def invalid_file(label: str, faults: list[str], *, hint: str | None) -> DagoError:
    message = f"{label} cannot be synced:" + "".join(f"\n  {fault}" for fault in faults)
    return DagoError(message, hint=hint, code="invalid_mcp_file")


def _kind(entry: dict[str, Any]) -> str:
    return str(entry.get("type") or entry.get("transport") or "http").strip().lower()


def _is_oauth(entry: dict[str, Any]) -> bool:
    """Cursor's `auth` is an object with a client's id."""
    auth, oauth = entry.get("auth"), entry.get("oauth")
    if isinstance(auth, dict):
        auth = "oauth" if "CLIENT_ID" in auth else auth.get("type")
    return str(auth).lower() == "oauth" or oauth is True or isinstance(oauth, dict)


def _client_options(entry: dict[str, Any]) -> tuple[str, ...]:
    values = {option: dig(entry, *key.split(".")) for key, option in _CLIENT_KEYS.items()}
    return tuple(f"{option}={value}" for option, value in values.items() if value)


def _ignored(entry: dict[str, Any]) -> list[str]:
    if not _is_oauth(entry):
        return [key for key in entry if key not in _KNOWN_KEYS]
    # The workspace is the OAuth client, and sends no headers beside its token.
    unused = [key for key in entry if key not in (*_KNOWN_KEYS, "auth", "oauth")]
    for key in ("auth", "oauth", "headers"):
        unused += [f"{key}.{part}" for part in entry[key]] if type(entry.get(key)) is dict else []
    return [key for key in unused if key not in _CLIENT_KEYS]


def _reason_to_skip(entry: object) -> str | None:
    """Why an entry that is right for an editor is of no use to a workspace."""
    if not isinstance(entry, dict):
        return None
    kind, url, headers = _kind(entry), url_of(entry), entry.get("headers")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        return "it is disabled"
    if kind in ("ws", "websocket"):
        return "it is a WebSocket server, and a workspace speaks HTTP"
    if not isinstance(url, str):
        return None
    texts = [url, *(headers.values() if isinstance(headers, dict) else ())]
    if asked := _FROM_EDITOR.search(" ".join(map(str, texts))):
        return f"only an editor can fill in {asked[0]}; write ${{VAR}} instead"
    fault = None if "$" in url else url_fault(url.strip())
    return fault and f"its URL {fault if url.strip() else 'is empty'}"


def _fault(entry: Any) -> str | None:
    if not isinstance(url_of(entry), str):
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
