"""What each agent with a `daily_cost` has spent today, in UTC, on all replicas together."""

from __future__ import annotations

import json

from dago_cli.core.limits import limit_met
from dago_cli.core.prices import estimated_cost
from dago_cli.core.usage import Tokens
from dago_cli.service.store import events
from dago_cli.service.store.database import Connection, Database, as_text


def charge(database: Database, agent_id: str, limit: float | None, cost: float = 0.0) -> bool:
    """Add to today's cost, and tell whether it has reached the limit.

    The first to find that it has sends the event. A higher limit that is reached sends another.
    A revision without a limit is charged too, since another revision may have one that day.
    """
    day = as_text()[:10]
    with database.write(exclusive=False) as db:
        its_row = "SELECT day, cost FROM daily_costs WHERE agent_id = ?"
        if limit is not None:
            row = db.execute(its_row, (agent_id,)).fetchone()
            if row is None or row["day"] < day:
                _begin_day(db, agent_id, day)
        if cost:
            query = "UPDATE daily_costs SET cost = cost + ? WHERE agent_id = ?"
            db.execute(query, (cost, agent_id))
        if limit is None:
            return False
        if (row := db.execute(its_row, (agent_id,)).fetchone()) is None or row["cost"] < limit:
            return False
        query = "UPDATE daily_costs SET announced = ? WHERE agent_id = ? AND announced < ?"
        if db.execute(query, (limit, agent_id, limit)).rowcount:
            data = {"agent_id": agent_id, "limit": "daily_cost", "value": limit, "day": row["day"]}
            events.emit(db, "agent.limit_reached", data)
        return True


def today(database: Database, agent_id: str) -> float:
    with database.read() as db:
        query = "SELECT cost FROM daily_costs WHERE agent_id = ? AND day = ?"
        row = db.execute(query, (agent_id, as_text()[:10])).fetchone()
    return float(row["cost"]) if row else 0.0


def require_some_left(database: Database, agent_id: str, limit: float | None) -> None:
    """Raises LimitError. Call it outside a transaction, or the event would be rolled back."""
    if limit is not None and charge(database, agent_id, limit):
        raise limit_met("daily_cost", limit)


def _begin_day(db: Connection, agent_id: str, day: str) -> None:
    """A limit that is set during the day counts the runs from before it."""
    query = "SELECT usage, grading FROM runs WHERE substr(created_at, 1, 10) = ? AND agent_id = ?"
    earlier = [json.loads(usage) for row in db.execute(query, (day, agent_id)) for usage in row]
    cost = sum(estimated_cost([Tokens(*counts)]) or 0.0 for usage in earlier for counts in usage)
    db.execute(
        "INSERT INTO daily_costs SELECT id, ?, ?, 0 FROM agents WHERE id = ?"
        " ON CONFLICT (agent_id) DO UPDATE SET day = excluded.day, cost = excluded.cost,"
        " announced = 0 WHERE daily_costs.day < excluded.day",
        (day, cost, agent_id),
    )
