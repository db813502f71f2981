"""Finding a project's files without reading them: links followed, rules and limits applied."""

from __future__ import annotations

import errno
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dago_cli.core.files import MAX_AGENT_BYTES
from dago_cli.core.requirements import FILE as REQUIREMENTS_FILE
from dago_cli.project.files.text import unreadable
from dago_cli.project.findings import Findings
from dago_cli.project.git import checkout
from dago_cli.project.ignore.patterns import exact_pattern
from dago_cli.project.ignore.rules import (
    DAGOIGNORE,
    Parts,
    Rules,
    Verdict,
    as_unicode,
    deploy_or_leave_out,
)

MAX_FILES = 10_000
MAX_DEPTH = 32
# Links can multiply folders without adding a file.
_MAX_FOLDERS = 30_000

AGENT_ENTRIES = ("agent.json", "AGENTS.md", "tools.json", "skills")
PROJECT_ENTRIES = (*AGENT_ENTRIES, "subagents")
STRAY = Verdict("not part of a skill or a subagent")
UNSENDABLE = re.compile("[\\\\\x00-\x1f\x7f\ud800-\udfff]")


@dataclass(eq=False, repr=False)
class ProjectTree:
    """Project paths: those to read, those left out, and those already reported as broken."""

    files: dict[str, Path] = field(default_factory=dict)
    left_out: dict[str, Verdict] = field(default_factory=dict)
    broken: set[str] = field(default_factory=set)
    links: dict[str, Path] = field(default_factory=dict)  # where each followed link leads
    complete: bool = True


class _Folder(NamedTuple):
    path: Parts  # below the project, as it would be uploaded
    real: Path
    real_parts: Parts  # below the repository, with links resolved
    above: tuple[Path, ...] = ()
    left_out: Verdict | None = None


@dataclass
class _OverLimitError(Exception):
    path: str
    limit: str
    fix: str = f"Remove what the agent does not need, or list it in {DAGOIGNORE}."


def scan(
    root: Path, findings: Findings, rules: Rules | None = None, *, requirements: bool = True
) -> ProjectTree:
    """`requirements` says whether the requirements.txt beside agent.json counts."""
    rules = rules or Rules(root, findings)
    entries = (*PROJECT_ENTRIES, REQUIREMENTS_FILE) if requirements else PROJECT_ENTRIES
    walk = _Walk(rules, findings, entries)
    try:
        walk.visit(_Folder((), root, rules.home))
    except _OverLimitError as over:
        findings.error(over.path, f"The project is over the limit of {over.limit}.", over.fix)
        walk.tree.complete = False
    return walk.tree


def resolve_link(label: str, path: Path, top: Path, findings: Findings) -> Path | None:
    """Where a path really leads, if that is somewhere inside `top`."""
    try:
        target = Path(os.path.realpath(path, strict=True))
    except OSError as error:
        cause = "loops" if error.errno == errno.ELOOP else "dangles: its target does not exist"
        findings.error(label, f"The link {cause}.", "Point it at a file or folder, or remove it.")
        return None
    if not target.is_relative_to(top):
        place = "repository" if os.path.lexists(top / ".git") else "project"
        fix = f"Move or copy its target into the {place}, or remove the link."
        findings.error(label, f"The link leads outside the {place}.", fix)
        return None
    return target


