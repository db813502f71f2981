"""Making findings safe to paste: of a URL, only the scheme, host and port are left."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from urllib.parse import unquote

from dago_cli.core.secret import MASK, hide_api_keys, scrub
from dago_cli.doctor.finding import Finding

_URL = re.compile(r"\b[a-z][a-z0-9+]*://\S*[^\s.,;:)`'\"]", re.IGNORECASE)
_PARTS = re.compile(r"(\w[\w+]*://)?(?:[^/?#]*@)?([^/?#]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(:\d+)?")
_REQUEST = re.compile(r"\b(GET|POST|PATCH|DELETE) /\S*[^\s.,;:)]")


def origin(url: str) -> str:
    match = _PARTS.fullmatch(url.strip())
    assert match is not None  # every part is optional
    scheme, host, rest = match.groups("")
    # In `user:12/34@host`, what looks like a host and a port is a user and half a password.
    unsure = not _HOST.fullmatch(host) or (
        "@" in rest and (":" in host or "@" in url[: -len(rest)])
    )
    return scheme + (MASK if unsure else host)


def path_secrets(url: str) -> set[str]:
    """The URL's path as a server might echo it: whole, or one long segment of it."""
    match = _PARTS.fullmatch(url)
    path = re.split(r"[?#]", match[3])[0].rstrip("/") if match else ""
    pieces = {path, *(segment for segment in path.split("/") if len(segment) >= 12)}
    return {form for piece in pieces if len(piece) > 1 for form in (piece, unquote(piece))}


def redacted(finding: Finding, secrets: Collection[str] = ()) -> Finding:
    def clean(text: str) -> str:
        text = _REQUEST.sub(r"\1", _URL.sub(lambda match: origin(match[0]), text))
        # Split, so that the path `/mcp` does not cut into `https://mcp.example.com`.
        parts = re.split(r"(://[^\s/]*)", text)
        return hide_api_keys(
            "".join(p if p.startswith("://") else scrub(p, secrets) for p in parts)
        )

    return replace(finding, message=clean(finding.message), fix=finding.fix and clean(finding.fix))
