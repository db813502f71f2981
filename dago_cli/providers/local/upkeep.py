"""Keeping DBOS in step with dago's tables. Every replica does it, and twice does no harm."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from dbos import DBOS
from dbos import error as errors

from dago_cli.providers.local.schedules import read_schedule
from dago_cli.store import runs
from dago_cli.store.database import Database, as_text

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


def mirror_schedules(database: Database, tick: Callable[[Any, str], None]) -> None:
    """dago's table is the truth, since a deploy with `-w local` has no engine to tell."""
    held = {s["schedule_name"]: (s["schedule"], s["cron_timezone"]) for s in DBOS.list_schedules()}
    with database.read() as db:
        rows = db.execute("SELECT id, document FROM schedules").fetchall()
    schedules = {name: read_schedule(document) for name, document in rows}
    wanted = {name: (s.cron, s.timezone) for name, s in schedules.items() if s.enabled}
    for name in held.keys() - wanted.keys():
        DBOS.delete_schedule(name)
    refused = []
    for name, (cron, zone) in wanted.items() - held.items():
        entry: Any = {"schedule_name": name, "schedule": cron, "cron_timezone": zone}
        try:
            DBOS.apply_schedules([entry | {"workflow_fn": tick, "context": name}])
        except errors.DBOSException as error:  # one schedule must not hold up the others
            refused.append(error)
    if refused:
        raise refused[0]


def forget_the_past(database: Database) -> None:
    before = datetime.now(UTC) - KEEP
    with database.write() as db:
        ended = "(SELECT ended_at FROM runs WHERE id = run_id)"
        db.execute(f"DELETE FROM run_frames WHERE {ended} < ?", (as_text(before),))
    while flows := DBOS.list_workflows(
        completed_before=before.isoformat(), limit=500, load_input=False, load_output=False
    ):
        DBOS.delete_workflows([flow.workflow_id for flow in flows])