class _Walk:
    def __init__(self, rules: Rules, findings: Findings, entries: tuple[str, ...]) -> None:
        self.rules, self.findings, self.entries = rules, findings, entries
        self.tree = ProjectTree()
        self.size = self.folders = 0
        self.largest = (0, "")

    def visit(self, folder: _Folder) -> None:
        label = "/".join(folder.path) or "."
        self.folders += 1
        if self.folders > _MAX_FOLDERS:
            raise _OverLimitError(label, f"{_MAX_FOLDERS:,} folders")
        try:
            with os.scandir(folder.real) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
            if not entries and not folder.left_out:
                self._check_empty(label, folder)
            for entry in entries:
                if folder.path or entry.name in self.entries:
                    self._take(folder, entry)
        except OSError as error:
            unreadable(label, error, self.findings)
            self.tree.broken.add(label)

    def _check_empty(self, label: str, folder: _Folder) -> None:
        if folder.path and checkout.is_absent_submodule(folder.real):
            fix = f"Run `git submodule update --init`, or add `{exact_pattern(label)}` to"
            self.findings.error(label, "This submodule is not checked out.", f"{fix} {DAGOIGNORE}.")
        elif _is_skill_or_subagent(folder.path):
            message = "The folder is empty, so it is not deployed."
            self.findings.warn(label, message, "Fill it or remove it.")

    def _take(self, parent: _Folder, entry: os.DirEntry[str]) -> None:
        name = as_unicode(entry.name)
        path = (*parent.path, name)
        label, real, real_parts = "/".join(path), Path(entry.path), (*parent.real_parts, name)
        # Windows junctions are links that is_symlink() does not see.
        is_link = entry.is_symlink() or (os.name == "nt" and real.resolve() != real)
        flattened = None if is_link else _flattened_link(entry)
        # A link that leads nowhere may have been a skill, so it must not pass for a stray file.
        is_folder = (
            not os.path.isfile(flattened or real)  # noqa: PTH113
            if is_link or flattened
            else entry.is_dir()
        )
        self._count_name()
        verdict = self._judge(parent, path, real_parts, is_folder)
        may_be_out = is_folder and bool(verdict or is_link)
        reachable = may_be_out and self.rules.brings_back_inside(self.rules.home + path)
        if verdict and verdict.reason and not reachable:
            self.tree.left_out[f"{label}/" if is_folder else label] = verdict
            return
        if flattened:
            checkout.report_flattened_link(label, self.findings)
            self.tree.broken.add(label)
            return
        if is_link:
            target = self._follow(label, real, parent)
            if target is None:
                self.tree.broken.add(label)
                return
            real, real_parts = target, self.rules.parts(target)
            self.tree.links[label] = target
            if ".git" in map(str.lower, real_parts):
                verdict, reachable = Verdict("its target is hidden"), False
            elif not verdict and (found := self.rules.judge_target(real_parts, is_folder)):
                verdict = found._replace(reason=f"its target is {found.reason}", sweeping=False)
                if is_folder and not reachable and _is_skill_or_subagent(path):
                    report = self.findings.warn if found.is_by_dagoignore else self.findings.error
                    report(label, f"Left out: {verdict.reason}.", deploy_or_leave_out(label))
        left_out = verdict if verdict and verdict.reason else None
        if left_out and not reachable:
            self.tree.left_out[f"{label}/" if is_folder else label] = left_out
        elif UNSENDABLE.search(name):
            shown = label.encode(errors="backslashreplace").decode()
            message = "The name has a backslash, a control character or bytes that are not UTF-8."
            self.findings.error(shown, message, "Rename it.")
        elif len(path) > MAX_DEPTH:
            raise _OverLimitError(label, f"{MAX_DEPTH} levels of folders")
        elif is_folder:
            self.visit(_Folder(path, real, real_parts, (*parent.above, parent.real), left_out))
        elif entry.is_file():
            self._add(label, real, entry.stat().st_size)
        else:
            self.tree.left_out[label] = Verdict("not a regular file")

    def _count_name(self) -> None:
        effort = self.rules.effort
        effort.names += 1
        if effort.is_excessive:
            limit = f"{effort.PER_NAME} comparisons with ignore rules for each name"
            raise _OverLimitError(".", limit, "Use fewer rules that differ only in wildcards.")

    def _judge(self, parent: _Folder, path: Parts, real: Parts, is_folder: bool) -> Verdict | None:
        full = self.rules.home + path
        verdict = self.rules.judge(full, is_folder)
        if not verdict and real != full:
            verdict = self.rules.judge(real, is_folder)
        if parent.left_out and not (verdict and self.rules.names_by_path(full, is_folder)):
            if verdict and verdict.reason and not verdict.gitignore:
                return parent.left_out._replace(sweeping=True, gitignore=None)  # meant, too
            return parent.left_out._replace(sweeping=True)
        if not verdict and is_stray(path, is_folder):
            return STRAY
        return verdict

    def _follow(self, label: str, link: Path, parent: _Folder) -> Path | None:
        target = resolve_link(label, link, self.rules.top, self.findings)
        if target and any(folder.is_relative_to(target) for folder in (*parent.above, parent.real)):
            fix = f"Remove it, or add `{exact_pattern(label)}` to {DAGOIGNORE}."
            self.findings.error(label, "The link loops: it leads to a folder that holds it.", fix)
            return None
        return target

    def _add(self, label: str, real: Path, size: int) -> None:
        self.tree.files[label] = real
        if label == "agent.json":  # settings, not one of the agent's files
            return
        self.size += size
        self.largest = max(self.largest, (size, label))
        if self.size > MAX_AGENT_BYTES:
            limit = f"{MAX_AGENT_BYTES >> 20} MiB; this is its largest file so far"
            raise _OverLimitError(self.largest[1], limit)
        if len(self.tree.files) - ("agent.json" in self.tree.files) > MAX_FILES:
            raise _OverLimitError(label.rpartition("/")[0] or label, f"{MAX_FILES:,} files")


def _flattened_link(entry: os.DirEntry[str]) -> Path | None:
    is_small = entry.is_file() and 0 < entry.stat().st_size <= checkout.MAX_LINK_BYTES
    return checkout.flattened_link(Path(entry.path)) if is_small else None


def _is_skill_or_subagent(path: Parts) -> bool:
    if path[:1] == ("subagents",) and len(path) > 2:
        path = path[2:]
    return len(path) == 2 and path[0] in ("skills", "subagents")


def is_stray(path: Parts, is_folder: bool) -> bool:
    if path[0] == "subagents" and len(path) > 2:
        path = path[2:]
        if len(path) == 1 and path[0] not in AGENT_ENTRIES:
            return True
    return not is_folder and path[0] in ("skills", "subagents") and len(path) <= 2
