"""The part of a workspace that watches and steers rollouts."""

from __future__ import annotations

from typing import Protocol

from dago_cli.core.comparison import Comparison


class Rollouts(Protocol):
    """Without a `revision`, the agent's latest rollout is meant.

    Changing one that has ended raises RefusedError, but with a `revision` an end may be repeated.
    """

    def status(self, agent_id: str, revision: str | None = None) -> Comparison | None:
        """None if the agent has had no rollout."""

    def set_share(self, agent_id: str, share: int, revision: str | None = None) -> Comparison: ...

    def promote(self, agent_id: str, revision: str | None = None) -> Comparison: ...

    def abort(self, agent_id: str, revision: str | None = None) -> Comparison: ...
