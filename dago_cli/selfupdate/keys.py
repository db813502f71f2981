"""The file of public keys that a release must be signed with."""

from __future__ import annotations

import base64
import os
import stat
import sys
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from dago_cli.core.errors import DagoError

_MAX_BYTES = 64 * 1024


def load_keys(path: Path) -> list[Ed25519PublicKey]:
    try:
        _check_file(path, path.lstat())
        with path.open("rb") as file:
            _check_file(path, os.fstat(file.fileno()))  # it may have been swapped meanwhile
            text = file.read().decode("utf-8-sig")
    except OSError as cause:
        raise _bad(path, f"cannot be read: {cause.strerror}") from cause
    except UnicodeDecodeError as cause:
        raise _bad(path, "is not UTF-8 text") from cause
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    keys = [_key(path, number, line) for number, line in lines if line and line[0] != "#"]
    if not keys:
        raise _bad(path, "holds no key")
    return keys


def _check_file(path: Path, status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise _bad(path, "is a link", hint="Name the file itself.")
    if not stat.S_ISREG(status.st_mode):
        raise _bad(path, "is not a regular file")
    if status.st_size > _MAX_BYTES:
        raise _bad(path, f"is over {_MAX_BYTES // 1024} KiB")
    if sys.platform != "win32":
        if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise _bad(path, "can be written by others", hint=f"Run:\n    chmod go-w {path}")
        if status.st_uid not in (0, os.geteuid()):
            raise _bad(path, "belongs to another user", hint="Use a copy that you or root own.")


def _key(path: Path, number: int, line: str) -> Ed25519PublicKey:
    try:
        raw = bytes.fromhex(line) if len(line) == 64 else base64.b64decode(line, validate=True)
        return Ed25519PublicKey.from_public_bytes(raw)
    except ValueError as cause:
        # The line is not quoted: this might be the private key, named by mistake.
        raise _bad(
            path,
            f"has no Ed25519 public key on line {number}",
            hint="Each line holds the 32 bytes of one key, in hex or base64.",
        ) from cause


def _bad(path: Path, problem: str, *, hint: str | None = None) -> DagoError:
    return DagoError(f"The key file {path} {problem}.", hint=hint, code="bad_key_file")
