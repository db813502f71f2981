"""What a check asks for."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dago_cli.core.mocks import Mocks
from dago_cli.core.runs import ToolCall

FILE = "checks.toml"


@dataclass(frozen=True)
class CallPattern:
    """The calls to a tool that have at least these arguments."""

    name: str
    args: Mapping[str, Any] = field(default_factory=dict)

    def fits(self, call: ToolCall) -> bool:
        return call.is_to(self.name) and _holds(call.args, self.args)

    def __str__(self) -> str:
        args = json.dumps(self.args, ensure_ascii=False)
        return f"{self.name} with {args}" if self.args else self.name


@dataclass(frozen=True)
class Exchange:
    """One turn of a check: a prompt, and what is expected of the agent's work on it."""

    prompt: str
    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    matches: tuple[str, ...] = ()
    calls: tuple[CallPattern, ...] = ()
    never_calls: tuple[CallPattern, ...] = ()
    rubric: str | None = None


@dataclass(frozen=True)
class Check:
    """`folder` is the project's. `grader` is None where the agent's own model grades."""

    name: str
    turns: tuple[Exchange, ...]
    mocks: Mocks = field(default_factory=dict)
    only_mocks: bool = False
    pass_rate: float = 1
    max_tokens: int | None = None
    max_seconds: float | None = None
    no_tool_errors: bool = False
    grader: str | None = None
    folder: Path = Path()

    @property
    def needs_draft(self) -> bool:
        """A deployed agent calls its real tools, whatever the check says."""
        return bool(self.mocks) or self.only_mocks

    @property
    def is_graded(self) -> bool:
        return any(turn.rubric for turn in self.turns)


def _holds(given: Any, wanted: Any) -> bool:
    """Equal, except that an object at any depth may have more keys."""
    if isinstance(wanted, Mapping):
        return isinstance(given, Mapping) and all(
            key in given and _holds(given[key], value) for key, value in wanted.items()
        )
    if isinstance(wanted, list):
        same_length = isinstance(given, list) and len(given) == len(wanted)
        return same_length and all(map(_holds, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)
