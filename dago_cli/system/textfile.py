"""Decoding a text file strictly, and reading a small config file."""

from __future__ import annotations

import stat
from pathlib import Path

from dago_cli.core.errors import ConfigError

SAVE_AS_UTF8 = "Save the file as UTF-8. Windows PowerShell's `>` writes UTF-16."


class NotTextError(ValueError):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def decode_text(content: bytes) -> str:
    """The text of a UTF-8 file, without its BOM."""
    # UTF-16 without a BOM would decode, with a NUL beside each letter.
    if b"\0" in content:
        raise NotTextError("The file is UTF-16 or binary, not UTF-8 text.")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise NotTextError("The file is not UTF-8 text.", line) from None


def read_text(path: Path, *, limit: int) -> str:
    """The text of a UTF-8 file of at most `limit` bytes. An error starts with `PATH: `."""
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise ConfigError(f"{path}: This is not a regular file.", hint="Put a file there.")
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise ConfigError(
            f"{path}: The file cannot be read: {error.strerror}.",
            hint="Check that it exists and that you may read it.",
        ) from error
    if len(content) > limit:
        raise ConfigError(
            f"{path}: The file is larger than {limit // 1024:,} KiB.",
            hint="Keep only configuration in it.",
        )
    try:
        return decode_text(content)
    except NotTextError as error:
        raise ConfigError(f"{path}: {error}", hint=SAVE_AS_UTF8) from None
