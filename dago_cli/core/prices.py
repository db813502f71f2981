"""What tokens cost, by the list prices that come with `genai-prices`. Nothing is fetched."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec

from dago_cli.core.usage import Tokens

_SHORT_PROMPT = 100_000  # tokens, below which no model charges a long prompt's price


def priced(call: Tokens) -> Tokens:
    """One call's tokens with their cost. A long prompt can cost more for each token."""
    return replace(call, cost=_list_price(call, calls=1))


def estimated_cost(usage: Sequence[Tokens]) -> float | None:
    """The cost in US dollars. None if no tokens were reported, or if any price is unknown."""
    costs = [_cost(tokens) for tokens in usage if tokens.input_tokens or tokens.output_tokens]
    return None if not costs or None in costs else sum(filter(None, costs), 0.0)


def without_price(models: Iterable[str]) -> list[str]:
    """The models that have no known price. None is named where the prices are not installed."""
    if not find_spec("genai_prices"):
        return []
    return [model for model in dict.fromkeys(models) if priced(Tokens(model, 1, 1)).cost is None]


def _cost(tokens: Tokens) -> float | None:
    """The cost of these tokens. A sum that was recorded without one is priced as short calls."""
    if tokens.cost is not None:
        return tokens.cost
    return _list_price(tokens, calls=tokens.input_tokens // _SHORT_PROMPT + 1)


def _list_price(tokens: Tokens, *, calls: int) -> float | None:
    try:
        from genai_prices import Usage, calc_price
    except ImportError:  # it comes with the `local` extra
        return None
    provider, _, model = tokens.model.partition(":")
    try:
        usage = Usage(
            input_tokens=tokens.input_tokens // calls,
            output_tokens=tokens.output_tokens // calls,
            cache_read_tokens=tokens.cache_read_tokens // calls,
            cache_write_tokens=tokens.cache_write_tokens // calls,
        )
        price = calc_price(usage, model or provider, provider_id=provider if model else None)
    except (LookupError, ValueError):
        return None
    return float(price.total_price * calls)
