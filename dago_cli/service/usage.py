"""The `Usage` protocol on dago's own database."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import chain, pairwise
from typing import Any

from dago_cli.core.owners import ANYONE, Owner, OwnerPart
from dago_cli.core.usage import Tokens, UsageRow, by_model
from dago_cli.service.store import runs
from dago_cli.service.store.database import Database, as_text, as_time
from dago_cli.service.store.run_locks import read_settled
from dago_cli.service.store.sqlite import SqliteDatabase

# The order of the groups is that of the index runs_by_day. Each run's usage is a JSON list of
# lists, and is joined to the others without the two brackets at either end. Its
# `grading` has the same form.
_BY_DAY = """
    SELECT count(*), count(CASE WHEN status = 'failed' THEN 1 END),
        sum(CASE WHEN started_at < coalesce(ended_at, ?) THEN {seconds} END),
        {join}(substr(nullif(usage, '[]'), 3, length(usage) - 4), ','),
        {join}(substr(nullif(grading, '[]'), 3, length(grading) - 4), ','), {groups}
    FROM runs WHERE substr(created_at, 1, 10) >= ? AND created_at >= ? {filters}
    GROUP BY {groups} ORDER BY {groups}"""
_ON_SQLITE = {
    "join": "group_concat",
    "seconds": "(julianday(coalesce(ended_at, ?)) - julianday(started_at)) * 86400",
}
_ON_POSTGRES = {
    "join": "string_agg",
    "seconds": "date_part('epoch', coalesce(ended_at, ?)::timestamptz - started_at::timestamptz)",
}
_GROUPS = "substr(created_at, 1, 10), agent_id, revision, model"
_MORE_GROUPS = {None: "", "app": ", app", "user": ", app, end_user"}


class UsageService:
    note = None

    def __init__(self, database: Database) -> None:
        self._database = database

    def rows(
        self,
        agent_id: str | None,
        *,
        since: datetime,
        owner: Owner = ANYONE,
        by: OwnerPart | None = None,
    ) -> Sequence[UsageRow]:
        asked = {"agent_id": agent_id, "app": owner.app, "end_user": owner.user}
        filters = {column: value for column, value in asked.items() if value is not None}
        query = _BY_DAY.format(
            **(_ON_SQLITE if isinstance(self._database, SqliteDatabase) else _ON_POSTGRES),
            groups=_GROUPS + _MORE_GROUPS[by],
            filters=" ".join(f"AND {column} = ?" for column in filters),
        )
        now, start = as_text(), as_text(since)
        with read_settled(self._database) as db:
            groups = db.execute(query, (now, now, start[:10], start, *filters.values())).fetchall()
        return [
            UsageRow(
                agent_id=agent,
                revision=revision,
                model=model,
                day=date.fromisoformat(day),
                runs=count,
                failures=failures,
                seconds=round(seconds or 0.0, 3),
                usage=_total_tokens(",".join(filter(None, [used, more]))),
                **Owner(*whose)._asdict(),
            )
            for count, failures, seconds, used, more, day, agent, revision, model, *whose in groups
        ]


def _total_tokens(joined: str) -> tuple[Tokens, ...]:
    """What `by_model` gives for the runs' usage. An object for each run would triple the time."""
    values = list(chain.from_iterable(json.loads(f"[[{joined}]]")))
    starts = [place for place, value in enumerate(values) if type(value) is str]
    numbers: dict[tuple[str, int], list[Any]] = defaultdict(list)
    for start, end in pairwise([*starts, len(values)]):
        # After the model's name come the counts, and last the cost, which may be None or absent.
        stop = end - 1 if values[end - 1] is None else end
        numbers[values[start], stop - start - 1] += values[start + 1 : stop]
    return by_model(
        Tokens(model, *(sum(found[column::width]) for column in range(width)))
        for (model, width), found in numbers.items()
    )


def seconds_of(run: runs.RunRow) -> float:
    """So far, if it is still going. Its time in the queue does not count."""
    end = as_time(run.ended_at) or datetime.now(UTC)
    return max(0, (end - (as_time(run.started_at) or end)).total_seconds())
