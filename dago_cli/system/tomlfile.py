"""Reading a TOML file, with errors that name the file and the line."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from dago_cli.core.errors import DagoError
from dago_cli.system.textfile import read_text

MAX_BYTES = 1024 * 1024


class TomlError(DagoError):
    """The file cannot be read as TOML. `reason` is the message without the file and line."""

    code = "invalid_toml"

    def __init__(self, path: Path, reason: str, *, hint: str | None, line: int | None = None):
        super().__init__(f"{path}{f':{line}' if line else ''}: {reason}", hint=hint)
        self.reason = reason
        self.line = line


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        text = read_text(path, limit=MAX_BYTES)
    except DagoError as error:
        raise TomlError(path, error.message.removeprefix(f"{path}: "), hint=error.hint) from error
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        cause, _, place = str(error).partition(" (at line ")
        raise TomlError(
            path,
            f"This is not valid TOML: {cause}.",
            line=int(place.partition(",")[0]) if place else None,
            hint='Correct it. A setting looks like name = "text", with straight quotes.',
        ) from error
