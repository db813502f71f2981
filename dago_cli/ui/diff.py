"""Unified diffs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

from dago_cli.ui.output import Output
from dago_cli.ui.text import one_line

# The memory for a diff grows with the square of this.
_MAX_LINES = 10_000
_STYLES = {"+": "good", "-": "bad", "@": "accent", "\\": "dim"}


def unified_diff(before: str | None, after: str | None, label: str) -> str:
    """The diff between two texts. None stands for a file that is not there."""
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


class LineMatcher(SequenceMatcher[str]):
    """Finds the lines that two texts share, in a time that depends only on their length.

    difflib's own search takes many seconds on a long file with many scattered changes.
    """

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        """A longest common subsequence, as runs of lines."""
        old, new = self._old, self._new
        rows = _spare_lines(old, new)
        blocks: list[Match] = []
        i = j = 0
        while i < len(old) and j < len(new):
            size = 0
            while i + size < len(old) and j + size < len(new) and old[i + size] == new[j + size]:
                size += 1
            if size:
                blocks.append(Match(i, j, size))
                i, j = i + size, j + size
            elif rows[i] >> (len(new) - 1 - j) & 1:
                j += 1
            else:
                i += 1
        return [*blocks, Match(len(old), len(new), 0)]


def _spare_lines(old: Sequence[str], new: Sequence[str]) -> list[int]:
    """The usual table for a common subsequence, with each row in the bits of one integer.

    In row i, bit j from the top is set if old[i:] has as much in common with new[j + 1:] as
    with new[j:]. Adding carries a match along the whole row at once.
    """
    places = dict.fromkeys(old, 0)
    for bit, line in enumerate(reversed(new)):
        if line in places:
            places[line] |= 1 << bit
    row = every = (1 << len(new)) - 1
    rows = []
    for line in reversed(old):
        matched = row & places[line]
        row = ((row + matched) | (row - matched)) & every
        rows.append(row)
    return rows[::-1]
