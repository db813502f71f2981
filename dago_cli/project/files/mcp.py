"""Finding the servers in an MCP file, as Claude Code, its plugins, VS Code or Cursor write one."""

from __future__ import annotations

import re
from typing import Any

from dago_cli.core.documents import dig
from dago_cli.project.files.jsonfile import parse_json

URL_KEYS = ("url", "serverUrl", "httpUrl")

# The json5 library needs 15 s for a file of the largest size. Blanks keep errors on their lines.
_TEXT = rb'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_TEXT + rb"|//[^\r\n]*|/\*(?s:.*?)\*/|(/\*(?s:.*))")
_LAST_COMMA = re.compile(_TEXT + rb"|,(?=\s*+[}\]])")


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


def _blank(found: re.Match[bytes]) -> bytes:
    """A text stays, and so does a comment that is never closed, for the parser to report."""
    return found[0] if found.lastindex else re.sub(rb"[^\n]", b" ", found[0])


def _is_server(entry: Any) -> bool:
    return url_of(entry) is not None or (isinstance(entry, dict) and "command" in entry)


def _is_remark(name: str, entry: Any) -> bool:
    return name.startswith(("$", "_", "//")) and not _is_server(entry)
