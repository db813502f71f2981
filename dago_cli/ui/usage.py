"""Tokens and their cost, for people."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.core.usage import Tokens
from dago_cli.ops.prices import dollars, usage_fields


def usage_text(usage: Sequence[Tokens]) -> str:
    """Tokens and cost on one line. It is empty if no tokens were reported."""
    read, written, cost = usage_fields(usage).values()
    text = f"{read:,} tokens in, {written:,} out" if read or written else ""
    return text if cost is None else f"{text}, about {dollars(cost)}"
