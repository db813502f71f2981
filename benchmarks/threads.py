"""What a page of threads and a new thread cost, among 1,000 threads and among 100,000."""

import contextlib
import time
import uuid
from datetime import UTC, datetime, timedelta
from statistics import median

from dago_cli.core.threads import ThreadQuery
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.store.database import as_text
from tests.support.postgres import Postgres, programs

SIZES = (1000, 100_000)


def threads(folder, runs):
    print("\n| database | job | among 1,000 | among 100,000 | ratio |\n|" + " --- |" * 5)
    _compare("SQLite", [folder / f"{size}.db" for size in SIZES], runs)
    if programs():
        with Postgres(fsync=True) as postgres:
            _compare("PostgreSQL", [postgres.new_database() for _ in SIZES], runs)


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
        agent, status = (rare, "error") if number < 40 else (usual, "idle")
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


def _seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started
