"""What a check asks for."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.mocks import Mocks

FILE = "checks.toml"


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
    in_order: bool = False


@dataclass(frozen=True)
class Check:
    """One check of checks.toml.

    `folder` is the project's. `grader` is None where the agent's own model grades.
    """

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
    def has_mocks(self) -> bool:
        """Whether it needs a draft, because a deployed agent calls its real tools."""
        return bool(self.mocks) or self.only_mocks

    @property
    def is_graded(self) -> bool:
        return any(turn.rubric for turn in self.turns)
