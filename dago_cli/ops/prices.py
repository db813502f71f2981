"""What tokens cost, by the list prices that come with `genai-prices`. Nothing is fetched."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dago_cli.core.usage import Tokens


def estimated_cost(usage: Sequence[Tokens]) -> float | None:
    """In US dollars. None if no tokens were reported, or if any model's price is unknown."""
    costs = [_cost(tokens) for tokens in usage if tokens.input_tokens or tokens.output_tokens]
    return None if not costs or None in costs else sum(filter(None, costs), 0.0)


def usage_fields(usage: Sequence[Tokens]) -> dict[str, Any]:
    return {
        "input_tokens": sum(tokens.input_tokens for tokens in usage),
        "output_tokens": sum(tokens.output_tokens for tokens in usage),
        "cost": estimated_cost(usage),
    }


def dollars(cost: float) -> str:
    return f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"


def _cost(tokens: Tokens) -> float | None:
    try:
        from genai_prices import Usage, calc_price
    except ImportError:  # it comes with the `local` extra
        return None
    provider, _, model = tokens.model.partition(":")
    # These are the sums of many calls. In one piece they would get a long prompt's higher price.
    parts = tokens.input_tokens // 100_000 + 1
    usage = Usage(
        input_tokens=tokens.input_tokens // parts,
        output_tokens=tokens.output_tokens // parts,
        cache_read_tokens=tokens.cache_read_tokens // parts,
        cache_write_tokens=tokens.cache_write_tokens // parts,
    )
    try:
        price = calc_price(usage, model or provider, provider_id=provider if model else None)
    except (LookupError, ValueError):
        return None
    return float(price.total_price * parts)
