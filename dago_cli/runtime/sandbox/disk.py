"""A thread's files as a folder that commands change.

A command can plant links to the host's files, so nothing here follows a link.
"""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dago_cli.core.files import plain_digest
from dago_cli.core.thread_files import (
    A_FOLDER,
    FILE,
    FOLDER,
    LINK,
    MAX_FILE_BYTES,
    MAX_PATH_BYTES,
    PROGRAM,
    Entry,
    over_limit,
)
from dago_cli.runtime.file_store import FileStore
from dago_cli.runtime.sandbox.scratch import hand_over, remove_tree

_MAX_DEPTH = 64
_CLOCK_TICK = 20_000_000  # in nanoseconds; two writes within one can get the same time


class UnkeepableError(Exception):
    """The folder holds what a thread cannot. The text completes "it holds"."""


class WorkFolder:
    """The folder that is mounted at /workspace. Use it only while no command runs."""

    def __init__(self, path: Path, store: FileStore) -> None:
        self.path, self._store = path, store
        self._saved: dict[str, Entry] = {}
        self._hashed: dict[str, tuple[tuple[int, ...], str]] = {}  # a file's marks and digest

    def restore(self) -> None:
        """Make the folder hold exactly what the store has."""
        if self.path.exists():
            remove_tree(self.path)
        saved, self._hashed = dict(self._store.entries()), {}
        folders = {Path(name) for name, entry in saved.items() if entry.kind == FOLDER}
        folders |= {parent for name in saved for parent in Path(name).parents}
        # Every folder comes first, so that no link can stand where a parent should be.
        for folder in sorted({Path(), *folders}):
            (self.path / folder).mkdir()
            hand_over(self.path / folder)
        for name, entry in saved.items():
            if entry.kind != FOLDER:
                _write(self.path / name, entry, self._store.content(entry.digest))
        self._saved = {str(folder): A_FOLDER for folder in folders - {Path()}} | saved

    def save(self) -> None:
        """Store what has changed, if anything has. Raises UnkeepableError."""
        entries = {}
        for name, found in walk(self.path):
            if name.encode(errors="replace").decode() != name:
                raise UnkeepableError("a name that is not UTF-8")
            if entry := self._entry(name, found):
                entries[name] = entry
        names = entries.keys() | self._saved.keys()
        if changes := {n: entries.get(n) for n in names if entries.get(n) != self._saved.get(n)}:
            self._store.save(changes, self._read)
        self._saved = entries

    def _entry(self, name: str, found: os.stat_result) -> Entry | None:
        """None for a pipe or a socket."""
        if stat.S_ISDIR(found.st_mode):
            return A_FOLDER
        if stat.S_ISLNK(found.st_mode):
            target = self._read(name)
            return Entry(LINK, plain_digest(target), len(target))
        if not stat.S_ISREG(found.st_mode):
            return None
        kind = PROGRAM if found.st_mode & stat.S_IXUSR else FILE
        return Entry(kind, self._digest(name, found), found.st_size)

    def _digest(self, name: str, found: os.stat_result) -> str:
        """A file is read again only if its inode has changed, whose time no command can set."""
        marks = (found.st_ino, found.st_ctime_ns, found.st_size)
        if name in self._hashed and self._hashed[name][0] == marks:
            return self._hashed[name][1]
        if not found.st_mode & stat.S_IRUSR:
            (self.path / name).chmod(found.st_mode | stat.S_IRUSR)
        with (self.path / name).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if time.time_ns() - found.st_ctime_ns > _CLOCK_TICK:
            self._hashed[name] = marks, digest
        return digest

    def _read(self, name: str) -> bytes:
        path = self.path / name
        return os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()  # noqa: PTH115


def walk(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Each path below `top`, also while a command changes them. Raises UnkeepableError."""
    top.stat()  # a folder that is gone must not pass for an empty one
    size = 0
    for count, (name, found) in enumerate(_below(str(top), None, ""), 1):
        size += 0 if stat.S_ISDIR(found.st_mode) else found.st_size
        if excess := over_limit(count, size):
            raise UnkeepableError(excess)
        if found.st_size > MAX_FILE_BYTES:  # the system cuts a file off just past the limit
            raise UnkeepableError(f"a file of more than {MAX_FILE_BYTES >> 20} MiB")
        if name.count("/") >= _MAX_DEPTH or len(os.fsencode(name)) > MAX_PATH_BYTES:
            raise UnkeepableError("a path that is too long")
        yield name, found


def _below(folder: str, parent: int | None, prefix: str) -> Iterator[tuple[str, os.stat_result]]:
    gone = (FileNotFoundError, NotADirectoryError, PermissionError)
    with suppress(*gone), _opened(folder, parent) as fd, os.scandir(fd) as listing:
        for item in listing:
            with suppress(*gone):
                found = item.stat(follow_symlinks=False)
                yield prefix + item.name, found
                if stat.S_ISDIR(found.st_mode):
                    yield from _below(item.name, fd, f"{prefix}{item.name}/")


@contextmanager
def _opened(folder: str, parent: int | None) -> Iterator[int]:
    """The folder is made readable if it is not, or it could hide its size."""
    handle = os.open(folder, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        itself, mode = Path(f"/proc/self/fd/{handle}"), os.fstat(handle).st_mode
        if mode & 0o500 != 0o500:
            itself.chmod(mode | 0o500)
        fd = os.open(itself, os.O_RDONLY)
    finally:
        os.close(handle)
    try:
        yield fd
    finally:
        os.close(fd)


def _write(path: Path, entry: Entry, content: bytes) -> None:
    if entry.kind == LINK:
        path.symlink_to(os.fsdecode(content))
    else:
        with path.open("xb") as file:
            file.write(content)
        path.chmod(0o755 if entry.kind == PROGRAM else 0o644)
    hand_over(path)
