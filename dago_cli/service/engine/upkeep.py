"""Keeping DBOS in step with dago's tables. Every replica does it, and twice does no harm."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from dbos import DBOS

from dago_cli.service.store import runs
from dago_cli.service.store.database import Database, as_text

KEEP = timedelta(minutes=10)  # how long a client has to come back for the end of a stream


def adopt_runs(database: Database, enqueue: Callable[[str], None], dead_after: float) -> None:
    """See to it that each run without a replica is in the queue."""
    flows = DBOS.list_workflows(status=["ENQUEUED", "PENDING"], load_input=False, load_output=False)
    taken = [flow for flow in flows if flow.status == "PENDING"]
    with database.read() as db:
        alive = {replica for (replica,) in db.execute("SELECT id FROM replicas")}
        waiting = runs.waiting(db)
    if dead := {str(flow.executor_id) for flow in taken} - alive:
        DBOS.recover_workflows(sorted(dead))
    # DBOS does not try again to start a workflow if the database failed it the first time.
    long_ago = (time.time() - dead_after) * 1000
    for flow in taken:
        unclaimed = flow.executor_id in alive and flow.deduplication_id in waiting
        if unclaimed and (flow.dequeued_at or 0) < long_ago:
            DBOS.cancel_workflow(flow.workflow_id)
    queued = {flow.deduplication_id for flow in flows}
    for run_id in waiting:
        if run_id not in queued:
            enqueue(run_id)


def drop_old_schedules() -> None:
    """An earlier dago had DBOS tick its schedules, and DBOS would go on queueing those ticks."""
    for schedule in DBOS.list_schedules():
        DBOS.delete_schedule(schedule["schedule_name"])
    if ticks := DBOS.list_workflows(name="tick", load_input=False, load_output=False):
        DBOS.delete_workflows([flow.workflow_id for flow in ticks])


def forget_the_past(database: Database) -> None:
    before = datetime.now(UTC) - KEEP
    with database.write() as db:
        ended = "(SELECT ended_at FROM runs WHERE id = run_id)"
        db.execute(f"DELETE FROM run_frames WHERE {ended} < ?", (as_text(before),))
    while flows := DBOS.list_workflows(
        completed_before=before.isoformat(), limit=500, load_input=False, load_output=False
    ):
        DBOS.delete_workflows([flow.workflow_id for flow in flows])
