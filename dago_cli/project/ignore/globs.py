"""The wildcards of .gitignore, within one name.

Git compares bytes, so `?` does not match `é`. Globs and names here have a character for each byte.
"""

from __future__ import annotations

import re
import string
from functools import cache, lru_cache
from operator import contains

_CLASS = r"\[:[^\]]{0,16}:\]"
_CHARACTER = r"(?:\\.|[^\]\\])"
_ITEM = rf"{_CLASS}|{_CHARACTER}(?:-{_CHARACTER})?"
_BRACKET = rf"\[[!^]?+(?:\](?:-{_CHARACTER})?)?+(?>{_ITEM})*+\]"
_TOKEN = re.compile(rf"{_BRACKET}|\\.|[^\[\\]", re.DOTALL)
_WELL_FORMED = re.compile(rf"(?:{_BRACKET}|\\.|[^\[\\]+)*+", re.DOTALL)
_SLASH = re.compile(rf"(\\?/)|{_BRACKET}|\\.", re.DOTALL)
_NOT_PLAIN = re.compile(rf"{_BRACKET}|\\.|[*?]", re.DOTALL)
_MEMBER = re.compile(rf"({_CLASS})|(\\.|.)(?:-(\\.|.))?", re.DOTALL)

_ANY = "".join(map(chr, range(256)))
_CLASSES = {
    "[:alnum:]": string.ascii_letters + string.digits,
    "[:alpha:]": string.ascii_letters,
    "[:blank:]": " \t",
    "[:cntrl:]": _ANY[:32] + "\x7f",
    "[:digit:]": string.digits,
    "[:graph:]": _ANY[33:127],
    "[:lower:]": string.ascii_lowercase,
    "[:print:]": _ANY[32:127],
    "[:punct:]": string.punctuation,
    "[:space:]": " \t\n\r",
    "[:upper:]": string.ascii_uppercase,
    "[:xdigit:]": string.hexdigits,
}

# What lies between two stars: for each position, the characters that may stand there.
_Piece = list[str]


def bytewise(text: str) -> str:
    return text if text.isascii() else text.encode(errors="surrogateescape").decode("latin-1")


def split_globs(path: str) -> list[str] | None:
    """A glob for each level. None for an open `[` or a last `\\`, which make git match nothing."""
    if "[" not in path and "\\" not in path:
        return path.split("/")
    if not _WELL_FORMED.fullmatch(path):
        return None
    globs, start = [], 0
    for found in _SLASH.finditer(path):
        if found[1]:
            globs.append(path[start : found.start()])
            start = found.end()
    return [*globs, path[start:]]


def plain_runs(glob: str) -> list[str]:
    """Texts that every matching name holds."""
    return [run for run in _NOT_PLAIN.split(glob) if run]


def fits(name: str, glob: str) -> bool:
    # No regular expression: compiling one for each line of a long file takes seconds.
    first, *rest = _pieces(glob)
    if not rest:
        return len(name) == len(first) and _starts(name, first)
    last = rest.pop()
    at, end = len(first), len(name) - len(last)
    if at > end or not _starts(name, first) or not _starts(name[end:], last):
        return False
    for piece in rest:
        # The earliest place leaves the most room, so no other needs trying.
        while at + len(piece) <= end and not _starts(name[at:], piece):
            at += 1
        at += len(piece)
        if at > end:
            return False
    return True


def _starts(name: str, piece: _Piece) -> bool:
    return all(map(contains, piece, name))


@lru_cache(maxsize=50_000)
def _pieces(glob: str) -> list[_Piece]:
    pieces: list[_Piece] = [[]]
    for token in _TOKEN.findall(glob):
        if token != "*":
            pieces[-1].append(_allowed(token))
        elif pieces[-1] or len(pieces) == 1:
            pieces.append([])
    return pieces


@cache
def _allowed(token: str) -> str:
    if token[0] != "[":
        return _ANY if token == "?" else token[-1]
    negated, members = token[1] in "!^", ""
    for named, low, high in _MEMBER.findall(token[1 + negated : -1]):
        if named and named not in _CLASSES:
            return ""
        members += _CLASSES[named] if named else low[-1]
        if high:
            members += _ANY[ord(low[-1]) : ord(high[-1]) + 1]
    return _ANY.translate(dict.fromkeys(map(ord, members))) if negated else members
