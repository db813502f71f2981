"""Lines in .gitignore's syntax.

A pattern is asked about one entry at a time, never about the folders above it. That is how a
project inside an ignored folder still deploys, and how `!folder/` leaves the .env in it hidden.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

Parts = Sequence[str]


class Pattern(NamedTuple):
    line: int
    globs: tuple[str, ...]
    negated: bool
    anchored: bool
    only_folders: bool

    def matches(self, parts: Parts, is_folder: bool) -> bool:
        if self.only_folders and not is_folder:
            return False
        if not _fits(parts[-1], self.globs[-1]):
            return False
        return not self.anchored or len(self.globs) in self._positions(parts)

    def reaches_into(self, folder: Parts) -> bool:
        """Whether it spells out a path that goes through this folder."""
        return self.anchored and any(at < len(self.globs) for at in self._positions(folder))

    def _positions(self, parts: Parts) -> set[int]:
        """How many globs can have been used up by these parts."""
        globs, reached = self.globs, {0}
        for part in parts:
            live = {at for at in reached if at < len(globs)}
            reached = {at for at in live if globs[at] == "**"}
            live = (live - reached) | {at + 1 for at in reached}
            reached |= {at + 1 for at in live if _fits(part, globs[at])}
        return reached


class Patterns:
    """The lines of one file."""

    def __init__(self, text: str) -> None:
        self.all = parse_patterns(text)

    def last_match(self, parts: Parts, is_folder: bool) -> Pattern | None:
        return next((p for p in reversed(self.all) if p.matches(parts, is_folder)), None)

    def nearest_match(self, file: Parts) -> Pattern | None:
        """The last line that matches the file, or else the closest folder above it."""
        sizes = range(len(file), 0, -1)
        return next(filter(None, (self.last_match(file[:n], n < len(file)) for n in sizes)), None)


def parse_patterns(text: str) -> tuple[Pattern, ...]:
    patterns = []
    for number, line in enumerate(text.split("\n"), 1):
        line = line.removesuffix("\r")
        trimmed = line.rstrip(" ")
        line = trimmed + " " if trimmed.endswith("\\") and trimmed != line else trimmed
        body = line.removeprefix("!").removesuffix("/")
        if line.startswith("#") or not body.strip("/"):
            continue
        globs: list[str] = []
        for glob in map(_as_fnmatch, body.removeprefix("/").split("/")):
            if globs[-1:] != ["**"] or glob != "**":
                globs.append(glob)
        if globs[-1] == "**":  # everything inside, but not the folder itself
            globs.append("*")
        patterns.append(Pattern(number, tuple(globs), line[0] == "!", "/" in body, line[-1] == "/"))
    return tuple(patterns)


def exact_pattern(path: str) -> str:
    """The line that matches this path and no other."""
    return "/" + re.sub(r"[\\*?\[]| $", r"\\\g<0>", path)


def _as_fnmatch(glob: str) -> str:
    if "\\" not in glob and "[^" not in glob:
        return glob
    return re.sub(r"\\([*?\[])|\\(.)|\[\^", lambda m: f"[{m[1]}]" if m[1] else m[2] or "[!", glob)


def _fits(name: str, glob: str) -> bool:
    # A repository's .gitignore can have hundreds of lines, and fnmatch compiles each one.
    if "[" in glob or "?" in glob or glob.count("*") > 1:
        return fnmatchcase(name, glob)
    head, star, tail = glob.partition("*")
    return name.startswith(head) and name[len(head) :].endswith(tail) if star else name == glob
