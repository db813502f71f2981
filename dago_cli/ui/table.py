"""Tables on a terminal. Imported late, because rich is slow to load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "accent": "cyan", "strong": "bold"}


def print_table(
    stream: TextIO,
    headers: Sequence[str],
    rows: Sequence[Sequence[tuple[str, str]]],
    *,
    colour: bool,
) -> None:
    if not rows:
        return
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        # An id is there to be copied, so the other columns give way first.
        table.add_column(header.upper(), overflow="fold", no_wrap=header.lower() == "id")
    for row in rows:
        table.add_row(*(Text(text, _STYLES.get(style, style)) for text, style in row))
    Console(file=stream, color_system="auto" if colour else None).print(table)
