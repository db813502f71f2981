"""The table of `dago usage`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dago_cli.core.usage import total_tokens
from dago_cli.ops.prices import dollars
from dago_cli.ops.usage import Total
from dago_cli.ui.output import Output, Span
from dago_cli.ui.text import span_of_time

_BAR = 12


def show_totals(
    out: Output, grouping: str, totals: Mapping[str, Total], whole: Total, labels: Mapping[str, str]
) -> None:
    """Piped rows have plain numbers, and neither a bar nor a sum."""
    headers = [grouping, "runs", "failed", "in", "out", "time", "cost", ""]
    if not out.is_terminal:
        for key, total in totals.items():
            runs, failures, seconds, read, written, cost = total.as_json().values()
            numbers = map(str, (runs, failures, read, written, seconds))
            out.table([], [[labels.get(key, key), *numbers, "" if cost is None else f"{cost:.6f}"]])
        return
    most = max((total_tokens(total.usage) for total in totals.values()), default=0) or 1
    block = "\u2588" if (out.stdout.encoding or "utf").lower().startswith("utf") else "#"
    rows: list[Sequence[Span]] = [
        [
            labels.get(key, key),
            *_cells(total),
            (block * -(-_BAR * total_tokens(total.usage) // most), "accent"),
        ]
        for key, total in totals.items()
    ]
    out.table(headers, rows + [[("total", "strong"), *_cells(whole), ""]] * (len(rows) > 1))


def _cells(total: Total) -> list[Span]:
    *_, read, written, cost = total.as_json().values()
    return [
        f"{total.runs:,}",
        (f"{total.failures:,}", "bad" if total.failures else ""),
        f"{read:,}",
        f"{written:,}",
        span_of_time(total.seconds),
        ("unknown", "dim") if cost is None else dollars(cost),
    ]
