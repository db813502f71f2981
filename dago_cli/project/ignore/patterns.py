"""Lines in .gitignore's syntax.

A pattern is asked about one entry at a time, never about the folders above it. That is how a
project inside an ignored folder still deploys, and how `!folder/` leaves the .env in it hidden.

Git compares bytes, so `?` does not match `é`. Globs and names here have a character for each byte.
"""

from __future__ import annotations

import copy
import re
import string
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from operator import contains
from typing import NamedTuple

Parts = Sequence[str]

MAX_RULES = 20_000
_EXACT_NEGATION = re.compile(r"!/?((?:[^*?\[\\]|\\.)+)(?<!/)")  # of one file, with no wildcard

_KEY_LENGTH = 12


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


class Effort:
    """How often rules have been compared with names. A larger project is allowed more."""

    BASE, PER_NAME = 50_000, 100

    comparisons = names = 0

    @property
    def is_excessive(self) -> bool:
        return self.comparisons > self.BASE + self.PER_NAME * self.names


class Pattern(NamedTuple):
    line: int
    text: str
    globs: tuple[str, ...]
    negated: bool
    anchored: bool
    only_folders: bool

    def matches(self, parts: Parts, is_folder: bool) -> bool:
        if self.only_folders and not is_folder:
            return False
        if not fits(bytewise(parts[-1]), self.globs[-1]):
            return False
        return not self.anchored or len(self.globs) in self._positions(parts)

    def reaches_into(self, folder: Parts) -> bool:
        """Whether it spells out a path that goes through this folder."""
        return self.anchored and any(at < len(self.globs) for at in self._positions(folder))

    def _positions(self, parts: Parts) -> set[int]:
        """How many globs can have been used up by these parts."""
        globs, reached = self.globs, {0}
        for part in map(bytewise, parts):
            live = {at for at in reached if at < len(globs)}
            reached = {at for at in live if globs[at] == "**"}
            live = (live - reached) | {at + 1 for at in reached}
            reached |= {at + 1 for at in live if fits(part, globs[at])}
            if not reached:
                break
        return reached


class Patterns:
    """The lines of one file, each filed under a text that a path must hold to match it.

    So a path meets few of them, however long the file.
    """

    def __init__(self, text: str) -> None:
        self.effort = Effort()
        self._filed: dict[str, list[Pattern]] = {}
        self._keys_in: dict[str, set[str]] = {}
        self._plain_ways: set[tuple[str, ...]] = set()
        self._wild_ways: list[Pattern] = []
        self.brought_back: list[str] = []  # the files that a `!` line names by their exact path
        for pattern in parse_patterns(text):
            if pattern.anchored and (exact := _EXACT_NEGATION.fullmatch(pattern.text)):
                self.brought_back.append(re.sub(r"\\(.)", r"\1", exact[1]))
            self._filed.setdefault(self._rarest_key(pattern), []).append(pattern)
            if pattern.negated and pattern.anchored:
                self._note_way(pattern)
        self._lengths = {len(key) for key in self._filed}

    def __bool__(self) -> bool:
        return bool(self._filed)

    def matching(self, parts: Parts, is_folder: bool) -> Iterator[Pattern]:
        """The lines that match, the last and so the strongest first."""
        keys = {key for part in parts for key in self._keys(part)}
        for pattern in sorted((p for key in keys for p in self._filed[key]), reverse=True):
            self.effort.comparisons += len(parts) if pattern.anchored else 1
            if pattern.matches(parts, is_folder):
                yield pattern

    def along(self, file: Parts) -> Iterator[Pattern]:
        """The strongest line for the file, and then for each folder above it that has one."""
        for size in range(len(file), 0, -1):
            if pattern := next(self.matching(file[:size], size < len(file)), None):
                yield pattern

    def brings_back_inside(self, folder: Parts) -> bool:
        """Whether a `!` line spells out a path that goes through this folder."""
        if tuple(map(bytewise, folder)) in self._plain_ways:
            return True
        self.effort.comparisons += len(folder) * len(self._wild_ways)
        return any(pattern.reaches_into(folder) for pattern in self._wild_ways)

    def _rarest_key(self, pattern: Pattern) -> str:
        keys = [
            run[at : at + _KEY_LENGTH]
            for glob in pattern.globs
            for run in plain_runs(glob)
            for at in range(0, len(run), _KEY_LENGTH)
        ]
        return min(keys, key=lambda key: (len(self._filed.get(key, ())), -len(key)), default="")

    def _keys(self, part: str) -> set[str]:
        if part not in self._keys_in:
            name = bytewise(part)
            held = {name[at : at + n] for n in self._lengths for at in range(len(name) - n + 1)}
            self._keys_in[part] = held & self._filed.keys()
        return self._keys_in[part]

    def _note_way(self, pattern: Pattern) -> None:
        folders = pattern.globs[:-1]
        # The prefixes of an absurdly deep path would fill the memory.
        if len(folders) < 16 and all(plain_runs(glob) == [glob] for glob in folders):
            self._plain_ways.update(folders[: size + 1] for size in range(len(folders)))
        else:
            self._wild_ways.append(pattern)


# Every project of a repository reads the same ignore files at its root.
_shared = lru_cache(maxsize=16)(Patterns)


def patterns_of(text: str, effort: Effort) -> Patterns:
    patterns = copy.copy(_shared(text))
    patterns.effort = effort
    return patterns


def count_rules(text: str) -> int:
    return len(re.findall(r"(?m)^[^#\r\n]", text))


def parse_patterns(text: str) -> tuple[Pattern, ...]:
    patterns = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.startswith("#") or not (line := _trimmed(line.removesuffix("\r"))):
            continue
        body = line.removeprefix("!").removesuffix("/")
        globs: list[str] = []
        for glob in split_globs(bytewise(body.removeprefix("/"))) or ():
            if len(glob) < 2 or glob.strip("*"):
                globs.append(glob)
            elif globs[-1:] != ["**"]:
                globs.append("**")
        if not globs or "" in globs:
            continue
        if globs[-1] == "**":  # everything inside, but not the folder itself
            globs.append("*")
        negated, anchored, only_folders = line[0] == "!", "/" in body, line[-1] == "/"
        patterns.append(Pattern(number, line, tuple(globs), negated, anchored, only_folders))
    return tuple(patterns)


def exact_pattern(path: str) -> str:
    """The line that matches this path and no other."""
    return "/" + re.sub(r"[\\*?\[]| $", r"\\\g<0>", path)


def _trimmed(line: str) -> str:
    """Without its last spaces, but for one that a backslash keeps."""
    bare = line.rstrip(" ")
    return line[: len(bare) + (len(bare) - len(bare.rstrip("\\"))) % 2]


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
    """The parts of a glob without wildcards, which every matching name holds."""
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
