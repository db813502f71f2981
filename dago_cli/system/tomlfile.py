"""Reading a TOML file, with errors that name the file and the line."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from dago_cli.core.errors import DagoError
from dago_cli.system.textfile import read_text

MAX_BYTES = 1024 * 1024
# Parsers take time and memory by the square of a key's parts, and much of both for each table.
MAX_KEY_PARTS = 16
MAX_ITEMS = 50_000

_QUOTED = r""""(?:\\.|[^"\\\n])*+"?|'[^'\n]*+'?"""
_LONG_TEXT = r'''"""(?:\\.|[^"\\]|"(?!""))*+"{0,5}''' + r"|'''(?:[^']|'(?!''))*+'{0,5}"
_TEXT_OR_COMMENT = re.compile(rf"{_LONG_TEXT}|{_QUOTED}|#[^\n]*", re.DOTALL)


class TomlError(DagoError):
    """The file cannot be read as TOML. `reason` is the message without the file and line."""

    code = "invalid_toml"

    def __init__(self, path: Path, reason: str, *, hint: str | None, line: int | None = None):
        super().__init__(f"{path}{f':{line}' if line else ''}: {reason}", hint=hint)
        self.reason = reason
        self.line = line


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = read_text(path, limit=MAX_BYTES)
    except DagoError as error:
        raise TomlError(path, error.message.removeprefix(f"{path}: "), hint=error.hint) from error
    return parse_toml(path, text)


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    import tomllib

    check_limits(path, text)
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


def check_limits(path: Path, text: str, parts: int = MAX_KEY_PARTS, items: int = MAX_ITEMS) -> None:
    """Refuse what a parser would labour over, in one quick pass."""
    # Each text and comment becomes one letter, and keeps its line breaks.
    outline = _TEXT_OR_COMMENT.sub(lambda found: "x" + "\n" * found[0].count("\n"), text)
    if key := re.search(rf"(?:\.[\w \t-]++){{{parts}}}", outline):
        raise TomlError(
            path,
            f"A key is over the limit of {parts} dotted parts.",
            line=outline.count("\n", 0, key.start()) + 1,
            hint="Shorten it, or put it in quotes if the dots belong to one name.",
        )
    if sum(map(outline.count, "=.,[{")) > items:
        reason = f"The file is over the limit of {items:,} keys, tables and values."
        raise TomlError(path, reason, hint="Make it smaller.")
