"""Unified diffs."""

from __future__ import annotations

from collections.abc import Iterator

from dago_cli.ui.matching import LineMatcher
from dago_cli.ui.output import Output
from dago_cli.ui.text import one_line

# The memory for a diff grows with the square of this.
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
    marked = (
        line[:-1] if line.endswith("\n") else f"{line}\n\\ No newline at end of file"
        for line in _hunks(old, new)
    )
    return "\n".join([*head, *marked])


def print_diff(out: Output, diff: str) -> None:
    for number, line in enumerate(diff.split("\n")):
        out.verbatim((line, "strong" if number < 2 else _STYLES.get(line[:1], "")))


def show_diff(out: Output, before: str, after: str, label: str) -> None:
    print_diff(out, unified_diff(before, after, label))


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for group in LineMatcher(old, new).get_grouped_opcodes():
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@\n"
        for kind, old_start, old_end, new_start, new_end in group:
            yield from ((" " if kind == "equal" else "-") + line for line in old[old_start:old_end])
            if kind != "equal":
                yield from (f"+{line}" for line in new[new_start:new_end])


def _span(start: int, end: int) -> str:
    if end == start:
        return f"{start},0"
    return str(end) if end == start + 1 else f"{start + 1},{end - start}"


def _lines(text: str) -> list[str]:
    # Not splitlines(): a form feed or the like must not start a line of the diff.
    *whole, rest = text.split("\n")
    return [f"{line}\n" for line in whole] + ([rest] if rest else [])
