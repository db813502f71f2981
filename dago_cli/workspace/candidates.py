"""What a workspace can do with a revision that is not live."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from dago_cli.core.agent import Health
from dago_cli.core.change import Change
from dago_cli.core.rollouts import Canary, Rollout


class Candidates(Protocol):
    """Where a write meets an agent that has changed since `stage`, it raises ConflictError."""

    def stage(self, change: Change, parts: Sequence[str]) -> Rollout:
        """Store the change where only `Runs.on_candidate` reaches it. `parts` are `Rollout`'s."""

    def health(self, candidate: Rollout) -> Health | None: ...

    def release(self, candidate: Rollout, checks_run: int) -> None:
        """Make it live with its schedules, in one write."""

    def start(self, candidate: Rollout, canary: Canary, checks_run: int) -> Rollout:
        """Give it a share of the new threads."""

    def discard(self, candidate: Rollout, failure: str | None) -> None:
        """Give it up. With a `failure`, its content counts as having failed its checks."""
