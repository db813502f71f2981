"""What a run, and an agent in a day, may use up: `limits` in agent.json."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dago_cli.core.errors import LimitError
from dago_cli.core.words import count

DEFAULT_STEPS = 500  # the model calls that a run may make, unless it is told otherwise
PREFIX = "limits."  # of their keys among an agent's settings


class Limits(NamedTuple):
    """Costs are in US dollars at list prices. None is no limit, or for steps the default."""

    max_steps: int | None = None
    max_seconds: float | None = None
    max_cost: float | None = None
    daily_cost: float | None = None

    @classmethod
    def read(cls, settings: Mapping[str, Any]) -> Limits:
        return cls(*(settings.get(PREFIX + name) for name in cls._fields))

    def as_json(self) -> dict[str, Any]:
        """The limits that are set."""
        return {name: value for name, value in self._asdict().items() if value is not None}

    @property
    def on_cost(self) -> bool:
        return self.max_cost is not None or self.daily_cost is not None


NAMES = Limits._fields


@dataclass
class Spent:
    """What a run has used since its prompt, over all its pauses and attempts.

    `cost` is counted only under a limit on it.
    """

    steps: int = 0
    seconds: float = 0.0
    cost: float = 0.0


def limit_met(name: str, value: float) -> LimitError:
    """The error of a run that ends at this limit, or is refused because of it."""
    limit = f"{_amount(name, value)} (`{PREFIX}{name}`)"
    if name == "daily_cost":
        message = f"The agent has spent today's {limit}. It takes runs again at 00:00 UTC."
    else:
        message = f"The run reached its limit of {limit}."
    return LimitError(message, code=name)


def raised_limits(old: Limits, new: Limits) -> Iterator[str]:
    """A sentence for each limit that now allows more."""
    for name, was, now in zip(NAMES, old, new, strict=True):
        if name == "max_steps":
            was, now = was or DEFAULT_STEPS, now or DEFAULT_STEPS
        if was is None:
            continue
        if now is None:
            yield f"Limit removed: {PREFIX}{name} was {_amount(name, was)}."
        elif now > was:
            change = f"from {_amount(name, was)} to {_amount(name, now)}"
            yield f"Limit raised: {PREFIX}{name} goes {change}."


def _amount(name: str, value: float) -> str:
    if name == "max_steps":
        return count(int(value), "model call")
    digits = f"{value:,.6f}".rstrip("0").rstrip(".")
    if name == "max_seconds":
        return f"{digits} s"
    return f"${value:,.2f}" if round(value, 2) == value else f"${digits}"
