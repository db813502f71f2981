"""The `Usage` protocol on dago's own database."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime

from dago_cli.core.usage import UsageRow, by_model
from dago_cli.service.store import runs
from dago_cli.service.store.database import Database, as_text, as_time
from dago_cli.service.store.run_locks import read_settled


class LocalUsage:
    note = None

    def __init__(self, database: Database) -> None:
        self._database = database

    def rows(self, agent_id: str | None, *, since: datetime) -> Sequence[UsageRow]:
        with read_settled(self._database) as db:
            condition = "created_at >= ? AND agent_id = coalesce(?, agent_id)"
            found = runs.select(db, condition, as_text(since), agent_id)
        groups = defaultdict(list)
        for run in found:
            groups[run.agent_id, run.revision, run.model, run.created_at[:10]].append(run)
        return [
            UsageRow(
                agent_id=agent,
                revision=revision,
                model=model,
                day=date.fromisoformat(day),
                runs=len(group),
                failures=sum(run.status == "failed" for run in group),
                seconds=sum(map(seconds_of, group)),
                usage=by_model(tokens for run in group for tokens in run.usage),
            )
            for (agent, revision, model, day), group in groups.items()
        ]


def seconds_of(run: runs.RunRow) -> float:
    """So far, if it is still going. Its time in the queue does not count."""
    end = as_time(run.ended_at) or datetime.now(UTC)
    return max(0, (end - (as_time(run.started_at) or end)).total_seconds())
