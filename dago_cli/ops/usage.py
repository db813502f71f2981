"""Adding up what runs consumed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from dago_cli.core.usage import Tokens, UsageRow, by_model, total_tokens
from dago_cli.ops.prices import usage_fields

Grouping = Literal["agent", "model", "revision", "day", "app", "user"]


class Total(NamedTuple):
    runs: int
    failures: int
    seconds: float
    usage: tuple[Tokens, ...]
    stated_cost: float | None

    def as_json(self) -> dict[str, Any]:
        counts = {"runs": self.runs, "failures": self.failures, "seconds": round(self.seconds, 3)}
        stated = {} if self.stated_cost is None else {"cost": self.stated_cost}
        return counts | usage_fields(self.usage) | stated


def total_of(rows: Sequence[UsageRow]) -> Total:
    costs = [row.cost for row in rows if row.cost is not None]
    return Total(
        sum(row.runs for row in rows),
        sum(row.failures for row in rows),
        sum(row.seconds for row in rows),
        by_model(tokens for row in rows for tokens in row.usage),
        sum(costs) if costs and len(costs) == len(rows) else None,
    )


def totals_by(grouping: Grouping, rows: Sequence[UsageRow]) -> dict[str, Total]:
    """Days in their order, and anything else with the most tokens first."""
    groups = defaultdict(list)
    for row in rows:
        for key, part in _parts(grouping, row):
            groups[key].append(part)
    totals = [(key, total_of(groups[key])) for key in sorted(groups)]
    if grouping != "day":
        totals.sort(key=lambda pair: -total_tokens(pair[1].usage))
    return dict(totals)


def _parts(grouping: Grouping, row: UsageRow) -> Iterator[tuple[str, UsageRow]]:
    """By model, a run counts for the one that spoke first, and tokens for their own."""
    if grouping in ("app", "user"):
        # No key's name has a bracket or a slash, so these cannot be mistaken for one another.
        app = row.app or "(operators)"
        yield f"{app}/{row.user}" if grouping == "user" and row.user else app, row
        return
    if grouping != "model" or not row.usage:
        keys = {"agent": row.agent_id, "model": row.model, "revision": row.revision, "day": row.day}
        yield str(keys[grouping] or "unknown"), row
        return
    for tokens in row.usage:
        yield tokens.model or row.model, replace(row, usage=(tokens,))
        row = replace(row, runs=0, failures=0, seconds=0, cost=row.cost and 0.0)
