"""Writing a file so that a crash leaves either the old one or the new one."""

from __future__ import annotations

import os
import stat
from pathlib import Path


def write_atomic(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replace the file, or a link in its place, keeping its mode. `private` means owner-only."""
    path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
    scratch = path.with_name(f".dago-{os.urandom(6).hex()}.tmp")
    mode = 0o600 if private else 0o666
    try:
        with open(scratch, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if not private and path.is_file():
            scratch.chmod(stat.S_IMODE(path.stat().st_mode))
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
