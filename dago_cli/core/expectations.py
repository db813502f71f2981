"""What is expected of an agent's work: by a check on its own prompt, by a monitor on any."""

from __future__ import annotations

from dataclasses import dataclass

from dago_cli.core.call_pattern import CallPattern


@dataclass(frozen=True, kw_only=True)
class Expectations:
    """What the reply to one prompt, and the calls that led to it, must be like."""

    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    matches: tuple[str, ...] = ()
    calls: tuple[CallPattern, ...] = ()
    never_calls: tuple[CallPattern, ...] = ()
    rubric: str | None = None
    in_order: bool = False


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """What the work may take."""

    max_tokens: int | None = None
    max_seconds: float | None = None
    no_tool_errors: bool = False
