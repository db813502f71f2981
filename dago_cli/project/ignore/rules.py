"""Which files stay out of a deploy, and why."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from dago_cli.project.files.skills import SKILL_FILE, is_skill_file
from dago_cli.project.files.text import MAX_SETTINGS_BYTES, decode, read_bytes
from dago_cli.project.findings import Findings
from dago_cli.project.git.checkout import flattened_link, report_flattened_link
from dago_cli.project.git.repository import find_repository
from dago_cli.project.ignore.patterns import (
    MAX_RULES,
    Effort,
    Patterns,
    count_rules,
    exact_pattern,
    patterns_of,
)

GITIGNORE = ".gitignore"
DAGOIGNORE = ".dagoignore"
DAGOALLOW = ".dagoallow"

_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "__pycache__"}
_LITTER_ENDINGS = (".pyc", ".pyo", ".egg-info", ":zone.identifier")
_DEAD_LINES = {
    r"^!?\./": "Leave out the first dot.",
    r"(?<!\\)\\[^\W_]": "Write / between folders, also on Windows.",
}

Parts = tuple[str, ...]


class Verdict(NamedTuple):
    """Why a path is left out, and by which rule.

    `reason` is None for what .dagoignore brings back. `sweeping` marks a rule like `folder/*`.
    """

    reason: str | None
    sweeping: bool = False
    gitignore: Path | None = None  # the file that holds the rule, if it is git's
    rule: str = ""

    @property
    def is_by_dagoignore(self) -> bool:
        """Whether someone left this out of the deploy on purpose."""
        return bool(self.rule) and self.gitignore is None


class Rules:
    """The ignore files that bear on a project. Paths are parts below `top`, the repository.

    A file that cannot be read leaves nothing out. So it is an error in `findings`, which must
    stop the caller, and without `findings` it is raised.
    """

    def __init__(self, root: Path, findings: Findings | None = None) -> None:
        self.top = find_repository(root) or root
        self.home = self.parts(root)
        self._findings = findings
        self.effort = Effort()
        self._files: dict[tuple[Parts, str], Patterns] = {}

    def parts(self, path: Path) -> Parts:
        return tuple(map(as_unicode, path.relative_to(self.top).parts))

    def judge(self, path: Parts, is_folder: bool) -> Verdict | None:
        """What the rules say about this entry itself. None if they leave it in."""
        name = path[-1].lower()
        if name == ".git":
            return Verdict("hidden")
        if verdict := self._last_match(DAGOIGNORE, path, is_folder):
            return verdict
        if reason := unwanted(name):
            return Verdict(reason)
        verdict = self._last_match(GITIGNORE, path, is_folder)
        return verdict if verdict and verdict.reason else None

    def judge_target(self, path: Parts, is_folder: bool) -> Verdict | None:
        """Why a link's target is left out. Folders that hold the project do not count."""
        last = None
        for size in range(1, len(path) + 1):
            if path[:size] != self.home[:size]:
                last = self.judge(path[:size], is_folder or size < len(path)) or last
        return last if last and last.reason else None

    def brings_back_inside(self, folder: Parts) -> bool:
        return folder[-1].lower() != ".git" and any(
            patterns.brings_back_inside(folder[len(base) :])
            for base, patterns in self._over(DAGOIGNORE, folder)
        )

    def names_by_path(self, path: Parts, is_folder: bool) -> bool:
        """Whether a `!` line with a slash matches: only those reach into a left-out folder."""
        return any(
            pattern.negated and pattern.anchored
            for base, patterns in self._over(DAGOIGNORE, path)
            for pattern in patterns.matching(path[len(base) :], is_folder)
        )

    def kept_from_git(self) -> Iterator[str]:
        """The files that the project's .dagoignore names for a deploy, and that git ignores."""
        for path in self._read(self.home, DAGOIGNORE).brought_back:
            parts = (*self.home, *path.split("/"))
            sizes = range(len(self.home) + 1, len(parts) + 1)
            verdicts = (self._last_match(GITIGNORE, parts[:n], n < len(parts)) for n in sizes)
            if any(verdict and verdict.reason for verdict in verdicts):
                yield path

    def allows_key(self, path: str) -> bool:
        last = max(self._read(self.home, DAGOALLOW).along(path.split("/")), default=None)
        return last is not None and not last.negated

    def _last_match(self, file: str, path: Parts, is_folder: bool) -> Verdict | None:
        for base, patterns in self._over(file, path):
            if pattern := next(patterns.matching(path[len(base) :], is_folder), None):
                if pattern.negated:
                    return Verdict(None)
                reason = f"ignored by {self._label(base, file)}:{pattern.line}"
                source = self._path(base, file) if file == GITIGNORE else None
                return Verdict(reason, pattern.globs[-1] == "*", source, pattern.text)
        return None

    def _over(self, file: str, path: Parts) -> Iterator[tuple[Parts, Patterns]]:
        """The files of this name over a path, strongest first, each with its folder."""
        bases = [path[:size] for size in reversed(range(len(path)))]
        if file == DAGOIGNORE:  # the project's own has the last word
            bases.sort(key=lambda base: base != self.home)
        for base in bases:
            if patterns := self._read(base, file):
                yield base, patterns

    def _path(self, base: Parts, file: str) -> Path:
        return self.top.joinpath(*map(as_native, base), file)

    def _read(self, base: Parts, file: str) -> Patterns:
        if (base, file) not in self._files:
            text = self._text(base, file) if os.path.lexists(self._path(base, file)) else ""
            self._files[base, file] = patterns_of(text, self.effort)
        return self._files[base, file]

    def _text(self, base: Parts, file: str) -> str:
        label, findings = self._label(base, file), self._findings or Findings()
        text = _read_ignore_file(label, self._path(base, file), findings)
        if text is None and self._findings is None:
            raise findings.failure(label)
        if text and file == DAGOIGNORE:
            _report_dead_lines(label, text, findings)
        return text or ""

    def _label(self, base: Parts, file: str) -> str:
        shared = sum(base[:size] == self.home[:size] for size in range(1, len(self.home) + 1))
        return "/".join([*[".."] * (len(self.home) - shared), *base[shared:], file])


