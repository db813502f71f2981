"""Finding the servers in an MCP file, as Claude Code, its plugins, VS Code or Cursor write one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dago_cli.core.documents import dig
from dago_cli.project.files.jsonfile import parse_json

URL_KEYS = ("url", "serverUrl", "httpUrl")
COMMAND_KEYS = ("command", "args", "env", "cwd")
VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(?::-([^{}]*))?\}")

# The json5 library needs 15 s for a file of the largest size. Blanks keep errors on their lines.
_TEXT = rb'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_TEXT + rb"|//[^\r\n]*|/\*(?s:.*?)\*/|(/\*(?s:.*))")
_LAST_COMMA = re.compile(_TEXT + rb"|,(?=\s*+[}\]])")


@dataclass(frozen=True)
class CommandEntry:
    """A stdio server in an MCP file, with its variables still unexpanded."""

    name: str
    argv: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    folder: str = ""

    @property
    def texts(self) -> list[str]:
        return [*self.argv, *self.env.values(), self.folder]


def read_servers(label: str, content: bytes) -> dict[str, Any] | None:
    """The entries by name, or None if the file is of no known form."""
    content = _LAST_COMMA.sub(_blank, _COMMENT.sub(_blank, content))
    document = parse_json(label, content)
    if not isinstance(document, dict):
        return None
    nested = dig(document, "mcp", "servers")  # in VS Code's settings.json
    found = (document.get("mcpServers"), document.get("servers"), nested)
    servers = next((each for each in found if isinstance(each, dict)), None)
    # With no wrapper, only a server shows that this is the file meant: --prune trusts it.
    if servers is None and any(map(_is_server, document.values())):
        servers = document
    return servers and {name: e for name, e in servers.items() if not _is_remark(name, e)}


def url_of(entry: Any) -> Any:
    keys = URL_KEYS if isinstance(entry, dict) else ()
    return next((entry[key] for key in keys if key in entry), None)


def is_command(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    return entry.get("type") == "stdio" or ("command" in entry and url_of(entry) is None)


def read_command(name: str, entry: dict[str, Any]) -> CommandEntry | str:
    """The entry, or why it is of no use."""
    command, args, env, folder = (entry.get(key) for key in COMMAND_KEYS)
    args, env, folder = args or [], env or {}, folder or ""
    if not (isinstance(command, str) and command.strip()):
        return "it needs a `command`, as a string"
    if not (isinstance(args, list) and all(isinstance(text, str) for text in [*args, folder])):
        return "its `args` must be a list of strings, and its `cwd` a string"
    if not (isinstance(env, dict) and all(type(value) in (str, int) for value in env.values())):
        return "its `env` must be an object whose values are strings"
    if any(re.search(r"(^|[\s/])mcp-remote(@|\s|$)", word) for word in (command, *args)):
        return "dago needs no mcp-remote. Give the entry the `url` that it passes to it"
    found = CommandEntry(name, (command, *args), {k: str(v) for k, v in env.items()}, folder)
    if any("${" in VARIABLE.sub("", text) for text in found.texts):
        return "it has a variable that only an editor can fill in; write ${VAR} instead"
    return found


def _blank(found: re.Match[bytes]) -> bytes:
    """A text stays, and so does a comment that is never closed, for the parser to report."""
    return found[0] if found.lastindex else re.sub(rb"[^\n]", b" ", found[0])


def _is_server(entry: Any) -> bool:
    return url_of(entry) is not None or (isinstance(entry, dict) and "command" in entry)


def _is_remark(name: str, entry: Any) -> bool:
    return name.startswith(("$", "_", "//")) and not _is_server(entry)
