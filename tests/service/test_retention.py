"""What `dago serve --retain` deletes, and what it keeps."""

from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from dago_cli.service import retention
from dago_cli.service.store import runs
from dago_cli.service.store.database import as_text
from dago_cli.service.store.location import open_database
from dago_cli.system.tasks import each
from tests.support.cluster import Cluster
from tests.support.waiting import until

NOW = datetime.now(UTC)
OLD, NEW = as_text(NOW - timedelta(days=91)), as_text(NOW - timedelta(days=89))


def add_thread(db, name, status, updated_at, *, test=0):
    """A thread with one old run of the same name."""
    db.execute(
        "INSERT INTO threads (id, agent_id, status, test_run, created_at, updated_at)"
        " VALUES (?, 'agent', 'idle', ?, ?, ?)",
        (name, test, OLD, OLD),
    )
    about = {"agent_id": "agent", "revision": "r", "model": "m", "durable": True, "input": {}}
    ended_at = None if status == "running" else OLD
    run = runs.RunRow(id=name, thread_id=name, created_at=OLD, ended_at=ended_at, **about)
    runs.add(db, run, "Go.")
    db.execute("INSERT INTO run_calls VALUES (?, 'call')", (name,))
    db.execute("INSERT INTO run_frames VALUES (?, 1, '[]')", (name,))
    query = "UPDATE threads SET status = ?, updated_at = ? WHERE id = ?"
    db.execute(query, (status, updated_at, name))


def left(database, table):
    with database.read() as db:
        return {row[0] for row in db.execute(f"SELECT * FROM {table}")}


def test_replicas_trim_together_in_batches_and_keep_what_is_in_use(location, monkeypatch):
    monkeypatch.setattr(retention, "THREADS_AT_ONCE", 2)
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 2)

    def trim(_):
        with closing(open_database(location)) as own:
            return list(retention.trim(own, NOW - timedelta(days=90)))

    with closing(open_database(location)) as database:
        with database.write() as db:
            for number in range(8):
                add_thread(db, f"old-{number}", ("idle", "error")[number % 2], OLD)
            add_thread(db, "paused test", "paused", OLD, test=1)
            add_thread(db, "running", "running", OLD)
            add_thread(db, "paused", "paused", OLD)
            add_thread(db, "active", "idle", NEW)
            db.executemany("INSERT INTO audit VALUES (?, NULL, 'run', 'a', NULL)", [[OLD], [NEW]])
        deleted = Counter()
        for kind, count in (batch for batches in each(trim, range(3)) for batch in batches):
            assert count <= 2
            deleted[kind] += count
        assert deleted == {"threads": 9, "runs": 9, "audit": 1}
        for table in ("threads", "runs", "run_calls", "run_frames"):
            assert left(database, table) == {"running", "paused", "active"}
        assert left(database, "audit") == {NEW}


@pytest.mark.slow
def test_serve_trims_and_says_so(dago, tmp_path):
    with Cluster(tmp_path, None, "--retain", "90d") as cluster:
        with cluster.workspace.database.write() as db:
            add_thread(db, "old", "idle", OLD)
            add_thread(db, "active", "idle", NEW)
        (server,) = cluster.start()
        (event,) = until(lambda: server.events("trimmed"), 120)
        assert (event["threads"], event["runs"]) == (1, 1)
        assert left(cluster.workspace.database, "threads") == {"active"}


@pytest.mark.parametrize("age", ["0d", "90", "-1d"])
def test_a_wrong_age_is_refused(dago, age):
    assert "--retain" in dago("serve", "--port", "0", "--retain", age).exits(2).stderr
