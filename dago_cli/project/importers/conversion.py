"""Reading another tool's folder, and gathering the project that it becomes."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dago_cli.core.errors import DagoError
from dago_cli.core.files import MAX_AGENT_BYTES, normalised
from dago_cli.core.subagents import Subagent, render_subagent
from dago_cli.project.files.agent import is_subagent_name
from dago_cli.project.files.jsonfile import dump_json
from dago_cli.project.files.text import decode
from dago_cli.project.findings import Findings
from dago_cli.project.ignore.rules import Rules, as_native, as_unicode, unwanted
from dago_cli.project.load.tree import MAX_DEPTH, MAX_FILES
from dago_cli.project.model import LeftOut

# Given a stdio server's name and its exact command: whether the user wants it.
AgreesTo = Callable[[str, str], bool]


@dataclass
class Conversion:
    """The project that another tool's folder is being turned into.

    The source is only read. `settings` is an agent.json, and `servers` are a .mcp.json's.
    """

    root: Path
    agrees_to: AgreesTo = lambda name, command: False
    settings: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    servers: dict[str, Any] = field(default_factory=dict, repr=False)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._rules = Rules(self.root)
        self._names = self._bytes = 0

    def leave(self, what: str, reason: str) -> None:
        if LeftOut(what, reason) not in self.left_out:
            self.left_out.append(LeftOut(what, reason))

    def find(self, path: str) -> Path | None:
        """Where the path really is, unless it is absent or a link takes it out of bounds."""
        place, top = self.root / as_native(path), self._rules.top
        if not os.path.lexists(place):
            return None
        real = Path(os.path.realpath(place))
        if not real.is_relative_to(top) or ".git" in map(str.lower, real.relative_to(top).parts):
            self.leave(path, "it leads outside the repository")
        elif not (real.is_file() or real.is_dir()):
            self.leave(path, "it is not a regular file, or its link dangles")
        elif unwanted(real.name) and not unwanted(place.name):
            self.leave(path, "its target is hidden")
        else:
            return real
        return None

    def read(self, path: str) -> bytes | None:
        real = self.find(path)
        if real is None or real.is_dir():
            return None
        self._bytes += real.stat().st_size
        if self._bytes > MAX_AGENT_BYTES:
            raise self._over(f"{MAX_AGENT_BYTES >> 20} MiB", path)
        return normalised(real.read_bytes())

    def text(self, path: str) -> str | None:
        content, findings = self.read(path), Findings()
        text = None if content is None else decode(path, content, findings)
        findings.raise_errors(path)
        return text

    def names(self, folder: str) -> list[str]:
        real = self.find(folder)
        names = [as_unicode(p.name) for p in real.iterdir()] if real and real.is_dir() else []
        self._names += len(names)
        if self._names > 3 * MAX_FILES or folder.count("/") > MAX_DEPTH:
            raise self._over(f"{MAX_FILES:,} files or {MAX_DEPTH} levels", folder)
        return sorted(names)

    def walk(self, folder: str, above: Collection[Path] = ()) -> Iterator[str]:
        """The files in and below a folder, but for those that a deploy would leave out."""
        above = [*above, (self.root / as_native(folder)).resolve()]
        for path in (posixpath.join(folder, name) for name in self.names(folder)):
            if (real := self.find(path)) is None:
                continue
            verdict = self._rules.judge((*self._rules.home, *path.split("/")), real.is_dir())
            if verdict and verdict.reason:
                self.leave(f"{path}/" if real.is_dir() else path, verdict.reason)
            elif real.is_file():
                yield path
            elif any(outer.is_relative_to(real) for outer in above):
                self.leave(path, "it leads to a folder that holds it")
            else:
                yield from self.walk(path, above)

    def files_at(self, path: str) -> list[str]:
        """The file itself, or the files in and below the folder."""
        real = self.find(path)
        return [path] if real and real.is_file() else list(self.walk(path))

    def add_subagent(self, path: str, name: str, subagent: Subagent, tools: Any) -> str | None:
        """Add a subagent and return its folder, or None if its name is taken.

        It always has a tools.json, or it would inherit the agent's tools.
        """
        folder = "subagents/" + (name if is_subagent_name(name) else re.sub(r"\W+", "-", name))
        if f"{folder}/AGENTS.md".casefold() in map(str.casefold, self.files):
            self.leave(path, f"another subagent is named {name}")
            return None
        self.files[f"{folder}/AGENTS.md"] = render_subagent(subagent).encode(errors="replace")
        self.files[f"{folder}/tools.json"] = dump_json(tools)
        return folder

    def _over(self, limit: str, path: str) -> DagoError:
        return DagoError(
            f"Cannot import {self.root}: at {path} it is over {limit}. Nothing was written.",
            hint="List what the agent does not need in .gitignore or .dagoignore.",
            code="invalid_export",
        )
