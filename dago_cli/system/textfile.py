"""Reading a small config file."""

from __future__ import annotations

import stat
from pathlib import Path

from dago_cli.core.errors import ConfigError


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
    not_utf8 = ConfigError(
        f"{path}: The file is not UTF-8 text.",
        hint="Save it as UTF-8. Windows PowerShell's `>` writes UTF-16.",
    )
    if b"\0" in content:
        raise not_utf8
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8 from None
