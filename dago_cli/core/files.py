"""Which of an agent's files dago owns, and when two versions of one mean the same."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.core.tools import canonical_tools, is_tools_file

Files = Mapping[str, bytes]
FileChanges = Mapping[str, bytes | None]  # None removes the file

# Starts the content of a file that exists, but that the service would not hand over.
UNREADABLE = b"\0dago could not read "

MAX_AGENT_BYTES = 25 * 1024 * 1024


def is_managed(path: str) -> bool:
    return path in ("AGENTS.md", "tools.json") or path.startswith(("skills/", "subagents/"))


def as_text(content: bytes) -> str | None:
    """The content as text, or None if it is binary."""
    if b"\0" in content:
        return None
    try:
        return content.decode()
    except UnicodeDecodeError:
        return None


def normalised(content: bytes) -> bytes:
    """Text without a BOM and with LF line ends, so that all checkouts agree. Binary as it is."""
    # A PDF can be all ASCII, yet its byte offsets must not move.
    if as_text(content) is None or content.startswith(b"%PDF-"):
        return content
    content = content.removeprefix(b"\xef\xbb\xbf")
    return re.sub(rb"\r+\n", b"\n", content) if b"\r" in content else content


def digest(path: str, content: bytes) -> str:
    """A hash of what the file means: the server's own formatting does not change it.

    Manifests store these hashes, so a change here needs a new manifest version.
    """
    content = normalised(content)
    if is_tools_file(path) and (tools := canonical_tools(content)) is not None:
        return digest_json(tools)
    if subagent_name(path) and (text := as_text(content)) is not None:
        subagent = parse_subagent(text)
        parts = [subagent.description.strip(), subagent.model, subagent.prompt.strip()]
        settings = subagent.model_settings.as_json()
        return digest_json([*parts, settings] if settings else parts)
    return plain_digest(content)


def plain_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_json(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()
