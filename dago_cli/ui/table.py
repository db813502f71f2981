"""Tables on a terminal. Imported late, because rich is slow to load."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

_STYLES = {"good": "green", "bad": "red", "warn": "yellow", "accent": "cyan", "strong": "bold"}
_GAP = 2
_NARROWEST = 30  # text that is wrapped to fewer columns is hard to read


def print_table(
    stream: TextIO,
    headers: Sequence[str],
    rows: Sequence[Sequence[tuple[str, str]]],
    *,
    colour: bool,
) -> None:
    """Print the rows in columns. A column that has no room goes on a line below each row."""
    if not rows:
        return
    console = Console(file=stream, color_system="auto" if colour else None)
    titles = [Text(header.upper(), "bold") for header in headers]
    cells = [[Text(text, _STYLES.get(style, style)) for text, style in row] for row in rows]
    widths = _widths([titles, *cells], console.width)
    lines = _side_by_side(console, titles, widths)
    for row in cells:
        lines += _side_by_side(console, row, widths)
        for column, cell in enumerate(row):
            if column not in widths and cell.plain not in ("", "-"):
                lines += _below(console, headers[column], cell)
    for line in lines:
        line.rstrip()
    console.print(Text("\n").join(lines), soft_wrap=True)


def _widths(rows: Sequence[Sequence[Text]], room: int) -> dict[int, int]:
    """The width of each column that stays in the table.

    The widest gives way: it is wrapped if that leaves it readable, and otherwise left out. The
    first column names the row, so it always stays, and may be wrapped more tightly.
    """
    columns = [*zip(*rows, strict=True)]
    widths = {at: max(cell.cell_len for cell in cells) for at, cells in enumerate(columns)}
    while (excess := sum(widths.values()) + _GAP * (len(widths) - 1) - room) > 0:
        widest = max(widths, key=widths.__getitem__)
        words = [word for cell in columns[widest] for word in cell.plain.split()]
        needed = max([_NARROWEST if widest else 1, *map(cell_len, words)])
        if widths[widest] - excess >= needed or len(widths) == 1:
            widths[widest] -= excess
        else:
            del widths[max([*widths][1:], key=widths.__getitem__)]
    return widths


def _side_by_side(console: Console, row: Sequence[Text], widths: dict[int, int]) -> list[Text]:
    lines: list[Text] = []
    start = 0
    for column, width in widths.items():
        for number, part in enumerate(row[column].wrap(console, width)):
            if number == len(lines):
                lines.append(Text())
            lines[number].pad_right(start - lines[number].cell_len)
            lines[number].append(part)
        start += width + _GAP
    return lines


def _below(console: Console, header: str, cell: Text) -> list[Text]:
    label = Text(f"  {header}:", "dim")
    room = max(console.width - label.cell_len - _GAP, 1)
    return _side_by_side(console, [label, cell], {0: label.cell_len, 1: room})
