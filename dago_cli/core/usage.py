"""What runs consumed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date


@dataclass(frozen=True)
class Tokens:
    """What one model read and wrote. `model` is `provider:name`, or as much of it as is known.

    The tokens that were read from a cache or written to one are part of `input_tokens`.
    """

    model: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None  # in US dollars, if each call was priced


def by_model(usage: Iterable[Tokens]) -> tuple[Tokens, ...]:
    """One sum for each model, in the order in which they first appear.

    Tokens without a cost get a sum of their own, which can still be estimated.
    """
    sums: dict[tuple[str, bool], Tokens] = {}
    for more in usage:
        key = more.model, more.cost is None
        held = sums.get(key, Tokens())
        sums[key] = Tokens(
            more.model,
            held.input_tokens + more.input_tokens,
            held.output_tokens + more.output_tokens,
            held.cache_read_tokens + more.cache_read_tokens,
            held.cache_write_tokens + more.cache_write_tokens,
            None if more.cost is None else (held.cost or 0.0) + more.cost,
        )
    return tuple(sums.values())


def total_tokens(usage: Iterable[Tokens]) -> int:
    return sum(tokens.input_tokens + tokens.output_tokens for tokens in usage)


@dataclass(frozen=True, kw_only=True)
class UsageRow:
    """The runs that one revision of an agent started on one day, in UTC.

    `model` is the agent's own. `usage` has its subagents' models too. `app` and `user` are set
    only if the rows were asked for by them.
    """

    agent_id: str
    revision: str | None
    model: str
    day: date
    runs: int
    failures: int
    seconds: float
    usage: tuple[Tokens, ...]
    cost: float | None = None  # in US dollars, if the service states it
    app: str | None = None
    user: str | None = None
