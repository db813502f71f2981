"""Noticing that a file which the checks depend on was saved.

It looks at the files several times a second. That follows the loader's own rules for links and
ignored files, and works on mounted folders, which send no events.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from dago_cli.checks.model import FILE as CHECKS_FILE
from dago_cli.config.envfile import nearest_env_file
from dago_cli.core.errors import DagoError
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.project.files.agent import AGENT_FILE
from dago_cli.project.files.environments import SHARED_FILE
from dago_cli.project.files.overlays import overlay_file
from dago_cli.project.findings import Findings
from dago_cli.project.ignore.rules import DAGOALLOW
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.tree import scan
from dago_cli.project.own_files import JOURNAL, TOOLS_LOCK

PAUSE_SECONDS = 0.15
_SETTLE_SECONDS = 0.05


class _Snapshot(NamedTuple):
    """The files by time, size and inode, and what kept any from being found."""

    files: dict[Path, tuple[int, int, int]]
    problems: list[object]


class Watcher:
    """Watches the project in a folder, or `every` one under it, apart from the `reports`."""

    def __init__(self, folder: Path, env: str | None, every: bool, reports: Iterable[Path]) -> None:
        self._folder, self._every = folder.resolve(), every
        self._reports = {path.resolve() for path in reports}
        self._names = [CHECKS_FILE, TOOLS_LOCK, SCHEDULES_FILE, DAGOALLOW, JOURNAL]
        if env:
            self._names.append(overlay_file(env))
        self.changed: list[Path] = []  # the files of the last save

    def projects(self) -> list[Path]:
        if self._every:
            return find_projects(self._folder)
        return [self._folder] if (self._folder / AGENT_FILE).exists() else []

    @contextmanager
    def next_save(self) -> Iterator[threading.Event]:
        """An event that is set once the files differ from how they are now, and are at rest."""
        saved, over, before = threading.Event(), threading.Event(), self._look()

        def watch() -> None:
            last, pause = before, PAUSE_SECONDS
            while not over.wait(pause):
                started = time.thread_time()
                now = self._look()
                if now == last != before:
                    differing = now.files.items() ^ before.files.items()
                    self.changed = sorted({path for path, _ in differing})
                    saved.set()
                    return
                # An editor may save in steps. A very large project is looked at less often.
                cost = time.thread_time() - started
                last, pause = now, max(PAUSE_SECONDS, cost) if now == before else _SETTLE_SECONDS

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield saved
        finally:
            over.set()

    def _look(self) -> _Snapshot:
        snapshot = _Snapshot({}, [])
        try:
            for root in self.projects():
                self._add(root, snapshot)
        except (DagoError, OSError) as error:  # the run that this causes reports it
            snapshot.problems.append(str(error))
        return snapshot

    def _add(self, root: Path, snapshot: _Snapshot) -> None:
        findings = Findings()
        paths = {*scan(root, findings).files.values(), *(root / name for name in self._names)}
        paths |= {folder / SHARED_FILE for folder in (root, *root.parents)}
        paths.add(nearest_env_file(root) or root / ".env")
        snapshot.problems.extend(p for p in findings.problems if p.severity == "error")
        for path in paths - self._reports:
            try:
                stat = path.stat()
            except OSError:
                continue
            snapshot.files[path] = stat.st_mtime_ns, stat.st_size, stat.st_ino
