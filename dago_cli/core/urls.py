"""URLs: when two are the same, how to put an id in one, and how to show one."""

from __future__ import annotations

import re
from urllib.parse import quote

from dago_cli.core.errors import NotFoundError

BUILTIN_SERVER = "https://tools.langchain.com"

_BUILTIN = re.compile(r"https://(?:[a-z0-9-]+\.)*tools\.langchain\.com(?:[/?#].*)?", re.DOTALL)
_ORIGIN = re.compile(r"([^:/?#]+://)([^/?#]*@)?([^/?#]*)([^?#]*)(.*)", re.DOTALL)
_URL_IN_TEXT = re.compile(r"https?://[^\s\"'<>`]+", re.IGNORECASE)
# A value ends at `::` too, where an approval key goes on with the tool's name.
_QUERY_VALUE = re.compile(r"(?<=[?&])([^=&#]*=)?(?:(?!::)[^&#])+")


def url_key(url: str) -> str:
    """The URL without what makes no difference: the host's case and a trailing slash."""
    match = _ORIGIN.fullmatch(url.strip())
    if not match:
        return url.strip()
    scheme, user, host, path, rest = match.groups("")
    return scheme.lower() + user + host.lower() + path.rstrip("/") + rest


def is_builtin(url: str) -> bool:
    """Whether this is the built-in server, which has several paths and subdomains."""
    return _BUILTIN.fullmatch(url_key(url)) is not None


def segment(identifier: str) -> str:
    """An id as one part of a path, whatever it holds."""
    if identifier in ("", ".", ".."):  # however they are quoted, these name another route
        raise NotFoundError(f"{identifier!r} is not an id.")
    return quote(identifier, safe="", errors="replace")


def hide_url_secrets(text: str) -> str:
    """Mask the user part and the query values of every URL in the text."""
    return _URL_IN_TEXT.sub(lambda match: _masked(match[0]), text)


def _masked(url: str) -> str:
    url = re.sub(r"(?<=://)[^/?#]*@", "***@", url, count=1)
    base, mark, query = url.partition("?")
    return base + _QUERY_VALUE.sub(lambda match: f"{match[1] or ''}***", mark + query)
