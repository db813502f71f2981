"""Keeping a thread's checkpoints in proportion to what the thread holds.

LangGraph stores messages and files as changes, and every fifty changes as a snapshot of the whole
channel. It deletes nothing, so a thread would take room by the square of its length. dago never
goes back behind the latest checkpoint, so one that has a snapshot of every channel replaces all
the earlier ones.
"""

from __future__ import annotations

from typing import Final

from langgraph.checkpoint.base import Checkpoint, CheckpointMetadata
from langgraph.checkpoint.serde.types import _DeltaSnapshot

from dago_cli.service.store.database import Connection

_COUNTERS: Final = "counters_since_delta_snapshot"
_OVERDUE = (10**9, 0)  # changes and steps since a channel's last snapshot


def stands_alone(checkpoint: Checkpoint, metadata: CheckpointMetadata) -> bool:
    """Whether the thread can go on from this checkpoint with no earlier one.

    If it has snapshots of only some channels, `metadata` is changed so that LangGraph, which counts
    on from there, takes one of each at the next step.
    """
    values = checkpoint["channel_values"]
    fresh = [name for name, value in values.items() if isinstance(value, _DeltaSnapshot)]
    counters = metadata.get(_COUNTERS) or {}
    behind = [name for name in counters if name in checkpoint["channel_versions"]]
    if fresh and behind:
        metadata[_COUNTERS] = counters | dict.fromkeys([*fresh, *behind], _OVERDUE)
    return bool(fresh) and not behind


def drop_others(db: Connection, thread_id: str, namespace: str, checkpoint_id: str) -> None:
    """Delete all but this checkpoint, which is the latest and stands alone.

    Between two steps of the agent no subagent is at work, so theirs go with the agent's.
    """
    for table in ("writes", "checkpoints"):
        db.execute(
            f"DELETE FROM {table} WHERE thread_id = ? AND ? IN ('', checkpoint_ns)"
            " AND checkpoint_id <> ?",
            (thread_id, namespace, checkpoint_id),
        )
