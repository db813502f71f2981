"""Tokens and their cost, as dago reports them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dago_cli.core.prices import estimated_cost
from dago_cli.core.usage import Tokens


def usage_fields(usage: Sequence[Tokens]) -> dict[str, Any]:
    return {
        "input_tokens": sum(tokens.input_tokens for tokens in usage),
        "output_tokens": sum(tokens.output_tokens for tokens in usage),
        "cost": estimated_cost(usage),
    }


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"
