"""Usage and counts, which the database adds up."""

import json
from datetime import UTC, date, datetime, timedelta

from dago_cli.core.usage import Tokens
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.store.database import as_text

START = datetime(2026, 5, 1, tzinfo=UTC)


def at(seconds):
    return None if seconds is None else as_text(START + timedelta(seconds=seconds))


def test_usage_adds_up_runs_of_every_kind(location):
    runs = [
        ("a", "completed", 0, 1, 3.5, [["m", 10, 1, 2, 3, 0.25], ["sub", 5, 5, 0, 0, None]]),
        ("a", "failed", 1, 2, 3, [["m", 20, 2, 0, 0, 0.5]]),
        ("a", "completed", 2, 9, 8, [["sub", 1, 1, 0, 0]]),  # format 2, and a clock set back
        ("a", "cancelled", 3, None, 50, []),
        ("a", "queued", 86_400, None, None, []),
        ("a", "completed", -1, 0, 1, [["m", 99, 99, 0, 0, 9.0]]),
        ("b", "running", 5, 5, None, []),
    ]
    with LocalWorkspace(location) as workspace:
        with workspace.database.write() as db:
            for number, (agent, status, *times, usage) in enumerate(runs):
                db.execute(
                    "INSERT INTO runs (id, thread_id, agent_id, revision, model, status, durable,"
                    " created_at, started_at, ended_at, usage) VALUES (?,?,?,'r','m',?,1,?,?,?,?)",
                    (str(number), str(number), agent, status, *map(at, times), json.dumps(usage)),
                )
        first, going, second = workspace.usage.rows(None, since=START)
        assert workspace.usage.rows("a", since=START + timedelta(seconds=1))[0].runs == 3
        assert workspace.usage.rows("a", since=START) == [first, second]
    assert (first.day, first.runs, first.failures, first.seconds) == (date(2026, 5, 1), 4, 1, 3.5)
    assert set(first.usage) == {Tokens("m", 30, 3, 2, 3, 0.75), Tokens("sub", 6, 6)}
    assert (second.day, second.runs, second.seconds, second.usage) == (date(2026, 5, 2), 1, 0, ())
    assert going.seconds > 0
