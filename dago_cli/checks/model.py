"""What a check asks for."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from dago_cli.core.expectations import Bounds, Expectations
from dago_cli.core.mocks import Mocks

FILE = "checks.toml"


@dataclass(frozen=True)
class Exchange(Expectations):
    """One turn of a check: a prompt, and what is expected of the agent's work on it."""

    prompt: str


@dataclass(frozen=True)
class Check(Bounds):
    """One check of checks.toml.

    `folder` is the project's. `grader` is None where the agent's own model grades.
    """

    name: str
    turns: tuple[Exchange, ...]
    mocks: Mocks = field(default_factory=dict)
    only_mocks: bool = False
    pass_rate: float = 1
    grader: str | None = None
    folder: Path = Path()

    @property
    def has_mocks(self) -> bool:
        """Whether it needs a draft, because a deployed agent calls its real tools."""
        return bool(self.mocks) or self.only_mocks

    @property
    def is_graded(self) -> bool:
        return any(turn.rubric for turn in self.turns)