def _read_ignore_file(label: str, path: Path, findings: Findings) -> str | None:
    content = read_bytes(label, path, MAX_SETTINGS_BYTES, findings)
    if content is None:
        return None
    if content.startswith(b"../") and flattened_link(path):
        report_flattened_link(label, findings)
        return None
    text = decode(label, content, findings)
    if text and count_rules(text) > MAX_RULES:
        message = f"The file is over the limit of {MAX_RULES:,} rules."
        findings.error(label, message, "Name folders, or use wildcards.")
        return None
    return text


def _report_dead_lines(label: str, text: str, findings: Findings) -> None:
    """Report a line that cannot match what it names, since that would be uploaded."""
    for number, line in enumerate(text.split("\n"), 1):
        if re.search(r"\r[^\r]", line):
            findings.error(label, "The lines end in a lone CR.", "Save it with LF or CRLF.", number)
        elif not line.startswith("#"):
            for shape, fix in _DEAD_LINES.items():
                if re.search(shape, line):
                    findings.error(label, "This line would match nothing.", fix, number)


def unwanted(name: str) -> str | None:
    """Why a file or folder of this name is left out with no rule asking for it."""
    if name.startswith("."):
        return "hidden"
    if name.endswith(("~", ".swp")) or (name.startswith("#") and name.endswith("#")):
        return "an editor's backup"
    is_litter = name.lower() in _LITTER or name.lower().endswith(_LITTER_ENDINGS)
    return "OS or Python litter" if is_litter else None


def deploy_or_leave_out(path: str) -> str:
    """The fix for a path that .dagoignore has to decide about."""
    return (
        f"To deploy it, add `!{exact_pattern(path)}` to the project's {DAGOIGNORE}. "
        f"To leave it out, add `{line_leaving_out(path)}`."
    )


def line_leaving_out(path: str) -> str:
    """The .dagoignore line for a path. For a SKILL.md it names the whole skill."""
    return exact_pattern(path.removesuffix(SKILL_FILE) if is_skill_file(path) else path)


def as_unicode(name: str) -> str:
    """A file's name read as UTF-8, whatever the locale."""
    return name if name.isascii() else os.fsencode(name).decode(errors="surrogateescape")


def as_native(name: str) -> str:
    return name if name.isascii() else os.fsdecode(name.encode(errors="surrogateescape"))
