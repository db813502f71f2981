"""URLs: when two are the same, how to put an id in one, and how to show one."""

from __future__ import annotations

import re
from urllib.parse import quote

from dago_cli.core.errors import NotFoundError
from dago_cli.core.secret import MASK, suggests_credential

BUILTIN_SERVER = "https://tools.langchain.com"

_BUILTIN = re.compile(r"https://(?:[a-z0-9-]+\.)*tools\.langchain\.com(?:[/?#].*)?", re.DOTALL)
_ORIGIN = re.compile(r"([^:/?#]+://)([^/?#]*@)?([^/?#]*)([^?#]*)(.*)", re.DOTALL)
_URL_IN_TEXT = re.compile(r"https?://[^\s\"'<>`]+", re.IGNORECASE)
# A value ends at `::` too, where an approval key goes on with the tool's name.
_QUERY_VALUE = re.compile(r"(?<=[?&])([^=&#]*=)?(?:(?!::)[^&#])+")
_SEGMENT = re.compile(r"(?<=[^/]/)(?:(?!::)[^/?#]){8,}(?<![.,;:)])")
# What people write in a path: a word, perhaps numbered, a version or a small number.
_WORD = re.compile(r"[A-Z]?[a-z]{1,15}\d{0,2}|[A-Z]{2,5}|v\d+(?:alpha|beta)\d*|\d{0,4}")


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
    """Mask the user part, the query values and the keys in the path of every URL in the text."""
    return _URL_IN_TEXT.sub(lambda match: _masked(match[0]), text)


def _masked(url: str) -> str:
    url = re.sub(r"(?<=://)[^/?#]*@", "***@", url, count=1)
    base, mark, query = url.partition("?")
    url = base + _QUERY_VALUE.sub(lambda match: f"{match[1] or ''}***", mark + query)
    return hide_path_keys(url)


def hide_path_keys(url: str) -> str:
    return _SEGMENT.sub(lambda match: MASK if _is_key(match[0]) else match[0], url)


def path_keys(url: str) -> list[str]:
    """The segments of the path that may be keys."""
    return list(filter(_is_key, _SEGMENT.findall(url.partition("?")[0])))


def _is_key(segment: str) -> bool:
    """In doubt it is, since a masked URL still leads to its server."""
    is_words = all(map(_WORD.fullmatch, re.split(r"[-_.@]", segment)))
    return not is_words or (len(segment) >= 15 and suggests_credential(segment))


def is_masked(url: str) -> bool:
    return MASK in url
