"""Writing several files so that, if dago is killed half way, the next run can finish.

Every new file is first staged in a folder inside the project. A list of the steps then appears in
one rename, and from there the work only goes forward: a step is done when its staged file is gone.
"""

from __future__ import annotations

import contextlib
import errno
import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dago_cli.core.errors import RefusedError
from dago_cli.core.files import is_managed
from dago_cli.project.ignore.rules import as_native
from dago_cli.project.own_files import JOURNAL, JOURNAL_STEPS, PULLED, is_interrupted
from dago_cli.project.write.safe_paths import check_inside, destination
from dago_cli.project.write.snapshot import HALF_DONE, UNTOUCHED, fingerprint, writing
from dago_cli.system.disk import write_atomic, write_new
from dago_cli.system.versioned import DamagedError, versioned

VERSION = 1

_DONE, _LOCK = "done.json", "lock"
_OWN_FILES = (
    r"skills(\.lock)?|subagents|agent(\.[^/]+)?\.json|\.gitignore|\.mcp\.json|dago\.(pulled|kept)"
)
_DELETE_IT = "Delete it, check the project's files against git, and run the command again."


class Step(NamedTuple):
    """One file to write or remove."""

    path: str
    old: str | None  # the fingerprint of what it may replace
    remove: bool


class Batch(NamedTuple):
    """The steps of one command."""

    name: str  # the same whenever the same command is run
    creates: bool  # a whole project
    steps: Sequence[Step]
    changed: Sequence[str]  # the paths to report
    kept: Sequence[str]  # the paths that the loader must find afterwards


class Journal:
    """A batch and its new files, kept on disk until every step is taken."""

    def __init__(self, root: Path) -> None:
        self.root, self.folder = root, root / JOURNAL
        self._held = contextlib.ExitStack()
        self._is_held = False

    def left_over(self) -> Batch | None:
        """The batch of a run that did not reach its end."""
        if not os.path.lexists(self.folder):
            return None
        self._hold()
        path = self.folder / (JOURNAL_STEPS if is_interrupted(self.root) else _DONE)
        return _read(path) if os.path.lexists(path) else None

    def stage(self, batch: Batch, contents: Mapping[str, bytes]) -> None:
        self._hold()
        if is_interrupted(self.root):
            raise _busy(self.root)
        with writing(JOURNAL, UNTOUCHED):
            self._clear()
            (self.folder / ".gitignore").write_bytes(b"*\n")
        for number, step in enumerate(batch.steps):
            with writing(step.path, UNTOUCHED):
                content = b"" if step.remove else contents[step.path]
                write_new(self.folder / str(number), content, like=self.root / as_native(step.path))

    def begin(self, batch: Batch) -> None:
        document = {"schema_version": VERSION, **batch._asdict()}
        with writing(JOURNAL, UNTOUCHED):
            write_atomic(self.folder / JOURNAL_STEPS, json.dumps(document).encode())

    def advance(self, batch: Batch) -> list[str]:
        """Take the steps that remain. Return the paths passed over because they have changed."""
        changed, is_whole = [], True
        for number, step in enumerate(batch.steps):
            staged = self.folder / str(number)
            now = fingerprint(self.root / as_native(step.path))
            if staged.is_symlink() or not staged.is_file():
                is_whole &= now != step.old  # or it was undone since, as by `git restore`
                continue
            with writing(step.path, HALF_DONE):
                if now not in (step.old, None if step.remove else fingerprint(staged)):
                    changed.append(step.path)
                    is_whole = False
                    continue
                if step.path == PULLED and not is_whole:
                    continue  # it comes last, and would claim an edit that the project lacks
                if step.remove:
                    _remove(self.root, step.path)
                else:
                    _move(staged, destination(self.root, step.path))
                staged.unlink(missing_ok=True)
        return changed

    def put(self, real: Path, content: bytes) -> None:
        """Replace one more file, leaving no scratch file beside it."""
        staged = self.folder / "extra"
        staged.unlink(missing_ok=True)
        write_new(staged, content, like=real)
        _move(staged, real)

    def end(self) -> None:
        """The project is whole. The list stays until `close`, in case the report never comes."""
        (self.folder / JOURNAL_STEPS).replace(self.folder / _DONE)

    def close(self) -> None:
        with self._held:
            if not self._is_held or is_interrupted(self.root):
                return
            self._clear()
            with contextlib.suppress(OSError):  # Windows removes it on release instead
                (self.folder / _LOCK).unlink()
        with contextlib.suppress(OSError):  # another run has begun
            self.folder.rmdir()

    def _hold(self) -> None:
        from filelock import FileLock, Timeout

        if self._is_held:
            return
        if self.folder.is_symlink() or self.folder.is_file():
            raise DamagedError(f"{self.folder} is damaged.", hint=_DELETE_IT)
        with writing(str(self.root), UNTOUCHED):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                self._held.enter_context(FileLock(self.folder / _LOCK, timeout=0))
            except Timeout:
                raise _busy(self.root) from None
        self._is_held = True

    def _clear(self) -> None:
        for path in sorted(self.folder.iterdir(), key=lambda path: path.name == _DONE):
            if path.name != _LOCK:
                path.unlink()


def _read(path: Path) -> Batch:
    content = path.read_bytes() if path.is_file() else b""
    with versioned(content, VERSION, name=str(path.parent), hint=_DELETE_IT) as document:
        steps = [Step(*step) for step in document["steps"]]
        batch = Batch(
            document["name"], document["creates"], steps, document["changed"], document["kept"]
        )
        # The folder can arrive with a checkout, so it is trusted no more than a workspace is.
        for name in (*(step.path for step in steps), *batch.changed, *batch.kept):
            check_inside(name)
            if not (is_managed(name) or re.fullmatch(_OWN_FILES, name)):
                raise ValueError("it names a file that is not the project's")
    return batch


def _move(staged: Path, real: Path) -> None:
    real.parent.mkdir(parents=True, exist_ok=True)
    try:
        staged.replace(real)
    except OSError as error:
        if error.errno != errno.EXDEV:  # a folder that is mounted from elsewhere
            raise
        write_atomic(real, staged.read_bytes())


def _remove(root: Path, path: str) -> None:
    destination(root, path)
    place = root / as_native(path)
    place.unlink(missing_ok=True)
    for folder in place.parents[: path.count("/")]:
        with contextlib.suppress(OSError):  # it is not empty, or an earlier run removed it
            folder.rmdir()


def _busy(root: Path) -> RefusedError:
    hint = "Run the command again when it has ended."
    return RefusedError(f"Another dago is writing to {root}.", hint=hint, code="conflict")
