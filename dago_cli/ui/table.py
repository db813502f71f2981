"""Tables on a terminal. Imported late, because rich is slow to load."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dago_cli.ui.output import has_colour

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "accent": "cyan", "strong": "bold"}


def print_table(headers: Sequence[str], rows: Sequence[Sequence[tuple[str, str]]]) -> None:
    if not rows:
        return
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        # An id is there to be copied, so the other columns give way first.
        table.add_column(header.upper(), overflow="fold", no_wrap=header.lower() == "id")
    for row in rows:
        table.add_row(*(Text(text, _STYLES.get(style, style)) for text, style in row))
    Console(color_system="auto" if has_colour(sys.stdout) else None).print(table)
