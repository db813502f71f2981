"""Writing a file so that a crash leaves either the old one or the new one."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def write_atomic(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replace the file, or a link in its place, keeping its mode. `private` means owner-only."""
    with replacing(path, content, private=private):
        pass


@contextmanager
def replacing(path: Path, content: bytes, *, private: bool = False) -> Iterator[None]:
    """Like `write_atomic`, with a block that runs before the rename and may raise to stop it."""
    path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    scratch = path.with_name(f".dago-{os.urandom(6).hex()}.tmp")
    try:
        write_new(scratch, content, like=path, private=private)
        yield
        scratch.replace(path)
    except OSError as error:
        # A full disk names no file, and the scratch file means nothing to a user.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_new(path: Path, content: bytes, *, like: Path, private: bool = False) -> None:
    """Create a file that is to take the place of `like`, with its mode, and wait for the disk."""
    mode = 0o600 if private else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if not private and like.is_file():
        path.chmod(stat.S_IMODE(like.stat().st_mode))
