"""Unified diffs."""

from __future__ import annotations

import difflib

from dago_cli.ui.output import Output
from dago_cli.ui.text import one_line

# Past this, finding the shortest diff can take minutes.
_MAX_LINES = 10_000
_STYLES = {"+": "good", "-": "bad", "@": "accent", "\\": "dim"}


def unified_diff(before: str | None, after: str | None, label: str) -> str:
    """None is a file that is not there."""
    old, new = _lines(before or ""), _lines(after or "")
    head = [
        f"--- {'/dev/null' if before is None else f'a/{one_line(label)}'}",
        f"+++ {'/dev/null' if after is None else f'b/{one_line(label)}'}",
    ]
    if old and new and len(old) + len(new) > _MAX_LINES * 2:
        return "\n".join([*head, f"\\ Too long to compare: {len(old):,} lines become {len(new):,}"])
    body = list(difflib.unified_diff(old, new))[2:]
    marked = (
        line[:-1] if line.endswith("\n") else f"{line}\n\\ No newline at end of file"
        for line in body
    )
    return "\n".join([*head, *marked])


def print_diff(out: Output, diff: str) -> None:
    for number, line in enumerate(diff.split("\n")):
        out.line((line, "strong" if number < 2 else _STYLES.get(line[:1], "")))


def show_diff(out: Output, before: str, after: str, label: str) -> None:
    print_diff(out, unified_diff(before, after, label))


def _lines(text: str) -> list[str]:
    # Not splitlines(): a form feed or the like must not start a line of the diff.
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + ([rest] if rest else [])
