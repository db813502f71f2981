"""Finding the skills in a commit, and the files that each would bring."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dago_cli.core.errors import DagoError
from dago_cli.core.files import MAX_AGENT_BYTES, Files, as_text, normalised
from dago_cli.core.frontmatter import split_frontmatter
from dago_cli.project.files.skills import (
    SKILL_FILE,
    beside,
    is_manual,
    is_skill_name,
    relative_links,
    with_quoted_values,
)
from dago_cli.project.git.repository import LINK_MODE, SUBMODULE_MODE
from dago_cli.project.ignore.rules import unwanted
from dago_cli.project.load.tree import MAX_FILES
from dago_cli.project.model import LeftOut
from dago_cli.project.write.safe_paths import UnsafePathError, check_inside, check_portable
from dago_cli.skills.snapshot import SourceSnapshot

_LICENCE = re.compile(r"(?i)((un)?licen[cs]e|copying)([-._][\w.-]*)?")
_NOTICE = re.compile(r"(?i)notice(\.\w+)?")
_MAX_LINKS = 40
_MAX_LINK_BYTES = 4096
_PICK = "Leave this skill out with --except NAME, or copy it by hand."


class SkillFolder(NamedTuple):
    """A skill's name, and its folder in the repository, which is `.` for the root."""

    name: str
    path: str


@dataclass(frozen=True)
class Offer:
    """The files that adding one skill would bring.

    `files` are by their paths in the project. `licence` are paths in the repository.
    """

    place: SkillFolder
    files: Files
    licence: tuple[str, ...]
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]


