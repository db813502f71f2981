"""Rollouts: a candidate revision that gets a share of an agent's new threads."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from dago_cli.core.errors import RefusedError, UsageError
from dago_cli.core.hints import suggest

# A candidate is `staged` while only its checks can reach it.
RolloutState = Literal["staged", "running", "promoted", "aborted"]


@dataclass(frozen=True, kw_only=True)
class Canary:
    """How to roll a candidate out. `share` is a percentage of the new threads."""

    share: int
    promote_after: int | None = None  # runs of the candidate
    monitors: tuple[dict[str, Any], ...] = ()


def canary_of(share: int | None, promote_after: int | None, wait: bool) -> Canary | None:
    """What a deploy's options ask for."""
    if share is None:
        if promote_after is not None or wait:
            raise UsageError(f"{'--wait' if wait else '--promote-after'} needs --canary.")
        return None
    if not 1 <= share <= 100 or (promote_after is not None and promote_after < 1):
        raise UsageError("--canary is a percentage from 1 to 100, and --promote-after 1 or more.")
    return Canary(share=share, promote_after=promote_after)


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """A candidate, and what became of it. `revision` is its id, before and after it is live.

    One with no `started_at` was only checked, and never had a share.
    """

    agent_id: str
    revision: str
    state: RolloutState
    content: str  # as `Deploy.content`
    live_revision: str | None  # what it was to replace; None for a first deploy
    follows: str | None = None  # the latest deploy when it was staged
    parts: tuple[str, ...] = ()  # what withdrawing it takes away, as `Deploy.undone_parts`
    git_commit: str | None = None  # the one that holds its content, if any does
    share: int = 0
    promote_after: int | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    ended_by: str | None = None  # the name of a key; None for the server and for `-w local`
    reason: str | None = None


def is_chosen(rollout: Rollout, who: tuple[str | None, ...]) -> bool:
    """Whether this user's, or this one thread's, lot falls to the candidate.

    Raising the share keeps all who were chosen, and each rollout draws anew.
    """
    lot = hashlib.sha256(json.dumps([rollout.agent_id, rollout.revision, *who]).encode())
    return int.from_bytes(lot.digest()[:8]) % 100 < rollout.share


def running_refusal(rollout: Rollout) -> RefusedError:
    return RefusedError(
        f"Revision {rollout.revision} is being rolled out to {rollout.share}% of new threads, "
        "and the agent takes no other change until that ends.",
        hint=f"End it with `{suggest('rollout promote')}` or `{suggest('rollout abort')}`.",
        code="rollout_running",
    )
