"""Keeping what a command prints, so that the Action can publish it."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

from dago_cli.action.markdown import Block
from dago_cli.ui.output import Output, Span, text_and_style
from dago_cli.ui.text import one_line

_URGENCY = {"bad": 0, "warn": 1}


class Recorder(Output):
    """An output that takes a result in both forms: as JSON, and as text for people."""

    def __init__(self) -> None:
        self.json, self.messages = io.StringIO(), io.StringIO()
        super().__init__(as_json=True, stdout=self.json, stderr=self.messages)
        self.as_text = True
        self._pieces: list[str] = []
        self._overview = ""
        self._details: list[Block] = []

    def blocks(self) -> list[Block]:
        """Each paragraph is a block, so that cutting a long one to fit hides no other."""
        paragraphs = [self._overview, *re.split(r"\n\n+", "".join(self._pieces))]
        return [*(Block("", text.strip("\n")) for text in paragraphs), *self._details]

    def piece(self, safe_text: str) -> None:
        self._pieces.append(safe_text)

    @contextmanager
    def folded(self, label: str, language: str = "text") -> Iterator[None]:
        start = len(self._pieces)
        yield
        self._details.append(Block(label, "".join(self._pieces[start:]), language, detail=True))
        del self._pieces[start:]

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Span]]) -> None:
        self.verbatim(_aligned([headers, *rows]))

    def overview(self, headers: Sequence[str], rows: Iterable[Sequence[Span]]) -> None:
        """Among thirty agents, the few that need a reviewer come first."""
        self._overview = _aligned([headers, *sorted(rows, key=_urgency)])


def _urgency(row: Sequence[Span]) -> int:
    return min(_URGENCY.get(style, len(_URGENCY)) for _, style in map(text_and_style, row))


def _aligned(cells: Iterable[Sequence[Span]]) -> str:
    rows = [[one_line(text) for text, _ in map(text_and_style, row)] for row in cells]
    widths = [min(max(map(len, column)), 50) for column in zip_longest(*rows, fillvalue="")]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