class Catalogue:
    """The skills in one commit of a repository."""

    def __init__(self, snapshot: SourceSnapshot) -> None:
        self.snapshot = snapshot
        self._children: dict[str, dict[str, None]] = {}
        for path in snapshot.entries:
            while path:
                parent, _, name = path.rpartition("/")
                self._children.setdefault(parent, {})[name] = None
                path = parent
        self._targets: dict[str, str] = {}
        self._names = self._bytes = 0
        self.passed_over: list[str] = []  # a sentence for each SKILL.md in the wrong case
        self.places = self._find()
        self._folders = {place.path for place in self.places}

    def choose(self, only: Collection[str], but: Collection[str] = ()) -> list[SkillFolder]:
        """The skills with the names or paths in `only`, or else all, less those in `but`."""
        source, chosen = self.snapshot.source, dict[str, SkillFolder]()
        if not self.places:
            hint = " ".join([f"A skill is a folder with a {SKILL_FILE} in it.", *self.passed_over])
            raise DagoError(f"{source} has no skills.", hint=hint, code="not_found")
        dropped = {place for word in but for place in self._named(word, or_below=True)}
        for word in only or sorted({place.name for place in self.places}):
            if not (found := [place for place in self._named(word) if place not in dropped]):
                continue
            # Repositories keep copies for each tool in hidden folders, such as .claude/skills.
            found = [place for place in found if not re.search(r"(^|/)\.\w", place.path)] or found
            if chosen.setdefault(found[0].name, found[0]) != found[0]:
                found = [chosen[found[0].name], found[0]]
            if len({self._version(place) for place in found}) > 1:
                raise DagoError(
                    f"{source} has several skills named {found[0].name}:"
                    + "".join(f"\n  {place.path}" for place in found),
                    hint="Take one by its path, with --only PATH.",
                    code="ambiguous",
                )
        return list(chosen.values())

    def _named(self, word: str, *, or_below: bool = False) -> list[SkillFolder]:
        path = posixpath.normpath(word)
        found = [place for place in self.places if place.name == word] or [
            place
            for place in self.places
            if place.path == path or (or_below and place.path.startswith(f"{path}/"))
        ]
        if not found:
            names = ", ".join(sorted({place.name for place in self.places}))
            raise DagoError(
                f"{self.snapshot.source} has no skill {word}.",
                hint=" ".join([f"It has: {names}.", *self.passed_over]),
                code="not_found",
            )
        return found

    def offer(self, place: SkillFolder) -> Offer:
        folder, home = _folder(place), f"skills/{place.name}"
        left_out: list[LeftOut] = []
        origins = dict(self._walk(home, folder, (), left_out))
        licence = self._licence(folder)
        for path in licence:
            label = f"{home}/{posixpath.basename(path)}"
            origins.setdefault(label, self._resolve(label, path))
        files = dict(zip(origins, map(normalised, self._read([*origins.values()])), strict=True))
        notes = [] if licence else [f"{place.name} comes with no licence file."]
        path = f"{home}/{SKILL_FILE}"
        if (text := as_text(files.get(path, b""))) and (quoted := with_quoted_values(text)) != text:
            files[path] = quoted.encode()
            notes.append(f"{path}: put quotes around a frontmatter value that was not valid YAML.")
        if is_manual(split_frontmatter(text or "")[0]):
            notes.append(
                f"{place.name} is meant to be started by a person, but an agent may use it."
            )
        notes += [
            f"{copy} refers to {link}, which is outside the skill and is not copied with it."
            for copy, origin in origins.items()
            for link in relative_links(copy, files[copy])
            if beside(copy, link) not in files and beside(origin, link) in self.snapshot.entries
        ]
        return Offer(place, files, licence, tuple(left_out), tuple(notes))

    def _find(self) -> list[SkillFolder]:
        """A SKILL.md inside another skill is a supporting file, unless that skill is the root."""
        folders, waiting = [], deque([""])
        while waiting:
            folder = waiting.popleft()
            is_skill = posixpath.join(folder, SKILL_FILE) in self.snapshot.entries
            if is_skill:
                folders.append(folder)
            else:
                self.passed_over += (
                    f"{posixpath.join(folder, name)} is passed over: agents read only {SKILL_FILE}."
                    for name in self._children.get(folder, ())
                    if name.lower() == SKILL_FILE.lower()
                )
            if not (is_skill and folder):
                names = (name for name in self._children.get(folder, ()) if name != "node_modules")
                waiting += (posixpath.join(folder, name) for name in names)
        heads = self._read([posixpath.join(folder, SKILL_FILE) for folder in folders])
        self._bytes = 0
        repository = re.split("[/:]", self.snapshot.source.url)[-1].removesuffix(".git")
        places = []
        for folder, head in zip(folders, heads, strict=True):
            name = split_frontmatter(as_text(normalised(head)) or "")[0].get("name")
            if not (isinstance(name, str) and is_skill_name(name)):
                name = (posixpath.basename(folder) or repository).lstrip(".")
            places.append(SkillFolder(name, folder or "."))
        return places

    def _version(self, place: SkillFolder) -> frozenset[tuple[str, str]]:
        start = posixpath.join(_folder(place), "")
        inside = ((p, e) for p, e in self.snapshot.entries.items() if p.startswith(start))
        return frozenset((path.removeprefix(start), entry.blob) for path, entry in inside)

    def _walk(
        self, home: str, folder: str, above: tuple[str, ...], left_out: list[LeftOut]
    ) -> Iterator[tuple[str, str]]:
        """Each file's path in the project, and in the repository with links followed."""
        for name in self._children[folder]:
            label, path = f"{home}/{name}", posixpath.join(folder, name)
            self._names += 1
            if self._names > 3 * MAX_FILES:  # links can multiply folders without adding a file
                raise over_limit(f"{MAX_FILES:,} files")
            if "" in (*above, folder) and path in self._folders:  # a skill below the root one
                continue
            if reason := unwanted(name):
                left_out.append(LeftOut(label, reason))
                continue
            check_inside(label)
            check_portable(label)
            path = self._resolve(label, path)
            if reason := unwanted(posixpath.basename(path)):
                left_out.append(LeftOut(label, f"its target is {reason}"))
            elif path not in self._children:
                yield label, path
            elif any(
                f"{outer}/".startswith(posixpath.join(path, "")) for outer in (*above, folder)
            ):
                raise UnsafePathError(label, "the link leads to a folder that holds it", hint=_PICK)
            else:
                yield from self._walk(label, path, (*above, folder), left_out)

    def _resolve(self, label: str, path: str) -> str:
        """Follow links as a file system would, but only within the commit."""
        done: list[str] = []
        waiting, links = path.split("/"), 0
        while waiting:
            name = waiting.pop(0)
            here = "/".join([*done, name])
            entry = self.snapshot.entries.get(here)
            if name == ".." and done:
                done.pop()
            elif name in ("", "."):
                continue
            elif entry is None and here not in self._children:
                cause = "leads outside the repository" if name == ".." else "dangles"
                raise UnsafePathError(label, f"the link {cause}", hint=_PICK)
            elif entry and entry.mode == SUBMODULE_MODE:
                raise UnsafePathError(label, "it is in a submodule", hint=_PICK)
            elif entry and entry.mode == LINK_MODE:
                links += 1
                if links > _MAX_LINKS or entry.size > _MAX_LINK_BYTES:
                    raise UnsafePathError(label, "the link loops", hint=_PICK)
                if here not in self._targets:
                    self._targets[here] = self.snapshot.read([here])[0].decode(errors="replace")
                if self._targets[here].startswith("/"):
                    reason = "the link leads outside the repository"
                    raise UnsafePathError(label, reason, hint=_PICK)
                waiting[:0] = self._targets[here].split("/")
            else:
                done.append(name)
        return "/".join(done)

    def _licence(self, folder: str) -> tuple[str, ...]:
        """The nearest licence in or above the folder, and the notice beside it."""
        paths = {name: posixpath.join(folder, name) for name in self._children[folder]}
        files = {name: path for name, path in paths.items() if path in self.snapshot.entries}
        if found := [path for name, path in files.items() if _LICENCE.fullmatch(name)]:
            return (*found, *(path for name, path in files.items() if _NOTICE.fullmatch(name)))
        return self._licence(posixpath.dirname(folder)) if folder else ()

    def _read(self, paths: Sequence[str]) -> list[bytes]:
        if folder := next((path for path in paths if path not in self.snapshot.entries), None):
            raise UnsafePathError(folder, "a licence's link leads to this folder", hint=_PICK)
        self._bytes += sum(self.snapshot.entries[path].size for path in paths)
        if self._bytes > MAX_AGENT_BYTES:
            raise over_limit(f"{MAX_AGENT_BYTES >> 20} MiB")
        return self.snapshot.read(paths)


def over_limit(limit: str) -> DagoError:
    return DagoError(
        f"With these skills the project would be over the limit of {limit}. Nothing was written.",
        hint="Take fewer, with --only NAME.",
        code="too_large",
    )


def _folder(place: SkillFolder) -> str:
    return "" if place.path == "." else place.path
