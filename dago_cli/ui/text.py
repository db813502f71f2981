"""Making text from projects and servers safe to print."""

from __future__ import annotations

import re
from datetime import datetime

from dago_cli.core.secret import hide_api_keys

# Terminal controls, marks that reorder or break lines, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
# A CI runner obeys `::command::` at the start of a line, and `##[command]` anywhere in one.
_RUNNER_COMMAND = re.compile(r"^([^\S\n]*:)(?=:)|(##)(?=\[)", re.MULTILINE)


def plain(text: str) -> str:
    """The text with its controls spelt out. Line breaks and tabs stay."""
    text = _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], hide_api_keys(text))
    return _RUNNER_COMMAND.sub(lambda match: match[0] + "\\", text)


def one_line(text: str) -> str:
    """Like `plain`, for a name or a cell, where a break or a tab would forge a row."""
    return plain(text.replace("\n", "\\n").replace("\t", "\\t"))


def cut_to(width: int, text: str) -> str:
    """One safe line of at most this many characters."""
    line = one_line(text)
    return line if len(line) <= width else line[: width - 3] + "..."


def when(moment: datetime | None) -> str:
    """A time for people, in their own zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else ""


def span_of_time(seconds: float) -> str:
    """A length of time, rounded down, in the form that --since takes."""
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0) // 1:.0f}s"
