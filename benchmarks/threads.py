"""What a page of threads and a new thread cost, among 1,000 threads and among 100,000.

Then the CPU time of usage and of a count, among 50,000 threads with a run each.
"""

import contextlib
import json
import time
import uuid
from datetime import UTC, datetime, timedelta
from statistics import median

from dago_cli.core.threads import ThreadQuery
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.readiness import read_backlog
from dago_cli.service.store.database import as_text
from tests.support.postgres import Postgres, programs

SIZES = (1000, 100_000)
TOTALLED = 50_000


def threads(folder, runs):
    print("\n| database | job | among 1,000 | among 100,000 | ratio |\n|" + " --- |" * 5)
    _compare("SQLite", [folder / f"{size}.db" for size in SIZES], runs)
    if programs():
        with Postgres(fsync=True) as postgres:
            _compare("PostgreSQL", [postgres.new_database() for _ in SIZES], runs)
    print("\n| database | job | dago's CPU among 50,000 | time |\n|" + " --- |" * 4)
    _totals("SQLite", folder / "totals.db", runs)
    if programs():
        with Postgres(fsync=True) as postgres:
            _totals("PostgreSQL", postgres.new_database(), runs)


def _totals(kind, location, runs):
    with LocalWorkspace(location) as workspace:
        _jobs(workspace, TOTALLED)
        with workspace.database.write() as db:
            db.execute("UPDATE threads SET test_run = 0")
            db.execute("UPDATE threads SET status = 'paused' WHERE status = 'failed'")
            db.execute(
                "INSERT INTO runs (id, thread_id, agent_id, revision, model, status, durable,"
                " usage, created_at, started_at, ended_at) SELECT id, id, agent_id, 'revision',"
                " 'openai:gpt-5', 'completed', 1, ?, created_at, created_at, updated_at"
                " FROM threads",
                (json.dumps([["openai:gpt-5", 1200, 300, 800, 0, 0.0042]]),),
            )

        def usage():
            rows = workspace.usage.rows(None, since=datetime.now(UTC) - timedelta(days=31))
            assert sum(row.runs for row in rows) == TOTALLED

        def count():
            assert read_backlog(workspace.database).waiting_approvals == 40

        for name, job in (("usage", usage), ("count of those that wait for approval", count)):
            cpu, clock = (
                median(_seconds(job, timer) for _ in range(runs * 3))
                for timer in (time.process_time, time.perf_counter)
            )
            print(f"| {kind} | {name} | {cpu:.3f} s | {clock:.3f} s |")


def _compare(kind, locations, runs):
    with contextlib.ExitStack() as stack:
        workspaces = [stack.enter_context(LocalWorkspace(location)) for location in locations]
        jobs = [_jobs(workspace, size) for workspace, size in zip(workspaces, SIZES, strict=True)]
        for name in jobs[0]:
            # In turn, so that noise falls on both alike.
            rounds = [[_seconds(each[name]) for each in jobs] for _ in range(runs * 50)]
            few, many = (median(taken) * 1000 for taken in zip(*rounds, strict=True))
            print(f"| {kind} | {name} | {few:.2f} ms | {many:.2f} ms | {many / few:.2f} |")


def _jobs(workspace, size):
    """Half are test threads. Only the oldest 40 have failed, and only they are the rare agent's."""
    usual, rare = (workspace.store.create({"name": name}, {})[0].id for name in ("usual", "rare"))
    start, rows = datetime.now(UTC) - timedelta(days=30), []
    for number in range(size):
        agent, status = (rare, "failed") if number < 40 else (usual, "idle")
        at = as_text(start + timedelta(seconds=number))
        rows.append((str(uuid.uuid4()), agent, status, number % 2, at, at, '"Hello."'))
    with workspace.database.write() as db:
        columns = "id, agent_id, status, test_run, created_at, updated_at, prompt"
        db.executemany(f"INSERT INTO threads ({columns}) VALUES (?,?,?,?,?,?,?)", rows)

    def page(**filters):
        def read():
            assert len(workspace.threads.list(ThreadQuery(**filters)).threads) == 20

        return read

    return {
        "first page": page(),
        "a page in the middle": page(agent_id=usual, cursor=f"{rows[size // 2][4]}~0"),
        "the failed ones": page(status="failed"),
        "a rare agent's, with tests": page(agent_id=rare, tests=True),
        "create": lambda: workspace.runs.create_thread(usual),
    }


def _seconds(job, timer=time.perf_counter):
    started = timer()
    job()
    return timer() - started
