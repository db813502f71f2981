"""The lines that two texts have in common, in a time that does not depend on what they say."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import Match, SequenceMatcher


class LineMatcher(SequenceMatcher[str]):
    """difflib's own search takes many seconds on a long file with many scattered changes."""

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
