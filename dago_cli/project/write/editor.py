"""Changing files in a project's folder without harming anything that is not the project's."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from dago_cli.core.files import FileChanges, normalised
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.project.findings import Findings
from dago_cli.project.git.repository import find_repository
from dago_cli.project.ignore.patterns import exact_pattern
from dago_cli.project.ignore.rules import DAGOIGNORE, Rules, as_native
from dago_cli.project.kept import KEPT
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.tree import scan
from dago_cli.project.own_files import JOURNAL, PULLED, SKILLS_LOCK, is_interrupted
from dago_cli.project.write.journal import Batch, Journal, Step
from dago_cli.project.write.safe_paths import (
    UnsafePathError,
    check_collisions,
    check_portable,
    destination,
)
from dago_cli.project.write.snapshot import HALF_DONE, FileSnapshot, changed_meanwhile, writing

_NOTHING = (".git", ".DS_Store", JOURNAL)
_MOVE_IT = "Move what is there out of the way, then try again."


@contextmanager
def editing(
    folder: Path, name: str, on_shared: Callable[[SharedFiles], None] | None = None
) -> Iterator[Editor]:
    """Open an editor on a project's folder.

    Enter this before reading the project. It first finishes what a killed run left.

    `name` tells one command from another. `on_shared` may raise to leave all as it is.
    """
    with closing(Journal(folder.resolve())) as journal:
        yield Editor(folder, journal, name, on_shared)


class Editor:
    """Writes a batch of changes to a project, and overwrites nothing that was saved meanwhile."""

    def __init__(
        self,
        folder: Path,
        journal: Journal,
        name: str,
        on_shared: Callable[[SharedFiles], None] | None,
    ) -> None:
        self.folder, self.root = folder, journal.root
        self._journal, self._name, self._on_shared = journal, name, on_shared
        batch = journal.left_over()
        # The paths that a killed run changed.
        self.finished = self._finish(batch)[0] if batch else []
        has_project = (folder / "agent.json").exists()
        # This very command was making the project, and has only its report left.
        self.resumed = bool(has_project and batch and batch.creates and batch.name == name)
        self.is_new = self.resumed or not has_project
        self.was_empty = is_empty(folder)
        overlays = (path.name for path in self.root.glob("agent.*.json"))
        own = [*overlays, "agent.json", SCHEDULES_FILE, PULLED, KEPT, SKILLS_LOCK]
        self._seen = FileSnapshot(self.root, [*scan(self.root, Findings()).files, *own])

    def apply(self, files: FileChanges, own: FileChanges) -> list[str]:
        """Write and remove an agent's files and the project's `own`. Return what changed."""
        before = scan(self.root, Findings(), Rules(self.root)).files.keys()
        batch = self._plan(files, own, before)
        if not batch.steps and before >= {*batch.kept}:
            return []
        if self._on_shared and (shared := shared_with(self.root, self._places(batch))):
            self._on_shared(shared)
        contents = {path: new for path, new in {**files, **own}.items() if new is not None}
        self._journal.stage(batch, contents)
        self._seen.require_unchanged(_targets(batch))
        self._journal.begin(batch)
        changed, passed_over = self._finish(batch)
        if passed_over:
            raise changed_meanwhile(passed_over, "The other files were written.")
        return changed

    def _plan(self, files: FileChanges, own: FileChanges, before: Set[str]) -> Batch:
        root = self.root
        # What the loader leaves out is not the agent's, so it is never removed.
        removals = {path for path, new in files.items() if new is None and path in before}
        wanted = {path: new for path, new in files.items() if new is not None}
        kept = {*before} - removals
        check_collisions(kept, wanted)
        for path in wanted.keys() - before:
            _check_new(root, path, wanted[path], removals)
        for path in (*wanted, *removals, *own, DAGOIGNORE):
            destination(root, path)
        kept |= wanted.keys() | (own.keys() & {"agent.json"})
        gone = sorted({_removable(root, path, kept) for path in removals})
        steps = [Step(path, self._seen.digest(path), True) for path in gone]
        # Where case does not count, a file that is going stands in for its successor until then.
        folded = {path.lower() for path in removals}
        for path, new in {**wanted, **own}.items():
            is_renamed = path not in before and path.lower() in folded
            if is_renamed or not _holds(root, path, new):
                steps.append(Step(path, self._seen.digest(path), new is None))
        changed = {*removals, *(step.path for step in steps[len(gone) :])}
        return Batch(self._name, self.is_new, steps, sorted(changed), sorted(kept))

    def _places(self, batch: Batch) -> Iterator[Path]:
        for step in batch.steps:
            place = self.root / as_native(step.path)
            yield place.parent.resolve() / place.name if step.remove else place.resolve()

    def _finish(self, batch: Batch) -> tuple[list[str], list[str]]:
        """The paths that changed, and those that were passed over."""
        if not is_interrupted(self.root):
            return list(batch.changed), []
        passed_over = self._journal.advance(batch)
        changed = {*batch.changed} - {*passed_over}
        with writing(DAGOIGNORE, HALF_DONE):
            if self._update_dagoignore(batch.kept, gone=changed - {*batch.kept}):
                changed.add(DAGOIGNORE)
        self._journal.end()
        return sorted(changed), passed_over

    def _update_dagoignore(self, kept: Collection[str], gone: Collection[str]) -> bool:
        """Name each kept file that the loader would leave out, and no longer one that is gone."""
        tree = scan(self.root, Findings())
        if not tree.complete:  # validation reports a project that is over a limit
            return False
        missing = [p for p in kept if p not in tree.files and (self.root / as_native(p)).exists()]
        real = destination(self.root, DAGOIGNORE)
        old = real.read_bytes() if real.exists() else b""
        stale = {_line_for(path) for path in gone}
        new = b"".join(line for line in old.splitlines(True) if line.rstrip(b"\r\n") not in stale)
        if missing and new and not new.endswith(b"\n"):
            new += b"\n"
        new += b"".join(_line_for(path) + b"\n" for path in missing)
        if new != old:
            self._journal.put(real, new)
        return new != old


def _line_for(path: str) -> bytes:
    return f"!{exact_pattern(path)}".encode(errors="surrogateescape")


def is_empty(folder: Path) -> bool:
    """Whether there is nothing here to lose. A fresh `git init` counts as empty."""
    if not os.path.lexists(folder):
        return True
    return folder.is_dir() and all(e.name in _NOTHING for e in folder.iterdir())


def _targets(batch: Batch) -> list[str]:
    """What to check last of all: not a new name for a file that the batch removes first."""
    gone = {step.path.lower() for step in batch.steps if step.remove}
    return [s.path for s in batch.steps if s.remove or s.old or s.path.lower() not in gone]


def _holds(root: Path, path: str, content: bytes | None) -> bool:
    real = destination(root, path)
    if content is None or not real.is_file():
        return content is None and not real.exists()
    return normalised(real.read_bytes()) == normalised(content)


def _check_new(root: Path, path: str, content: bytes, removals: Collection[str]) -> None:
    """Refuse a new file that would replace something the loader does not see."""
    check_portable(path)
    parts = path.split("/")
    if parts[-1].lower() == DAGOIGNORE:
        raise UnsafePathError(path, "it would change which local files are uploaded")
    for size in range(1, len(parts) + 1):
        label = "/".join(parts[:size])
        here = root / as_native(label)
        if not os.path.lexists(here) or any(label.lower() == gone.lower() for gone in removals):
            return
        destination(root, label)
        if size < len(parts) and not here.is_dir():
            raise UnsafePathError(path, f"{label!r} is not a folder", hint=_MOVE_IT)
    if here.is_dir():
        inside = [p.relative_to(root).as_posix() for p in here.rglob("*") if not p.is_dir()]
        if not inside or any(entry not in removals for entry in inside):
            raise UnsafePathError(path, "a folder has that name", hint=_MOVE_IT)
    elif not here.is_file() or normalised(here.read_bytes()) != normalised(content):
        raise UnsafePathError(path, "it would replace a file that dago leaves out", hint=_MOVE_IT)


def _removable(root: Path, path: str, kept: Collection[str]) -> str:
    """The file, or the link to a folder that is going whole: other projects may share that."""
    parts = path.split("/")
    for size in range(1, len(parts)):
        folder = "/".join(parts[:size])
        is_link = (root / as_native(folder)).is_symlink()
        if is_link and not any(other.startswith(folder + "/") for other in kept):
            return folder
    return path


class SharedFiles(NamedTuple):
    """Real files that are about to change, and the other projects that deploy them."""

    files: list[Path]
    projects: list[Path]


def shared_with(root: Path, places: Iterable[Path]) -> SharedFiles | None:
    """The other projects that a write would change, because links give them the same files.

    `places` are real paths to be written or removed. The link may be in either project.
    """
    top = find_repository(root)
    if top is None:  # links may not leave the project
        return None
    # A file that is not there yet joins whichever projects hold its folder.
    anchors = {p: next(f for f in (p, *p.parents) if os.path.lexists(f)) for p in places}
    files, projects = set(), []
    for project in find_projects(top):
        held = _places(project) if project != root else set()
        if reached := {place for place, anchor in anchors.items() if anchor in held}:
            files |= reached
            projects.append(project)
    return SharedFiles(sorted(files), projects) if projects else None


def _places(project: Path) -> set[Path]:
    """The files that a project deploys, and the links and folders on the way to them."""
    files = scan(project, Findings()).files
    entries = {
        project / entry
        for path in map(Path, map(as_native, files))
        for entry in (path, *path.parents[:-1])
    }
    return {real for e in entries for real in (e.resolve(), e.parent.resolve() / e.name)}
