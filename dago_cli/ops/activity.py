"""What an agent has been doing in the last hour."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

from dago_cli.core.errors import AuthError, DagoError, UnsupportedError
from dago_cli.core.runs import ThreadStatus
from dago_cli.core.threads import ThreadQuery
from dago_cli.ops.threads import PAGE
from dago_cli.system.tasks import Task, each
from dago_cli.workspace.agents import Warn
from dago_cli.workspace.base import Workspace

T = TypeVar("T")

_COUNTED: tuple[ThreadStatus, ...] = ("running", "paused", "failed")
_FEW = 100


class Activity(NamedTuple):
    """`threads` is None where they cannot be listed. Each count stops at a page."""

    threads: Mapping[ThreadStatus, int] | None = None
    paused: bool = False
    partial: bool = False  # the workspace lists only the caller's threads


def read_activity(workspace: Workspace, agent_id: str, warn: Warn) -> Activity:
    """It never fails: what the workspace does not tell is left out."""

    def optional(read: Callable[[], T]) -> T | None:
        try:
            return read()
        except (UnsupportedError, AuthError):
            return None
        except DagoError as error:
            warn(f"Could not read what the agent is doing. {error.message}")
            return None

    paused = Task(lambda: optional(lambda: workspace.pausing.is_paused(agent_id)))
    counts = optional(lambda: _count(workspace, agent_id))
    return Activity(counts, bool(paused.result()), bool(counts and workspace.threads.note))


def _count(workspace: Workspace, agent_id: str) -> dict[ThreadStatus, int]:
    """One short list is enough unless it is full. Then each status is listed by itself."""
    threads, since = workspace.threads, datetime.now(UTC) - timedelta(hours=1)
    query = ThreadQuery(agent_id=agent_id, since=since, limit=_FEW)
    found = threads.list(query).threads
    if len(found) == _FEW:
        pages = each(lambda s: threads.list(replace(query, status=s, limit=PAGE)), _COUNTED)
        found = tuple(thread for page in pages for thread in page.threads)
    return {status: sum(thread.status == status for thread in found) for status in _COUNTED}
