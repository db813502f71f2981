"""The JSON of a rollout's status."""

from __future__ import annotations

from dataclasses import dataclass

from dago_cli.core.comparison import Comparison


@dataclass(frozen=True)
class RolloutStatus:
    """`state` is the rollout's, or `none` if the agent has had none."""

    state: str
    comparison: Comparison | None = None
