"""Breaking text at spaces, so that a terminal does not break it within a word."""

from __future__ import annotations

import re
import shutil
from unicodedata import east_asian_width

import click

# Each word with the gap before it. A quoted command is one, so that it can be copied from one row.
_WORDS = re.compile(r"([ \t]*)(`[^`]{1,70}`[^ \t]*|[^ \t]*)")
_PATH_PARTS = re.compile(r"[^/\\]*[/\\]|[^/\\]+")
_CHARACTERS = re.compile(r"\x1b\[\d+m|.")  # a colour's code stays in one piece


class Rows:
    """One line, broken into a terminal's rows as its words arrive. Later rows are set in."""

    def __init__(self, indent: int) -> None:
        self._columns = max(shutil.get_terminal_size().columns, indent + 20)
        self._indent, self._column = indent, 0

    def add(self, words: str) -> str:
        """The same words, with the breaks that they need."""
        placed = []
        for gap, word in _WORDS.findall(words):
            for index, piece in enumerate(self._pieces(word)):
                placed.append(self._place("" if index else gap, piece))
        return "".join(placed)

    def _pieces(self, word: str) -> list[str]:
        """A word that no row can hold breaks after its slashes, or else anywhere.

        A URL or a command is left to the terminal, which keeps it whole for a click or a copy.
        """
        room = self._columns - self._indent
        if width(word) <= room or "://" in word or word.startswith("`"):
            return [word]
        return [
            piece
            for part in _PATH_PARTS.findall(word)
            for piece in ([part] if width(part) <= room else _CHARACTERS.findall(part))
        ]

    def _place(self, gap: str, piece: str) -> str:
        start, size = self._column + len(gap.expandtabs()), width(piece)
        # A row that began with `::` would be a command to a CI runner.
        may_break = size and self._column > self._indent and not piece.startswith(":")
        if may_break and start + size > self._columns:
            gap, start = "\n" + " " * self._indent, self._indent
        self._column = start + size
        return gap + piece


def wrapped(text: str, indent: int | None = None) -> str:
    """The text, wrapped for the terminal. By default later rows are indented by two more.

    A line that is set in by four is then a command or a quotation, and is left whole.
    """
    lines = []
    for line in text.split("\n"):
        margin = margin_of(click.unstyle(line))
        if indent is not None:
            line = Rows(indent).add(line)
        elif margin < 4:
            line = Rows(margin + 2).add(line)
        lines.append(line)
    return "\n".join(lines)


def margin_of(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


def width(text: str) -> int:
    """The text's width in a terminal's columns."""
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in click.unstyle(text))
